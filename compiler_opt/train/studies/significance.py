"""Says whether a difference between means over seeds could be chance."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from scipy import stats


def welch_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Returns the two-sided p-value of Welch's t-test; None if a side has a single value."""
    if min(len(first), len(second)) < 2:
        return None
    a, b = ((statistics.fmean(side), statistics.stdev(side), len(side)) for side in (first, second))
    if not (a[1] or b[1]):
        return float(a[0] == b[0])
    return float(stats.ttest_ind_from_stats(*a, *b, equal_var=False).pvalue)
