"""Cost expressions, and each term's value."""

import dataclasses

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.core.errors import ConfigError
from compiler_opt.problems.superopt.cost import OPERATORS, TERMS, parse_cost
from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.lowering import parse_program
from compiler_opt.problems.superopt.registers import parse_set
from compiler_opt.problems.superopt.target import Target

COPY = Target("copy", parse_program("movl %edi, %eax"), parse_set("edi"), parse_set("eax"))


@pytest.fixture(scope="module")
def engine(llvm22):
    return Engine(llvm22, COPY, parse_cost("correctness"))


def terms(engine, text):
    return engine.score(parse_program(text)).terms


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2 + 3 * size", 23),
        ("(2 + 3) * size", 35),
        ("size - 2 - 1", 4),
        ("size / 2 % 2", 1),
        ("(0 - size) / 2", -3),
        ("size / (size - 7)", 0),
        # == binds tighter than a shift, and a shift tighter than <.
        ("1 << size == 7", 2),
        ("3 < 1 << 2", 1),
        ("4 | 6 & size >= 7", 4),
    ],
)
def test_operators_bind_as_in_stoke(llvm22, text, value):
    assert Engine(llvm22, COPY, parse_cost(text)).cost_of({"size": 7}) == value


@pytest.mark.parametrize(
    ("text", "column", "complaint"),
    [
        ("correctness + latancy", 14, "Did you mean 'latency'"),
        ("size +", 6, "Expected a whole number"),
        ("(size", 5, "Expected an operator or `\\)`"),
        ("size size", 5, "or the end"),
        ("0.5 * size", 0, "Expected a whole number"),
        ("size / 0", 7, "divides by zero"),
        ("", 0, "Expected a whole number"),
        ("(" * 99 + "1" + ")" * 99, 50, "too deep"),
    ],
)
def test_a_bad_expression_is_pointed_at(text, column, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        parse_cost(text)
    assert str(caught.value).endswith(f"\n    {text}\n    {' ' * column}^")


EXPRESSIONS = st.recursive(
    st.sampled_from([*TERMS, "correctness", "1", "3", "1000", str(2**61)]),
    lambda inner: st.tuples(inner, st.sampled_from(OPERATORS), inner).map(
        lambda parts: f"({' '.join(parts)})"
    ),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(EXPRESSIONS, st.lists(st.integers(0, 70), min_size=7, max_size=7))
def test_engine_and_python_agree_and_monotone_means_it(llvm22, text, values):
    cost, given_terms = parse_cost(text), dict(zip(TERMS, values, strict=True))
    assert Engine(llvm22, COPY, cost).cost_of(given_terms) == cost.evaluate(given_terms)
    for name in ("correctness", "measured") * cost.monotone:
        larger = {**given_terms, name: given_terms[name] + 5}
        assert cost.evaluate(larger) >= cost.evaluate(given_terms)


def test_size_bytes_and_latency_count_the_ret_and_no_dead_code(engine):
    found = terms(engine, "imull $1, %edi, %eax; nop; notl %edi")
    assert (found["size"], found["binsize"], found["latency"], found["measured"]) == (2, 4, 4, 2)


@pytest.mark.parametrize(
    ("text", "per_case"),
    [
        ("movl %edi, %eax; btsq $40, %rax", 0),
        ("rorxl $0, %edi, %edi; xorl $5, %edi; movl %edi, %eax", 2),
        # The right value is in %edi, which is only the wrong register.
        ("movl %edi, %eax; notl %eax", 1),
        ("xorl %ecx, %ecx; movl %edi, %eax; divb %cl", 10_000),
    ],
)
def test_correctness_sums_wrong_bits_over_the_cases(engine, text, per_case):
    assert terms(engine, text)["correctness"] == 32 * per_case


def test_clobbering_a_callee_saved_register_is_wrong(engine):
    assert terms(engine, "movl %edi, %ebx; movl %ebx, %eax")["correctness"] > 500


def test_measured_counts_what_runs(engine):
    found = terms(engine, "movl %edi, %eax; cmpl %eax, %edi; je 1f; notl %eax; negl %eax; 1: ret")
    assert (found["size"], found["measured"]) == (6, 4)


@pytest.mark.parametrize(("second", "mixed"), [("movd", 0), ("vmovd", 1)])
def test_sseavx_is_one_when_both_appear(engine, second, mixed):
    assert terms(engine, f"movd %edi, %xmm0; {second} %xmm0, %eax")["sseavx"] == mixed


def test_nongoal_ignores_nops_and_dead_code(llvm22):
    target = dataclasses.replace(COPY, non_goals=(parse_program("leal (%rdi), %eax"),))
    engine = Engine(llvm22, target, parse_cost("nongoal"))
    assert terms(engine, "nop; leal (%rdi), %eax; incl %edi")["nongoal"] == 1
    assert terms(engine, "movl %edi, %eax")["nongoal"] == 0
