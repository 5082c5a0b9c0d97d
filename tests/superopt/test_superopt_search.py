"""Transforms, proofs, and the search that joins them."""

import collections
import dataclasses
import math

import numpy as np
import pytest

from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.engine import ChainConfig, Engine, IllFormedError
from compiler_opt.problems.superopt.lowering import parse_program
from compiler_opt.problems.superopt.program import format_program
from compiler_opt.problems.superopt.proof import Prover
from compiler_opt.problems.superopt.proposals import TRANSFORMS, PoolMaker, transform_bits
from compiler_opt.problems.superopt.registers import parse_set
from compiler_opt.problems.superopt.search import Search, SearchConfig, luby
from compiler_opt.problems.superopt.target import Target, cpu_features

LOWEST_BIT_CLEARED = "movl %edi, -4(%rsp); movl -4(%rsp), %eax; subl $1, %eax; andl -4(%rsp), %eax"
# Returns its argument, except that one value in 2^32 becomes 0. No constant gives that value away.
NEARLY_A_COPY = """
imull $-1640531535, %edi, %ecx; xorl %eax, %eax; cmpl $305419896, %ecx; cmovnel %edi, %eax
"""
BRANCHING = """
movl %edi, %eax; addl $3, %eax; cmpl %esi, %edi; jb 1f; xorl %esi, %eax; shll $2, %eax; 1: notl %eax
"""


def target_of(text, def_in="edi esi", live_out="eax", features=frozenset()):
    return Target("f", parse_program(text), parse_set(def_in), parse_set(live_out), features)


def search(toolchain, target, cost="size", proposals=300_000, **options):
    config = SearchConfig(math.inf, proposals, **options)
    return Search(toolchain, target, parse_cost(cost), config).run()


def changes_by(toolchain, transform):
    """Returns what single proposals make of BRANCHING, when anything well formed is accepted."""
    target = target_of(BRANCHING)
    engine = Engine(toolchain, target, parse_cost("size"))
    pools = PoolMaker(target).draw(
        target.program, np.random.default_rng(0), slack=1, scratch=1, bias=0
    )
    results = set()
    for seed in range(150):
        engine.restart(target.program, ChainConfig(pools, beta=1e-12), seed)
        engine.advance(transform_bits([transform]), 1)
        results.add(engine.current(live_only=False))
    return target.program, results - {target.program}


def differing(old, new):
    return [n for n, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]


def is_swap(old, new):
    return len(differing(old, new)) == 2 and collections.Counter(old) == collections.Counter(new)


def is_rotation(old, new):
    first, *_, last = differing(old, new)
    span = old[first : last + 1]
    return new[first : last + 1] in (span[1:] + span[:1], span[-1:] + span[:-1])


def real(program):
    return tuple(i for i in program if i.form.mnemonic != "nop")


@pytest.mark.parametrize(
    ("transform", "holds"),
    [
        ("add_nops", lambda old, new: len(new) == len(old) + 1 and real(new) == old),
        ("delete", lambda old, new: len(new) == len(old) - 1),
        ("instruction", lambda old, new: len(differing(old, new)) == 1),
        ("opcode", lambda old, new: len(differing(old, new)) == 1),
        ("operand", lambda old, new: [i.form for i in old] == [i.form for i in new]),
        ("rotate", is_rotation),
        ("local_swap", lambda old, new: is_swap(old, new) and np.ptp(differing(old, new)) < 3),
        ("global_swap", is_swap),
    ],
)
def test_each_transform_makes_only_its_kind_of_change(llvm22, transform, holds):
    old, results = changes_by(llvm22, transform)
    assert len(results) >= 3
    assert [format_program(new) for new in results if not holds(old, new)] == []


def test_weighted_stands_for_the_other_transforms(llvm22):
    old, results = changes_by(llvm22, "weighted")
    assert {len(new) - len(old) for new in results} == {-1, 0, 1}


def test_shortcuts_never_change_where_a_chain_goes(llvm22):
    target, ends = target_of(BRANCHING), []
    pools = PoolMaker(target).draw(
        target.program, np.random.default_rng(0), slack=4, scratch=1, bias=0
    )
    for shortcuts in (True, False):
        engine = Engine(llvm22, target, parse_cost("correctness + measured"))
        engine.restart(target.program, ChainConfig(pools, 0.1, shortcuts=shortcuts), seed=1)
        engine.advance(transform_bits(TRANSFORMS), 20_000)
        assert engine.progress.cost == engine.score(engine.current()).cost
        ends.append((engine.current(), engine.progress.accepted, engine.progress.blocks_run))
    assert ends[0][:2] == ends[1][:2]
    assert ends[0][2] < ends[1][2] / 2


@pytest.mark.parametrize(
    "text",
    [
        "imull %edi, %edi; sete %al",
        "cmpl %esi, %edi; shll $2, %edi; seto %al",
        # With a count of zero, the shift leaves the flag as it was: undefined.
        "movl %esi, %ecx; imull %edi, %edi; shll %cl, %edi; sete %al",
        "cmpl %esi, %edi; jb 1f; imull %edi, %edi; 1: sete %al",
    ],
)
def test_a_program_may_not_read_an_undefined_flag(llvm22, text):
    engine = Engine(llvm22, target_of(BRANCHING), parse_cost("size"))
    with pytest.raises(IllFormedError) as caught:
        engine.score(parse_program(text))
    assert caught.value.instruction.form.operation == "Set"


