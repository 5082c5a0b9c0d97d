"""Goes through a corpus so that stopping early, or a failure, leaves a fair sample."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from compiler_opt.core.executor import Failure, Result, skip_failed
from compiler_opt.corpus.corpus import Module


def interleaved(modules: Sequence[Module], seed: int) -> list[Module]:
    """Shuffles modules so that projects take turns, and any first few represent them all."""
    by_project = collections.defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(modules)):
        by_project[modules[index].project].append(modules[index])
    return [m for turn in itertools.zip_longest(*by_project.values()) for m in turn if m]


def successes(
    modules: Sequence[Module], outcomes: Iterable[Result | Failure]
) -> Iterator[tuple[Module, Result]]:
    """Passes over the modules that ran out of time, and with a warning those that failed."""
    for module, outcome in zip(modules, outcomes, strict=True):
        late = isinstance(outcome, Failure) and outcome.out_of_time
        if not late and (result := skip_failed(module.label, outcome)) is not None:
            yield module, result
