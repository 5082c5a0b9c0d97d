"""With trials, the limits on frames and tail calls hold whatever a network or a rule asks."""

import dataclasses
import signal
import subprocess

import pytest
from engine_programs import at_effort, build, exported
from inlining_programs import constant_policy
from tuned_programs import FLAGS, run

from compiler_opt.policy.policy import Safety
from compiler_opt.problems.inlining.runner import CompilationRunner

# No local is in memory, but forty values live across calls.
_SPILLS = f"""
int probe(int);
static int wide(int x) {{
  int {", ".join(f"v{i} = probe(x + {i})" for i in range(40))};
  return {" ^ ".join(f"probe(v{i} * v{39 - i})" for i in range(40))};
}}
int narrow(int n) {{ return n ? narrow(n - 1) * wide(n) + probe(n) : 0; }}
int other(int n) {{ return wide(n) + 1; }}
"""
_LOCALS = """
void fill(char *);
static void deep(int n) { char a[400]; a[0] = n; fill(a); fill(a + n); fill(a + 2 * n); }
int narrow(int n) { deep(n); return narrow(n - 1) / n; }
void other(void) { deep(1); }
"""


def frame_of_narrow(toolchain, folder, source, policy):
    (folder / "a.c").write_text(source)
    loading = [f"-fpass-plugin={exported(policy, toolchain, folder)}"] if policy else []
    run(toolchain.clang, *FLAGS, *loading, "-fstack-usage", "-c", "a.c", cwd=folder)
    rows = [line.split("\t") for line in (folder / "a.su").read_text().splitlines()]
    (frame,) = [int(size) for place, size, _ in rows if place.endswith(":narrow")]
    return frame


def test_spills_that_a_network_would_bring_are_kept_within_the_limit(llvm22, tmp_path):
    always = constant_policy(CompilationRunner.create(llvm22).spec, inline=True)
    always = dataclasses.replace(always, safety=Safety(64))
    stock, unmeasured, measured = (
        frame_of_narrow(llvm22, tmp_path, _SPILLS, policy)
        for policy in (None, always, dataclasses.replace(always, effort=1))
    )
    assert measured <= stock + 64 < unmeasured


@pytest.mark.parametrize("source", [_SPILLS, _LOCALS])
def test_a_rule_that_grows_a_frame_too_far_is_taken_back(llvm22, source, tmp_path):
    rules = "narrow late-inline a.c:wide", "narrow late-inline a.c:deep"
    stock, unmeasured, measured, allowed = (
        frame_of_narrow(llvm22, tmp_path, source, policy)
        for policy in (
            None,
            *(at_effort(effort, *rules, safety=Safety(64)) for effort in (0, 1)),
            at_effort(1, *rules, safety=Safety(1000)),
        )
    )
    assert measured == stock and stock + 64 < unmeasured == allowed


def test_a_rule_that_would_cost_a_recursion_its_tail_calls_is_taken_back(llvm22, tmp_path):
    source = """
    #include <stdio.h>
    long odd(long, long), third(long, long);
    __attribute__((noinline)) long even(long n, long a) {
      return !n ? a : n % 3 ? odd(n - 1, a + 3) : third(n - 1, a ^ n);
    }
    __attribute__((noinline)) long odd(long n, long a) { return n ? even(n - 1, a + 1) : -a; }
    __attribute__((noinline)) long third(long n, long a) { return n ? even(n - 1, a * 3) : a; }
    int main(int n, char **_) { printf("%ld", even(20000000, n)); }
    """
    policies = [at_effort(effort, "even skip codegenprepare") for effort in (0, 1, 200)]
    plugins = [None, *(exported(p, llvm22, tmp_path / str(p.effort)) for p in policies)]
    stock, *ruled = (
        build(llvm22, tmp_path / f"build{index}", {"a.c": source}, plugin, FLAGS)[0]
        for index, plugin in enumerate(plugins)
    )
    skipping = [*FLAGS, "-mllvm", "-disable-cgp"]
    unchecked, *_ = build(llvm22, tmp_path / "unchecked", {"a.c": source}, None, skipping)
    assert subprocess.run(unchecked).returncode == -signal.SIGSEGV
    assert list(map(run, ruled)) == [run(stock)] * 3
