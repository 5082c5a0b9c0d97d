"""What the shared trainer needs from an optimisation problem."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.episode import Episode
from compiler_opt.core.spec import Spec


class Task(Protocol):
    """A module or program to optimise. It travels to workers, so it is small and picklable."""

    @property
    def label(self) -> str:
        """A name that no other task of the run has."""


class Problem(Protocol):
    """Runs a policy on tasks, in a worker."""

    @property
    def spec(self) -> Spec:
        """The features and actions of a new policy."""

    def run(self, task: Any, policy: Any, seed: int | None) -> list[Episode]:
        """Returns the episodes of a Policy, or of the compiler's heuristic if that is None.

        With a seed, actions are sampled and the episodes hold their logits. With none, the
        policy takes its best action.
        """

    def baseline_cost(self, task: Any) -> float:
        """Returns the cost with no policy. Asked only if episodes lack both that and rewards."""


@dataclasses.dataclass(frozen=True)
class Score:
    """Per cent saved against the baseline, negative if worse, and JSON values that explain it."""

    saving: float
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Judge(Protocol):
    """Scores policies on the validation split."""

    @property
    def description(self) -> str:
        """What is measured, and on what: "linked size of 12 held-out modules"."""

    def prepare(self, deadline: Deadline) -> None:
        """Measures the baseline. That should take about as long as a score does."""

    def score(self, policy: Any, deadline: Deadline) -> Score: ...
