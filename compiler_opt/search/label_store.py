"""The labels that a learner has gathered, and what each is worth once its project is linked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy import upgrade
from compiler_opt.search.labels import Labels
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.sharing import TERM, SharingCounts


class LabelStore:
    """Keeps the newest `max_rows`. `num_units` says how many units each project has."""

    def __init__(self, spec: Spec, num_units: Mapping[str, int], max_rows: int) -> None:
        self.spec = spec
        self.sharing = SharingCounts(num_units)
        self._max_rows = max_rows
        self._observations = np.zeros((0, len(spec.features)), np.float32)
        self._projects = np.zeros(0, np.int32)
        self._terms = np.zeros(0, TERM)

    def __len__(self) -> int:
        return len(self._projects)

    def add(self, results: Sequence[Labels]) -> None:
        observations, projects, terms = [self._observations], [self._projects], [self._terms]
        rows = len(self._projects)
        for labels in results:
            self.sharing.add(labels.project, labels.emitted, labels.used)
            observations.append(labels.observations)
            index = self.sharing.projects[labels.project]
            projects.append(np.full(len(labels.observations), index, np.int32))
            terms.append(labels.terms.copy())
            terms[-1]["row"] += rows
            rows += len(labels.observations)
        # The oldest labels describe the policies least like today's.
        dropped = max(0, rows - self._max_rows)
        self._observations = np.concatenate(observations)[dropped:]
        self._projects = np.concatenate(projects)[dropped:]
        self._terms = np.concatenate(terms)
        self._terms = self._terms[self._terms["row"] >= dropped]
        self._terms["row"] -= dropped

    def measurements(self, sharing_exponent: float, removal_credit: float) -> Measurements:
        savings = self.sharing.savings(
            self._terms, self._projects, sharing_exponent, removal_credit
        )
        yes = np.ones(len(self), np.int64)
        return Measurements(self.spec, self._observations, yes, savings, self._projects)

    def state(self) -> dict[str, np.ndarray]:
        return {
            "observations": self._observations,
            "projects": self._projects,
            "terms": self._terms,
            "visits": self.sharing.visits,
            "counts": self.sharing.counts,
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._observations = upgrade.labelled_rows(state["observations"], len(self.spec.features))
        self._projects = state["projects"]
        self._terms = state["terms"]
        self.sharing.visits = state["visits"].copy()
        self.sharing.counts = state["counts"].copy()
