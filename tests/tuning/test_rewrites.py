"""Rewrites keep what a program does, and the network decides which are made."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pytest
from linux_programs import TARGETS, built, output
from rewriting_policies import PIN_PARTS, labels, making, sizes
from tuned_programs import code_of, compile_under, with_rules

from compiler_opt.policy import store
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.search.decisions.kinds import rewrites_and_features

VERIFIED = ["-mllvm", "-verify-machineinstrs"]


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("rewritable.c"), tmp_path))


@pytest.mark.parametrize("target", TARGETS)
def test_rewritten_code_prints_the_same(llvm22, source, target):
    expected = output(built(None, llvm22, source, target), target)
    stock = source.with_name("stock").read_bytes()
    for policy in making(rewrites_and_features(llvm22)[0]), with_rules("* rewrite 12:1"):
        binary = built(policy, llvm22, source, target, *VERIFIED)
        assert output(binary, target) == expected
        assert binary.read_bytes() != stock


def test_the_program_has_a_site_of_every_rewrite(llvm22, source):
    found = (labels(llvm22, source, *TARGETS[target].flags) for target in ("x86-64", "riscv64"))
    names = {name for rows in found for name in rows.spec.actions[1:]}
    assert names == set(rewrites_and_features(llvm22)[0]).difference(PIN_PARTS)


def test_a_label_is_what_the_rewrite_saves_in_the_object(llvm22, source):
    source.write_text("void far_fields(int *p, int x) { p[900] = p[902] = p[905] = p[909] = x; }")
    flags = TARGETS["x86-64"].flags
    # One is of making it, and the other of sparing it.
    policies = with_rules(), making(["rebase"])
    found = [labels(llvm22, source, *flags, policy=policy) for policy in policies]
    (saving,) = {
        rows.savings[rows.actions == rows.spec.actions.index("rebase")][0] for rows in found
    }
    stock, rebased = (compile_under(p, llvm22, source, *flags) for p in (None, making(["rebase"])))
    assert saving == sizes(stock)["far_fields"] - sizes(rebased)["far_fields"] > 0


@pytest.mark.parametrize("target", ["x86-64", "thumb-2"])
def test_debug_information_changes_no_rewrite(llvm22, source, target):
    plain, debug = (labels(llvm22, source, *TARGETS[target].flags, *g) for g in ([], ["-g"]))
    assert np.array_equal(plain.observations, debug.observations)
    policy, flags = making(rewrites_and_features(llvm22)[0]), TARGETS[target].flags
    plain, debug = (compile_under(policy, llvm22, source, *flags, *g) for g in ([], ["-g"]))
    assert sizes(plain) == sizes(debug)


def test_a_rule_or_a_limit_turns_the_network_off(llvm22, source):
    def code(policy):
        return code_of(compile_under(policy, llvm22, source))["far_fields"]

    assert code(making(["rebase"])) != code(None)
    assert code(making(["rebase"], "far_fields rewrite none")) == code(None)
    assert code(making(["rebase"], "* rewrite none")) == code(None)
    fast = dataclasses.replace(making(["rebase"]), safety=Safety(keep_fast=("far_*",)))
    assert code(fast) == code(None)


def test_a_tail_call_that_bounds_a_recursion_s_stack_stays(llvm22, source):
    source.write_text(
        "int probe(int), odd(int);\n"
        "__attribute__((noinline)) int even(int n) { return n ? odd(probe(n)) : 1; }\n"
        "__attribute__((noinline)) int odd(int n) { return n ? even(probe(n) - 1) : 0; }\n"
    )
    stock = code_of(compile_under(None, llvm22, source))
    for rules in [], ["even rewrite learned"]:
        assert code_of(compile_under(making(["call_and_return"], *rules), llvm22, source)) == stock


def test_the_pretrained_network_shrinks_code_with_no_trial(llvm22, source):
    policy = Policy(rewrites=store.load_policy(store.PRETRAINED).rewrites)
    stock, learned = (sizes(compile_under(p, llvm22, source)) for p in (None, policy))
    assert sum(learned.values()) < sum(stock.values())
    assert store.load_policy(store.PRESETS).networks == (None, None, None)


def test_llvm_19_makes_no_rewrite(llvm19, source):
    stock, ruled = (compile_under(p, llvm19, source) for p in (None, making(["rebase"])))
    assert code_of(ruled)["far_fields"] == code_of(stock)["far_fields"]
