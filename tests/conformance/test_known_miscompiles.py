"""Programs that earlier plugins got wrong. Each folder of cases/ holds one."""

import dataclasses
from pathlib import Path

import pytest
from conformance import transformations
from conformance.building import Steering, Workshop
from conformance.comparison import Comparison, Verdict
from conformance.machines import CONFIGURATIONS
from conformance.program import Library, Program

from compiler_opt.compiler.request import Request
from compiler_opt.policy.rules import Rule

CASES = Path(__file__).with_name("cases")
SECTIONS = ("-ffunction-sections", "-fdata-sections")
SCRIPT = ("-T", "chip.ld")
CODECS = (
    Library("new/libcodec.so", "codec.c", ("-DVERSION=2",)),
    Library("libcodec.so", "codec.c", ("-DVERSION=1",)),
)


def case(configuration, steered, ending, **fields):
    return CONFIGURATIONS[configuration], Program({}, steered, ending=ending, **fields)


UNDER_THE_PRETRAINED_POLICY = {
    # Only machine mode may write these registers, so the code is built and not called.
    "asm-immediate-not-inlined": case("riscv32/none/Os", ("csr.c",), "", fixed=("start.c",)),
    "const-merge-moves-table": case(
        "riscv32/none/Oz", ("main.c", "motor.c"), "stepped\n", flags=SECTIONS, link_flags=SCRIPT
    ),
    "layout-breaks-unwinding": case(
        "aarch64/none/Oz",
        ("pump.cpp",),
        "caught 10\n",
        fixed=("main.cpp",),
        link_flags=("-lstdc++",),
    ),
    "no-plt-older-library": case(
        "x86-64/full/Oz",
        ("main.c",),
        "level 1\n",
        libraries=CODECS,
        link_flags=("-Lnew", "-lcodec", "-Wl,-rpath,$ORIGIN"),
    ),
    "ram-file-save-restore": case(
        "riscv32/none/Oz", ("main.c", "nor.c"), "written\n", flags=SECTIONS[:1], link_flags=SCRIPT
    ),
    "ram-helper-left-in-flash": case(
        "cortex-m4/none/Os", ("main.c", "nor.c"), "written\n", link_flags=SCRIPT
    ),
    "save-restore-breaks-unwinding": case(
        "riscv64/none/Oz",
        ("work.cpp",),
        "caught 9\n",
        fixed=("main.cpp",),
        link_flags=("-lstdc++",),
    ),
    "shared-prologue-registers": case(
        "aarch64/none/Oz", ("kernel.c",), "4 8 12 16\n", fixed=("main.c",)
    ),
    "shared-prologue-return-address": case(
        "aarch64/none/Oz", ("track.c",), "two call sites\n", fixed=("main.c",)
    ),
}


@pytest.fixture(scope="module")
def exported(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "policy"
    cli(
        "export_policy", "--policy_path=pretrained", "--clang_path=clang-22", "--output_dir", folder
    )
    return Steering(folder / "policy.so", Request())


def assert_agrees(toolchain, folder, name, configuration, program, steering):
    files = {path.name: path.read_text() for path in (CASES / name).iterdir()}
    workshop = Workshop(toolchain, dataclasses.replace(program, files=files), configuration, folder)
    result, _ = Comparison(workshop).judge(name, steering)
    assert (result.verdict, result.detail) == (Verdict.AGREES, "")


@pytest.mark.parametrize("name", UNDER_THE_PRETRAINED_POLICY)
def test_the_pretrained_plugin_keeps_a_programs_meaning(llvm22, tmp_path, exported, name):
    assert_agrees(llvm22, tmp_path, name, *UNDER_THE_PRETRAINED_POLICY[name], exported)


def test_functions_that_use_their_own_address_stay_apart(llvm22, runner, tmp_path):
    policy = transformations.with_rules([Rule("*", "option", "merge-functions")])
    states = case("x86-64/none/Oz", ("states.c", "main.c"), "stay 3 3\nenter 4\nenter 5\n")
    steering = transformations.steering(runner, policy)
    assert_agrees(llvm22, tmp_path, "merge-functions-own-address", *states, steering)
