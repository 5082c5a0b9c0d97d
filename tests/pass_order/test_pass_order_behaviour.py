"""Builds and runs programs under the sequences that a search may try."""

import dataclasses
import math
from pathlib import Path

import pytest
from pass_order_programs import output_of

from compiler_opt.problems.pass_order.env import PassOrderEnv
from compiler_opt.problems.pass_order.program import module_from_file
from compiler_opt.problems.pass_order.search.one_module import Settings, compile_baseline, improve
from compiler_opt.problems.pass_order.search.starts import Starts

CONSTRUCTS = Path(__file__).with_name("constructs.cpp")
EXPECTED = """\
coroutines 87 -1 2
thread-locals 6 15
exceptions 209215 36
varargs 9.75 95
setjmp 3 42
atomics 6000
"""


@pytest.fixture(scope="module")
def baseline(each_llvm, tmp_path_factory):
    bitcode = tmp_path_factory.mktemp("constructs") / "input.bc"
    module, _ = module_from_file(CONSTRUCTS, ["-std=c++20"], each_llvm, bitcode)
    return compile_baseline((module, Settings(each_llvm)))


def output_under(program, pipeline, folder):
    bitcode, object_file, binary = (folder / name for name in ("out.bc", "out.o", "out"))
    program.execute(program.opt_command(pipeline, program.bitcode, bitcode))
    program.execute(program.codegen_command(bitcode, object_file))
    link = ["--driver-mode=g++", "-fuse-ld=lld", "-pthread", object_file, "-o", binary]
    output_of(program.toolchain.clang, *link)
    return output_of(binary, timeout=60)


@pytest.mark.parametrize("seconds", [0.0, math.inf], ids=["unsearched", "searched"])
def test_an_inliner_before_oz_does_not_break_coroutines(baseline, seconds, tmp_path):
    start = ("gvn-sink", "scc-oz-module-inliner", "oz<gvn-hoist;sink>")
    settings = Settings(baseline.program.toolchain, starts=Starts((start,)), max_tries=1)
    # With a fallback that anything beats, what is built from the start is the result.
    found = improve((dataclasses.replace(baseline, cost=10**6), settings, seconds))
    assert found.by_opt
    assert output_under(baseline.program, found.pipeline, tmp_path) == EXPECTED


def test_an_episode_starts_with_coroutines_lowered(baseline, tmp_path):
    program = baseline.program
    options = {"actions": ["scc-oz-module-inliner"], "toolchain": program.toolchain}
    with PassOrderEnv(program.bitcode, **options) as env:
        env.reset()
        assert "error" not in env.step(0)[-1]
        assert output_under(program, env.pipeline(), tmp_path) == EXPECTED
