"""Decides which modules each round compiles, sharing the time fairly among projects."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence

import numpy as np

from compiler_opt.corpus.corpus import Module
from compiler_opt.search.unit import TrainingUnit

# Starting a compiler costs about as much as compiling this much bitcode.
_START_UP_BYTES = 40_000
# A project's mean module size is estimated from this many, so start-up does not grow with it.
_SAMPLED_MODULES = 200


def compile_cost(module: Module | TrainingUnit) -> int:
    """Estimates the work in a module, in bytes of bitcode. A clock would not be reproducible."""
    size = (
        module.bitcode_bytes if isinstance(module, TrainingUnit) else module.bitcode.stat().st_size
    )
    return _START_UP_BYTES + size


class ProjectSchedule:
    """Goes through each project's modules in shuffled order, again and again.

    A project's share of a round grows with the square root of its size, so that a large one
    neither drowns the others nor is starved.
    """

    def __init__(
        self, modules: Sequence[Module | TrainingUnit], bytes_per_round: int, seed: int
    ) -> None:
        by_project = collections.defaultdict(list)
        for module in modules:
            by_project[module.project].append(module)
        rng = np.random.default_rng(seed)
        self.projects = {
            name: [members[index] for index in rng.permutation(len(members))]
            for name, members in by_project.items()
        }
        means = [
            np.mean([compile_cost(m) for m in members[:_SAMPLED_MODULES]])
            for members in self.projects.values()
        ]
        counts = np.array([len(members) for members in self.projects.values()])
        shares = np.sqrt(counts * np.array(means))
        self._rates = np.minimum(bytes_per_round * shares / shares.sum() / means, counts)
        # Staggered, so that projects with less than a module a round take turns.
        self._phases = np.cumsum(self._rates) - self._rates

    def modules(self, round_index: int) -> list[Module | TrainingUnit]:
        """Returns the round's modules, the slowest first so that none holds up the rest."""
        chosen = []
        paces = zip(self.projects.values(), self._rates, self._phases, strict=True)
        for members, rate, phase in paces:
            first, last = (math.ceil(phase + rate * r) for r in (round_index, round_index + 1))
            chosen += [members[index % len(members)] for index in range(first, last)]
        return sorted(chosen, key=compile_cost, reverse=True)
