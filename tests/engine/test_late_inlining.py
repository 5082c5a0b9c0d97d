"""Inlining when optimisation is over: by rule, and by measurement."""

import pytest
from engine_programs import LTO, at_effort, build, exported
from tuned_programs import FLAGS, run, stored_bytes, with_rules

from compiler_opt.core.errors import FormatError
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.rules import read_rules

_CHAIN = """
#include <stdio.h>
volatile int seen;
ATTRIBUTE static int inner(int x) {
  DECLARE; for (int i = 0; i < x; i++) seen += i ^ x;
  return USE;
}
static int outer(int x) { seen = x; return inner(x) * inner(x + 2) + seen * seen; }
int (*volatile say)(const char *, ...) = printf;
int main(int n, char **_) { say("%d %d\\n", outer(n + 3), outer(n + 5)); }
"""
KEPT = ("* keep a.c:inner", "* keep a.c:outer")


def chain(attribute="", declare="", use="seen"):
    return {
        "a.c": _CHAIN.replace("ATTRIBUTE", attribute)
        .replace("DECLARE", declare)
        .replace("USE", use)
    }


def functions_left(toolchain, folder, sources, policy, flags=LTO):
    """Also checks what the program prints."""
    app, _ = build(toolchain, folder / "ours", sources, exported(policy, toolchain, folder), flags)
    assert run(app) == run(build(toolchain, folder / "stock", sources, None, flags)[0])
    return {"inner", "outer"}.intersection(run("llvm-nm-22", "-j", app).split())


@pytest.mark.parametrize(
    ("rules", "left"),
    [
        ((), {"inner", "outer"}),
        (("main late-inline a.c:outer",), {"inner"}),
        (("main late-inline a.c:outer", "main late-inline a.c:inner"), set()),
        # A body is taken as it was, without what its own rules inline.
        (("main late-inline a.c:outer", "a.c:outer late-inline a.c:inner"), {"inner"}),
        (("main late-inline main", "main late-inline nothing"), {"inner", "outer"}),
    ],
)
def test_a_rule_inlines_the_calls_that_it_names_and_the_callee_goes(
    each_llvm, rules, left, tmp_path
):
    policy = with_rules(*KEPT, *rules)
    assert functions_left(each_llvm, tmp_path, chain(), policy, [*FLAGS, "-g"]) == left
    assert "No errors" in run("llvm-dwarfdump-22", "--verify", tmp_path / "ours/app")


@pytest.mark.parametrize(
    ("sources", "safety"),
    [
        (chain("__attribute__((noinline))"), Safety()),
        (chain('__attribute__((section("ram")))'), Safety()),
        (chain(declare="volatile int a[x]; a[0] = x", use="a[0]"), Safety()),
        (chain(use="!__builtin_return_address(0)"), Safety()),
        (chain(), Safety(keep_fast=("inner",))),
    ],
)
def test_no_rule_inlines_what_must_stay_a_call(llvm22, sources, safety, tmp_path):
    policy = with_rules(*KEPT, "a.c:outer late-inline a.c:inner", safety=safety)
    assert "inner" in functions_left(llvm22, tmp_path, sources, policy, FLAGS)


_MISJUDGED = {
    "a.c": """
    #include <stdio.h>
    int table[8] = {1, 2, 3, 4, 5, 6, 7, 8};
    static int inner(int *p) { return ((p[0] + 3) ^ p[1]) + (p[2] & p[3]) - p[4]; }
    static int outer(int *p) {
      return printf("%d %d %d\\n", p[0] * p[1], p[2] / p[3], p[4] % p[5]);
    }
    int first(int *p) { return inner(p) + 1; }
    int second(int *p) { return inner(p) ^ 5; }
    int (*volatile both[])(int *) = {first, second};
    int main(int n, char **_) {
      outer(table); outer(table + n); outer(table + 2); return !both[n](table);
    }
    """
}


def test_trials_inline_the_callee_that_pays_and_keep_the_one_that_does_not(llvm22, tmp_path):
    assert functions_left(llvm22, tmp_path, _MISJUDGED, at_effort(0)) == {"inner", "outer"}
    assert functions_left(llvm22, tmp_path, _MISJUDGED, at_effort(20)) == {"outer"}
    assert stored_bytes(tmp_path / "ours/app") < stored_bytes(tmp_path / "stock/app")


def test_trials_reach_calls_that_first_had_to_get_llvms_own_answer(llvm22, tmp_path):
    # Whatever a placed function might inline is left to LLVM's inliner.
    placed = '__attribute__((retain, used, section("ram"))) int placed(int *p) { return first(p); }'
    sources = {"a.c": _MISJUDGED["a.c"].replace("inner(p) + 1", "inner(p) * p[7] / p[6]") + placed}
    assert "inner" in functions_left(llvm22, tmp_path, sources, with_rules("* inline a.c:inner"))
    policy = with_rules("first late-inline a.c:inner", "second late-inline a.c:inner")
    assert "inner" not in functions_left(llvm22, tmp_path, sources, policy)


def test_trials_do_not_inline_what_a_rule_keeps(llvm22, tmp_path):
    policy = at_effort(20, "* keep a.c:inner")
    assert functions_left(llvm22, tmp_path, _MISJUDGED, policy) == {"inner", "outer"}


def test_exceptions_pass_through_what_was_inlined_late(llvm22, tmp_path):
    source = """
    #include <cstdio>
    struct Noisy { int n; ~Noisy() { std::printf("%d ", n); } };
    extern "C" {
    static int inner(int x) { Noisy a{x}; if (x > 2) throw x; return x + 1; }
    static int outer(int x) { Noisy b{-x}; return inner(x) + inner(x + 1); }
    }
    int main(int n, char **) {
      try { outer(n); outer(n + 1); } catch (int x) { std::printf("!%d", x); }
    }
    """
    names = [f"a.cc:_ZL5{name}i" for name in ("inner", "outer")]
    policy = with_rules(
        *(f"{who} {name}" for who in ("* keep", "main late-inline") for name in names)
    )
    flags = [*FLAGS, "--driver-mode=g++"]
    app, _ = build(
        llvm22, tmp_path / "b", {"a.cc": source}, exported(policy, llvm22, tmp_path), flags
    )
    assert run(app) == "1 2 -1 2 3 -2 !3"
    assert "_ZL5" not in run("llvm-nm-22", app)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("* late-inline g", "needs a caller"),
        ("f late-inline *", "one callee"),
        ("f late-inline g@2", "for all of its calls"),
    ],
)
def test_a_rule_names_one_caller_and_one_callee(line, said, tmp_path):
    (tmp_path / "rules.txt").write_text(f"f late-inline g\nf late-inline h\n{line}\n")
    with pytest.raises(FormatError, match=f"line 3: .*{said}"):
        read_rules(tmp_path / "rules.txt")
