"""Goes through a corpus so that stopping early, or a failure, leaves a fair sample."""

from __future__ import annotations

import collections
import itertools
import logging
from collections.abc import Iterable, Sequence

import numpy as np

from compiler_opt.core.errors import ProcessError
from compiler_opt.core.executor import Failure, Result
from compiler_opt.corpus.corpus import Module

_LOG = logging.getLogger(__name__)


def interleaved(modules: Sequence[Module], seed: int) -> list[Module]:
    """Shuffles modules so that projects take turns, and any first few represent them all."""
    by_project = collections.defaultdict(list)
    for index in np.random.default_rng(seed).permutation(len(modules)):
        by_project[modules[index].project].append(modules[index])
    return [m for turn in itertools.zip_longest(*by_project.values()) for m in turn if m]


def those_that_succeed(
    modules: Sequence[Module], outcomes: Iterable[Result | Failure]
) -> list[Result]:
    """Passes over the modules that ran out of time, and with a warning those that failed."""
    results = []
    for module, outcome in zip(modules, outcomes, strict=True):
        if not isinstance(outcome, Failure):
            results.append(outcome)
        elif isinstance(outcome.error, ProcessError):
            _LOG.warning("%s: %s", module.label, outcome.message)
        elif not outcome.out_of_time:
            raise outcome.error
    return results
