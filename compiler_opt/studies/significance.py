"""Says whether a difference between means over seeds could be chance."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

_STEPS = 20_000


def _two_sided_p(t: float, degrees: float) -> float:
    """With t = sqrt(degrees) tan(x), Student's density is that of cos(x) ** (degrees - 1)."""
    middles = (np.arange(_STEPS) + 0.5) / _STEPS

    def area(start: float) -> float:
        width = math.pi / 2 - start
        return width * float(np.mean(np.cos(start + width * middles) ** (degrees - 1)))

    return area(math.atan(abs(t) / math.sqrt(degrees))) / area(0.0)


def welch_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Returns the two-sided p-value of Welch's t-test; None if a side has a single value."""
    if min(len(first), len(second)) < 2:
        return None
    difference = statistics.fmean(first) - statistics.fmean(second)
    errors = [(statistics.variance(side) / len(side), len(side)) for side in (first, second)]
    variance = sum(error for error, _ in errors)
    if not variance:
        return float(not difference)
    degrees = 1 / sum((error / variance) ** 2 / (count - 1) for error, count in errors)
    return _two_sided_p(difference / math.sqrt(variance), degrees)
