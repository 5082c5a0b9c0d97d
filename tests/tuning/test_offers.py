"""Choices that make wrong code, or cost much speed, are not on offer."""

import pytest

from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.decisions.inlining.spec import heuristic_policy
from compiler_opt.flips.search import Situation
from compiler_opt.workflows import kinds

SLOW = {"-enable-machine-outliner=always", "drop-jump-tables", "lower-switch"}


def words(toolchain, triple, allow_slower):
    runner, architecture = CompilationRunner.create(toolchain), kinds.architecture(triple)
    situation = Situation(runner, architecture, heuristic_policy(), None, allow_slower)
    offers, _ = kinds.offers(list(kinds.KINDS), situation)
    return {choice.word for offer in offers for choice in (*offer.options, *offer.moves)}


@pytest.mark.parametrize(
    ("triple", "outlines_again"),
    [("thumbv7em-none-eabi", False), ("armv7a-linux-gnueabihf", False), ("aarch64-linux", True)],
)
def test_the_outliner_runs_again_only_where_that_is_right(llvm22, triple, outlines_again):
    assert ("-machine-outliner-reruns=3" in words(llvm22, triple, True)) == outlines_again


def test_a_pass_whose_output_varies_is_never_added(llvm22):
    assert "gvn-sink" not in words(llvm22, "aarch64-linux", True)


def test_allow_slower_adds_just_the_slow_choices(llvm22):
    safe, every = (words(llvm22, "x86_64-linux-gnu", slower) for slower in (False, True))
    assert every - safe == SLOW


def test_loops_are_spared_the_outliner_unless_slower_code_is_allowed(llvm22):
    safe, every = (words(llvm22, "aarch64-linux", slower) for slower in (False, True))
    assert safe - every == {"spare-loops"}


def test_the_layout_option_that_depends_on_g_is_offered_only_where_ours_is_lacking(llvm19, llvm22):
    def options(toolchain):
        runner = CompilationRunner.create(toolchain)
        offer = kinds.KINDS["options"](Situation(runner, "x86", heuristic_policy(), None, False))
        return [option.word for option in offer.options]

    offered = map(options, (llvm19, llvm22))
    assert ["-apply-ext-tsp-for-size" in each for each in offered] == [True, False]
