"""Programs that lean on how they are built behave as stock clang's do."""

import pytest
from conformance_slice import assert_conforms


@pytest.mark.parametrize(
    ("program", "configuration", "transformations"),
    [
        ("asm-immediates", "riscv64/none/Os", "pretrained keep-everything no-safety-keep"),
        ("asm-immediates", "cortex-m4/full/Oz", "stored-rules keep-everything"),
        ("asm-labels", "aarch64/none/Os", "inline-everything no-safety-inline"),
        ("assertions", "x86-64/none/Os", "keep-everything everything"),
        ("inline-only", "x86-64/none/Oz", "keep-everything"),
        ("interrupts", "riscv32/none/Oz", "stored-rules everything"),
        ("interrupts", "x86-64/thin/Os", "inline-everything"),
        ("identity", "x86-64/none/Oz", "stored-rules stored-presets"),
        ("dynamic", "x86-64/full/Oz", "pretrained stored-rules"),
        ("threads", "aarch64/none/Oz", "every-option"),
        ("placed-by-attribute", "x86-64/thin/Oz", "every-option"),
        ("placed-by-attribute", "cortex-m0/none/Os", "keep-everything no-safety-inline"),
        ("placed-by-attribute", "x86-64/thin/Os", "keep-everything no-safety-inline"),
        ("placed-by-file", "riscv32/none/Oz", "pretrained stored-rules"),
        ("placed-by-name", "riscv32/none/Oz", "option:-global-merge-on-const no-safety-inline"),
        ("placed-by-name", "riscv64/full/Oz", "stored-rules no-safety-inline"),
        ("canary", "cortex-m4/none/Oz", "inline-everything"),
        ("signed-returns", "aarch64/none/Oz", "stored-rules"),
        ("call-checks", "x86-64/full/Oz", "everything"),
        ("contexts", "x86-64/full/Oz", "everything"),
        ("contexts", "cortex-m4/full/Oz", "pretrained"),
        ("contexts", "thumb-2/full/Os", "option:pin-arguments"),
        ("look-alikes", "aarch64/full/Oz", "pretrained"),
        ("look-alikes", "riscv32/full/Oz", "every-option"),
        ("look-alikes", "i386/thin/Os", "every-option"),
        ("large", "aarch64/none/Oz", "stored-rules"),
    ],
)
def test_written_programs_agree_with_stock_clangs(
    runner, tmp_path, program, configuration, transformations
):
    assert_conforms(runner, tmp_path, program, configuration, transformations)
