"""Holds modules out of training, and scores policies by their linked size."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError, did_you_mean
from compiler_opt.core.problem import Score
from compiler_opt.core.savings import mean_percent_saved, percent_saved
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.evaluation.sizes import Build, Builder
from compiler_opt.policy.policy import Policy

# A project smaller than this cannot spare a module.
_MIN_MODULES_TO_SPLIT = 4

_Item = TypeVar("_Item")


@dataclasses.dataclass(frozen=True)
class Split:
    """`held_out` is false if the corpus was too small, so that validation is on `training`."""

    training: list[Module]
    validation: list[Corpus]
    held_out: bool = True


@dataclasses.dataclass(frozen=True)
class SplitConfig:
    """Which modules validate.

    Attributes:
      fraction: The share of each project's modules. With 0, training modules validate.
      max_modules: A cap on their number, so that a round costs no more on a large corpus. Each
        project's share is rounded up, and no more than this many projects take part.
      projects: Whole projects to validate on instead.
    """

    fraction: float = 0.15
    max_modules: int = 64
    projects: Sequence[str] = ()

    def split(self, corpora: Sequence[Corpus]) -> Split:
        """Splits the same way for every seed, so that runs can be compared."""
        if self.projects:
            return self._split_by_project(corpora)
        if not 0 <= self.fraction < 1:
            raise ConfigError(f"The validation fraction must be in [0, 1), not {self.fraction}.")
        if self.max_modules < 1:
            raise ConfigError("Validation needs a module. Set Validation.max_modules to 1 or more.")
        large = [corpus for corpus in corpora if len(corpus.modules) >= _MIN_MODULES_TO_SPLIT]
        everything = [module for corpus in corpora for module in corpus.modules]
        if not large or not self.fraction:
            return Split(everything, self._samples(corpora, 1, len(everything)), held_out=False)
        validation = self._samples(large, min(self.fraction, 0.75), len(everything))
        taken = {module.label for corpus in validation for module in corpus.modules}
        return Split([module for module in everything if module.label not in taken], validation)

    def split_projects(self, corpora: Sequence[Corpus]) -> tuple[list[Corpus], list[Corpus]]:
        """Returns whole projects to train on and to validate on. A few share both parts."""
        validation = self.split(corpora).validation
        if not self.projects:
            count = int(self.fraction * len(corpora))
            validation = list(_pick(corpora, min(count or len(corpora), self.max_modules)))
            if not count:
                return list(corpora), validation
        names = {corpus.name for corpus in validation}
        return [corpus for corpus in corpora if corpus.name not in names], validation

    def _samples(self, corpora: Sequence[Corpus], fraction: float, total: int) -> list[Corpus]:
        fraction = min(fraction, self.max_modules / total)
        return [
            dataclasses.replace(c, modules=_pick(c.modules, math.ceil(fraction * len(c.modules))))
            for c in _pick(corpora, self.max_modules)
        ]

    def _split_by_project(self, corpora: Sequence[Corpus]) -> Split:
        names = [corpus.name for corpus in corpora]
        for name in self.projects:
            if name not in names:
                raise ConfigError(f"There is no project {name!r}.{did_you_mean(name, names)}")
        training = [m for c in corpora if c.name not in self.projects for m in c.modules]
        if not training:
            raise ConfigError("Every project is held out for validation. Leave one to train on.")
        return Split(training, [corpus for corpus in corpora if corpus.name in self.projects])


def _pick(items: Sequence[_Item], count: int) -> tuple[_Item, ...]:
    chosen = sorted(np.random.default_rng(0).permutation(len(items))[:count])
    return tuple(items[index] for index in chosen)


class LinkedSizeJudge:
    """Links each project's validation modules, and takes the geometric mean over projects."""

    def __init__(self, builder: Builder, split: Split) -> None:
        self._builder = builder
        self._split = split
        self._baselines: list[Build] = []

    @property
    def description(self) -> str:
        count = sum(len(corpus.modules) for corpus in self._split.validation)
        kind = "held-out modules" if self._split.held_out else "modules that it also trained on"
        return f"linked size of {count} {kind}"

    def prepare(self, deadline: Deadline) -> None:
        self._baselines = self._builder.baselines(self._split.validation, deadline)

    def score(self, policy: Policy, deadline: Deadline) -> Score:
        builds = self._builder.under(policy, self._baselines, deadline)
        savings = {
            build.corpus.name: percent_saved(
                cost=build.sizes.linked_bytes, baseline=baseline.sizes.linked_bytes
            )
            for build, baseline in zip(builds, self._baselines, strict=True)
        }
        return Score(mean_percent_saved(savings.values()), {"projects": savings})