def test_a_wrong_rewrite_that_passes_every_test_case_is_caught_by_the_proof(llvm22):
    target, wrong = target_of(NEARLY_A_COPY), parse_program("movl %edi, %eax")
    engine = Engine(llvm22, target, parse_cost("size"))
    assert engine.score(wrong).passes
    outcome = Prover(target).prove(wrong)
    assert not outcome.proved
    assert int(outcome.counterexample[7]) * -1640531535 % 2**32 == 305419896
    engine.add_counterexample(outcome.counterexample)
    assert engine.score(wrong).terms["correctness"] > 0


def test_the_search_learns_from_a_counterexample(llvm22):
    target = target_of(NEARLY_A_COPY)
    result = search(llvm22, target)
    assert result.counterexamples >= 1
    assert result.proved.cost >= 4
    assert result.tested is None


@pytest.mark.parametrize(
    ("original", "rewrite", "live_out", "proved"),
    [
        ("movl %edi, %eax", "movq %rdi, %rax", "eax", True),
        ("movl %edi, %eax", "movq %rdi, %rax", "rax", False),
        ("movl %edi, %eax", "movl %edi, %r12d; movl %r12d, %eax", "eax", False),
        ("cmpl $0, %edi", "testl %edi, %edi", "cf zf sf of pf", True),
        ("addl $1, %edi", "incl %edi", "edi cf", False),
        ("xorl %eax, %eax", "imull $0, %edi, %eax", "eax zf", False),
        # A rewrite may drop a fault, and may not add one.
        ("movl %edi, %eax; xorl %edx, %edx; divl %edi", "movl $1, %eax", "eax", True),
        ("movl $1, %eax", "movl %edi, %eax; xorl %edx, %edx; divl %edi", "eax", False),
        ("movl %edi, %eax; imull %esi, %eax", "movl %esi, %eax; imull %edi, %eax", "eax", True),
        ("movl %edi, %eax; imull %esi, %eax", "movl %edi, %eax; imull %edi, %eax", "eax", False),
    ],
)
def test_what_counts_as_equal(original, rewrite, live_out, proved):
    outcome = Prover(target_of(original, live_out=live_out)).prove(parse_program(rewrite))
    assert (outcome.proved, outcome.counterexample is None) == (proved, proved)


def test_a_proof_that_runs_out_of_effort_is_neither_proved_nor_refuted():
    target = target_of("leal (%rdi,%rsi), %eax; imull %eax, %eax; andl %edi, %eax")
    expanded = "leal (%rdi,%rsi,2), %eax; imull %edi, %eax; imull %esi, %esi; "
    expanded += "addl %esi, %eax; andl %edi, %eax"
    outcome = Prover(target).prove(parse_program(expanded), effort=20)
    assert (outcome.proved, outcome.counterexample) == (False, None)


@pytest.mark.parametrize(
    ("cpu", "mnemonics"), [("x86-64", ["leal", "andl"]), ("x86-64-v3", ["blsrl"])]
)
def test_cpu_limits_what_is_proposed(llvm22, cpu, mnemonics):
    target = target_of(LOWEST_BIT_CLEARED, features=cpu_features(llvm22, cpu))
    found = search(llvm22, target).proved.program
    assert [i.form.family[:-1] for i in found] == [name[:-1] for name in mnemonics]


def test_branches_become_conditional_moves(llvm22):
    text = "cmpl %esi, %edi; jl 1f; movl %edi, %eax; jmp 2f; 1: movl %esi, %eax; 2: ret"
    found = search(llvm22, target_of(text), proposals=1_000_000).proved.program
    assert sorted(i.form.operation for i in found) == ["Cmov", "Mov", "Sub"]


def test_sseavx_steers_vector_code_to_one_encoding(llvm22):
    text = "vpaddd %xmm1, %xmm0, %xmm0; psrld $3, %xmm0"
    target = target_of(text, "xmm0 xmm1", "xmm0", cpu_features(llvm22, "x86-64-v3"))
    found = search(llvm22, target, "size + 1000*sseavx").proved
    assert found.cost == 3
    assert len({i.form.is_avx for i in found.program}) == 1


def test_nongoal_steers_away_from_a_known_answer(llvm22):
    known = parse_program("movl %edi, %eax")
    target = dataclasses.replace(target_of("movl %edi, %eax"), non_goals=(known,))
    found = search(llvm22, target, "size + 100*nongoal", proposals=50_000).proved
    assert found.cost == 2
    assert found.program != known


def test_a_seed_gives_one_result_on_several_threads(llvm22):
    first, second = (
        search(llvm22, target_of(BRANCHING), proposals=100_000, num_workers=2) for _ in range(2)
    )
    assert first.proved == second.proved
    assert (first.proposals, first.stopped_by) == (100_000, "max_proposals")


def test_an_interrupt_keeps_what_was_found(llvm22):
    def impatient(engine, count, rng):
        if engine.progress.proposals > 100_000:
            raise KeyboardInterrupt
        engine.advance(transform_bits(TRANSFORMS), count)

    result = search(llvm22, target_of(LOWEST_BIT_CLEARED), steering=impatient)
    assert (result.stopped_by, result.proved.cost) == ("interrupt", 3)


def test_restart_lengths_follow_luby():
    assert [luby(n) for n in range(1, 16)] == [1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4, 8]
