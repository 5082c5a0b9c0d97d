"""Measures what decisions saved, by reversing them while every other decision is held still."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

from compiler_opt.decisions.inlining.attribution import attribute
from compiler_opt.decisions.inlining.flips import Flip, FlipPlanner, pack
from compiler_opt.decisions.inlining.snapshot import Prober, Snapshot
from compiler_opt.plugin.wire import Log
from compiler_opt.policy.policy import Overrides


@dataclasses.dataclass(frozen=True, eq=False)
class Reversal:
    """A flip, and the compile in which it was tried.

    Attributes:
      growth: The bytes that the module gained, which is what the first answer had saved.
      toggles_callee: Whether the callee is emitted under just one of the two answers.
    """

    flip: Flip
    growth: int
    toggles_callee: bool
    log: Log


def reverse(
    prober: Prober, before: Snapshot, flips: Sequence[Flip], compiles: int
) -> Iterator[Reversal]:
    """Tries as many of `flips` as fit in `compiles` compiles, the earlier ones first."""
    planner = FlipPlanner(before)
    for batch in pack(flips, compiles):
        rules = planner.overrides(before.decisions, planner.rules(batch, Overrides()))
        after, log = prober.probe(rules)
        for flip, effect in zip(batch, attribute(before, after, batch), strict=True):
            if effect is not None:
                toggles = (flip.callee in before.sizes) != (flip.callee in after.sizes)
                yield Reversal(flip, sum(effect.values()), toggles, log)


def function_name(key: int, *logs: Log) -> str:
    """Returns the symbol of a function that one of the compiles left; empty if none did."""
    for log in logs:
        for index in (log.functions["key"] == log.functions["key"].dtype.type(key)).nonzero()[0]:
            return log.function_names[index].decode(errors="replace")
    return ""
