"""Profiles say what is hot, and run times are compared with their noise in mind."""

import itertools
import random

import pytest
from tuned_programs import run

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError, ProcessError
from compiler_opt.evaluation.check_command import CheckCommand
from compiler_opt.evaluation.speed import benchmark
from compiler_opt.evaluation.speed.benchmark import Benchmark
from compiler_opt.evaluation.speed.profdata import read_profile
from compiler_opt.evaluation.speed.sampling import UnsampledError, sample
from compiler_opt.evaluation.speed.timing import Timing, time_in_turns
from compiler_opt.llvm.process import Limits
from compiler_opt.search.hot_functions import CallGraph, busiest


def timed(slowdown, noise, seed=0, has_time=lambda _: True):
    rng, costs = random.Random(seed), {b"old": 1, b"new": slowdown}
    return time_in_turns(
        lambda binary: costs[binary] * (1 + noise * rng.random()), b"old", b"new", 1.02, has_time
    )


@pytest.mark.parametrize("slowdown", [0.9, 1.02, 1.03])
def test_a_benchmark_that_counts_is_settled_in_the_fewest_turns(slowdown):
    assert timed(slowdown, noise=0) == Timing(slowdown, slowdown, slowdown, turns=5)


def test_the_binaries_take_turns_to_go_first():
    order = []
    time_in_turns(lambda binary: order.append(binary) or 1, b"a", b"b", 1.02, lambda _: True)
    assert b"".join(order) == b"abbaabbaab"


def test_noise_seldom_passes_a_slow_binary_or_convicts_a_fast_one():
    slow, fast = ([timed(each, 0.5, seed) for seed in range(300)] for each in (1.06, 1.0))
    assert sum(timing.is_within(1.02) for timing in slow) <= 15
    assert sum(timing.is_beyond(1.02) for timing in fast) <= 15
    assert all(timed(1.5, 0.3, seed).is_beyond(1.02) for seed in range(50))


def test_timing_that_noise_leaves_open_ends_with_the_turns_or_the_time():
    assert timed(1.02, 0.5).turns == 20
    assert timed(1.02, 0.5, has_time=lambda _: False).turns == 5


@pytest.mark.parametrize(("share", "hot"), [(0, "abcd"), (0.01, "abcd"), (0.02, "ab"), (0.1, "a")])
def test_the_cold_functions_have_at_most_their_share(share, hot):
    assert busiest({"a": 90, "b": 8, "c": 1, "d": 1, "e": 0}, share) == set(hot)


_CALLERS = {
    "a.c:step": {"loop"},
    "a.c:tiny": {"a.c:step", "idle", "main"},
    "b.c:step": {"idle"},
    "called": {"loop"},
    "b.c:rare": {"called"},
    "loop": {"main"},
}
_GRAPH = CallGraph(
    [*_CALLERS, "main", "idle"], _CALLERS, linked=["loop", "called", "main", "idle", "b.c:step"]
)


def test_what_is_inlined_into_hot_code_is_hot_though_a_namesake_has_code():
    assert _GRAPH.with_inlined(["loop.llvm.12"]) == {"loop", "step", "tiny"}
    assert _GRAPH.with_callees(["loop"]) == {"loop", "step", "called"}


def test_a_function_that_ran_is_hot_if_a_hot_one_is_inlined_there():
    assert _GRAPH.hosts(["tiny"], idle=["idle"]) == {"tiny", "step", "loop", "main"}


def test_only_the_programs_own_functions_count():
    assert _GRAPH.own({"step.3": 2, "memcpy": 90, "OUTLINED_FUNCTION_1": 5}) == {"step.3": 2}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("--instr", "src/a.c:step\n7\n2\n30\n12\n\nmain\n9\n1\n1\n"),
        ("--instr", ":ir\nsrc/a.c;step\n7\n2\n30\n12\n\nmain\n9\n1\n1\n"),
        ("--sample", "step:42:3\n 1: 30\n 2: tiny:12\n  1: 12\nmain:1:1\n 1: 1\n"),
    ],
)
def test_profiles_of_counters_and_of_samples_are_read(llvm22, tmp_path, kind, text):
    (tmp_path / "text").write_text(text)
    run(llvm22.tool("llvm-profdata"), "merge", kind, "text", "-o", "a.profdata", cwd=tmp_path)
    assert read_profile(tmp_path / "a.profdata", llvm22) == {"step": 42, "main": 1}


