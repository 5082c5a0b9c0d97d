"""Shares a time budget among modules, and searches each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import Module
from compiler_opt.problems.pass_order.search.one_module import (
    Outcome,
    Settings,
    compile_baseline,
    improve,
)


def share_time(costs: Sequence[float], seconds: float, workers: int) -> list[float]:
    """Splits `seconds` on each of `workers` in proportion to `costs`. A job has one worker."""
    shares = [seconds] * len(costs)
    left, total = seconds * workers, sum(costs)
    if math.isfinite(seconds):
        for index in sorted(range(len(costs)), key=lambda index: -costs[index]):
            shares[index] = min(seconds, left * costs[index] / total) if total > 0 else 0.0
            left, total = max(0.0, left - shares[index]), total - costs[index]
    return shares


def order_modules(
    modules: Sequence[Module], settings: Settings, executor: Executor, deadline: Deadline
) -> Iterator[tuple[Module, Outcome | Failure]]:
    """Yields each module's result, in no set order.

    Every module is first compiled at -Oz, so that each has an object however soon time runs out.
    """
    jobs = [(module, settings) for module in modules]
    compiled = []
    for module, outcome in zip(
        modules, executor.map(compile_baseline, jobs, deadline), strict=True
    ):
        if isinstance(outcome, Failure):
            yield module, outcome
        else:
            compiled.append((module, outcome))
    # The slowest first, so that none is left running alone at the end.
    compiled.sort(key=lambda pair: -pair[1].oz_seconds)
    costs = [outcome.oz_seconds for _, outcome in compiled]
    shares = share_time(costs, deadline.remaining(), executor.num_workers)
    searches = [(o, settings, share) for (_, o), share in zip(compiled, shares, strict=True)]
    for (module, fallback), outcome in zip(
        compiled, executor.map(improve, searches, deadline), strict=True
    ):
        yield module, fallback if isinstance(outcome, Failure) else outcome
