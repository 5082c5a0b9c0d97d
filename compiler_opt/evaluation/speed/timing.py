"""Compares two binaries' run times on a noisy machine, and says how far the ratio may be off."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

# Noise only adds time, so the least times are compared. Were the true ratio beyond a bound, this
# many of the least times would all have to fall to one binary, which is a chance of under 1 in 16.
_RANK = 4
MIN_TURNS, MAX_TURNS = _RANK + 1, 20


@dataclasses.dataclass(frozen=True)
class Timing:
    """The tuned binary's least time over the baseline's, and bounds on the true ratio."""

    ratio: float
    low: float
    high: float
    turns: int

    @classmethod
    def of(cls, baseline: Sequence[float], tuned: Sequence[float]) -> Timing:
        old, new = sorted(baseline), sorted(tuned)
        return cls(new[0] / old[0], new[0] / old[_RANK - 1], new[_RANK - 1] / old[0], len(old))

    def is_within(self, limit: float) -> bool:
        return self.high <= limit

    def is_beyond(self, limit: float) -> bool:
        """With noise, neither this nor `is_within` may hold."""
        return self.low > limit

    def replaces(self, smaller: Timing, limit: float) -> bool:
        """Says whether this timing of a larger binary is a reason to give up the smaller one.

        If even the larger one is too slow, the smaller is not to be trusted.
        """
        return self.ratio < smaller.ratio or smaller.is_beyond(limit) or self.is_beyond(limit)


def time_in_turns(
    cost: Callable[[bytes], float],
    baseline: bytes,
    tuned: bytes,
    limit: float,
    has_time: Callable[[Timing], bool],
) -> Timing:
    """Runs both until the ratio is known to be on one side of `limit`, or turns or time run out."""
    old: list[float] = []
    new: list[float] = []
    while True:
        # Each goes first in every other turn.
        for costs, binary in [(old, baseline), (new, tuned)][:: -1 if len(old) % 2 else 1]:
            costs.append(cost(binary))
        if len(old) < MIN_TURNS:
            continue
        timing = Timing.of(old, new)
        # A wrong conviction costs bytes, so one that is close waits for every turn.
        is_plain = timing.low > limit * timing.high / timing.low
        if timing.is_within(limit) or is_plain or len(old) == MAX_TURNS or not has_time(timing):
            return timing