def test_a_file_that_is_no_profile_is_refused(llvm22, tmp_path):
    (tmp_path / "a.profdata").write_bytes(b"\x7fELF\xff\0" * 9)
    with pytest.raises(ConfigError, match=r"cannot read .*a\.profdata as a profile"):
        read_profile(tmp_path / "a.profdata", llvm22)


def script(text, folder, binary=b""):
    (folder / "bench.sh").write_text(text)
    command = CheckCommand.parse("sh bench.sh", folder, "app", Limits(), "--benchmark_command")
    return Benchmark(command, binary)


def test_the_figures_that_a_benchmark_prints_are_its_cost(tmp_path):
    counting = script(
        'echo "benchmark_time: 1e3"; echo "benchmark_time: $(wc -c <$1)" >&2', tmp_path
    )
    assert (counting.measure, counting.cost(b"12345")) == ("benchmark_time", 1005)


@pytest.mark.parametrize(("cpu", "measure", "cost"), [(1, "CPU time", 1), (0.1, "wall time", 2)])
def test_a_benchmark_that_mostly_waits_is_timed_by_the_clock(
    tmp_path, monkeypatch, cpu, measure, cost
):
    clock = type("Clock", (), {"monotonic": itertools.count(0, 2).__next__})
    monkeypatch.setattr(benchmark, "time", clock)
    monkeypatch.setattr(benchmark, "_childrens_seconds", itertools.count(0, cpu).__next__)
    made = script("", tmp_path)
    assert (made.measure, made.cost(b"")) == (measure, cost)


def test_a_benchmark_that_is_too_short_to_time_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "time", type("Clock", (), {"monotonic": float}))
    monkeypatch.setattr(benchmark, "_childrens_seconds", itertools.count(0, 0.003).__next__)
    with pytest.raises(ConfigError, match="takes 3 ms, which is too short"):
        script("", tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exit 3", "With no policy at all, --benchmark_command failed with status 3"),
        ("echo benchmark_time: 3 ms", "printed ..3 ms... Have it print one positive number"),
        ("echo benchmark_time: 0", "one positive number"),
    ],
)
def test_a_benchmark_that_gives_no_cost_is_refused(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        script(text, tmp_path)


def test_a_binary_that_fails_the_benchmark_is_an_error_and_not_fast(tmp_path):
    with pytest.raises(ProcessError, match="Do not deploy"):
        script('echo benchmark_time: 1; test ! -s "$1"', tmp_path).cost(b"wrong")


# It spins until it has had its samples, however fast or loaded the machine is.
_SPINNING = """
#include <stdio.h>
#include <time.h>
static __attribute__((noinline)) void spin(void) { for (volatile int i = 0; i < 1000000; i++); }
int main(int count, char **words) {
  while (count > 1 && clock() < CLOCKS_PER_SEC / 10) spin();
  puts("benchmark_time: 1");
}
"""


def spinning(toolchain, folder, *flags):
    (folder / "spin.c").write_text(_SPINNING)
    run(toolchain.clang, "-Oz", "-fuse-ld=lld", *flags, "spin.c", "-o", "spin", cwd=folder)
    return (folder / "spin").read_bytes()


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_the_sampler_finds_a_static_function_in_a_copy_of_the_binary(llvm22, tmp_path, flag):
    binary = spinning(llvm22, tmp_path, flag)
    copying = script('cp "$1" copy; ./copy $COMPILER_OPT_SAMPLES', tmp_path, binary)
    assert sample(copying, binary, llvm22, Deadline(0)).most_common(1)[0][0] == "spin"


@pytest.mark.parametrize(
    ("flag", "text", "reason"),
    [
        ("-static", "$1", "linked statically"),
        ("--target=aarch64-linux-gnu", "echo benchmark_time: 1", "for another machine"),
        ("-pie", "env -u LD_PRELOAD $1", "no time in it that LD_PRELOAD could see"),
    ],
)
def test_a_binary_that_cannot_be_sampled_says_why(llvm22, tmp_path, flag, text, reason):
    binary = spinning(llvm22, tmp_path, flag)
    with pytest.raises(UnsampledError, match=reason):
        sample(script(text, tmp_path, binary), binary, llvm22, Deadline(0))
