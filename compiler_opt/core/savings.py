"""Turns costs into savings that are comparable across modules and projects."""

from __future__ import annotations

import math
from collections.abc import Iterable

# Upstream's guard for modules with no code.
_EPSILON = 0.01


def final_reward(*, cost: float, baseline: float) -> float:
    """Returns MLGO's reward for a whole episode: about the fraction of `baseline` saved."""
    return 1 - (cost + _EPSILON) / (baseline + _EPSILON)


def percent_saved(*, cost: float, baseline: float) -> float:
    """Returns the per cent of `baseline` saved; negative if worse."""
    return 100 * (baseline - cost) / baseline if baseline else 0.0


def mean_percent_saved(savings: Iterable[float]) -> float:
    """Returns the saving at the geometric mean of the size ratios."""
    logs = [math.log(max(1 - saving / 100, 1e-9)) for saving in savings]
    return 100 * (1 - math.exp(math.fsum(logs) / len(logs))) if logs else 0.0
