"""Generated functions behave as stock clang's do, however they are entered and left."""

import pytest
from conformance_slice import assert_conforms


@pytest.mark.parametrize(
    ("program", "configuration", "transformations"),
    [
        ("exceptions", "aarch64/none/Oz", "layout:2 pretrained stored-rules"),
        ("lean-exceptions", "riscv64/none/Oz", "layout:2 option:save-restore every-option"),
        ("addresses", "aarch64/none/Oz", "first-options"),
        ("exceptions", "x86-64/full/Oz", "every-option inline-everything rewrite-at-random"),
        ("exceptions", "thumb-2/thin/Os", "pretrained everything"),
        ("cleanups", "riscv64/full/Oz", "first-options random-rules"),
        ("cleanups", "cortex-m4/full/Oz", "stored-rules first-options"),
        ("conventions", "aarch64/none/Oz", "first-options"),
        ("reserved-registers", "aarch64/none/Oz", "first-options"),
        ("branch-targets", "aarch64/thin/Oz", "every-option"),
        ("hardened", "aarch64/full/Oz", "first-options"),
        ("lean", "x86-64/thin/Os", "everything no-safety-inline"),
        ("lean", "cortex-m0/none/Os", "every-option random-rules"),
        ("lean", "cortex-m0/full/Oz", "pretrained option:outline rewrite-at-random"),
        ("exceptions", "i386/none/Oz", "pretrained everything rewrite:learned"),
        ("lean", "riscv32/thin/Oz", "pretrained everything"),
    ],
)
def test_generated_functions_agree_with_stock_clangs(
    runner, tmp_path, program, configuration, transformations
):
    assert assert_conforms(runner, tmp_path, program, configuration, transformations).idle == []
