"""Estimates how much of a change to one module's functions survives linking.

The linker keeps one copy of an inline function or a template, so each of the n modules that have
it is paid 1/n of its bytes. Summed over the project, that is the change in the linked binary.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping

import numpy as np

# `saving` bytes of `function` are owed to decision `row`.
TERM = np.dtype([("row", "i4"), ("function", "u8"), ("saving", "f4"), ("kind", "u1")])

_SLOTS = 1 << 20


class Term(enum.IntEnum):
    OWN = 0
    # A shared function that the module has: others pay too if they have it.
    SHARED = 1
    # A shared function that had been inlined away: others pay too if they call it.
    REVIVED = 2
    # A shared function that the module has, and the flip inlines away.
    REMOVED = 3


class SharingCounts:
    """Counts the modules that have, and that call, each shared function of each project.

    Counts are kept in hashed tables of a fixed size, and come from whichever modules were
    compiled, so neither time nor memory grows with the corpus.
    """

    def __init__(self, num_modules: Mapping[str, int]) -> None:
        self.projects = {name: index for index, name in enumerate(num_modules)}
        self._num_modules = np.array(list(num_modules.values()))
        self.visits = np.zeros(len(num_modules), np.int64)
        self.counts = np.zeros((2, _SLOTS), np.int32)

    def add(self, project: str, emitted: np.ndarray, called: np.ndarray) -> None:
        """Counts one compile of one of the project's modules."""
        index = self.projects[project]
        self.visits[index] += 1
        self.counts[0, _slots(emitted, index)] += 1
        self.counts[1, _slots(called, index)] += 1

    def passes(self) -> np.ndarray:
        """Returns how many times over each project has been compiled."""
        return self.visits / self._num_modules

    def savings(
        self, terms: np.ndarray, projects: np.ndarray, exponent: float, removal_credit: float = 1.0
    ) -> np.ndarray:
        """Returns each row's linked saving. `projects` holds each row's index in `self.projects`.

        An `exponent` of 1 pays 1/n, and 0 pays as the object file does. Inlining a shared
        function away is paid only `removal_credit` of that, because it saves nothing if any module
        outside the corpus keeps a copy.
        """
        project = projects[terms["row"]]
        table = (terms["kind"] == Term.REVIVED).astype(np.intp)
        seen = self.counts[table, _slots(terms["function"], project)]
        passes = self.passes()[project]
        # The module itself was seen once a pass, or once at least; the rest is a sample.
        copies = 1 + np.maximum(seen - np.maximum(passes, 1), 0) / np.maximum(passes, 1e-9)
        share = np.where(terms["kind"] == Term.OWN, 1, copies**-exponent)
        share[np.isin(terms["kind"], [Term.REVIVED, Term.REMOVED])] *= removal_credit
        return np.bincount(terms["row"], terms["saving"] * share, len(projects))


def _slots(functions: np.ndarray, project: int | np.ndarray) -> np.ndarray:
    return ((functions % np.uint64(_SLOTS)).astype(np.int64) + 7919 * np.int64(project)) % _SLOTS
