"""What happened when a policy ran on one task."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.core.spec import Spec


@dataclasses.dataclass(frozen=True, eq=False)
class Episode:
    """A run of `len(self)` decisions, which may be none.

    Attributes:
      task: The name of the module or program.
      spec: Names the columns of `observations` and the values of `actions`.
      observations: [steps, features], raw; int64 or float32.
      actions: [steps], int64.
      cost: What the run ended at, such as bytes. Lower is better.
      baseline_cost: The same for the compiler's own heuristic, where it was measured.
      logits: [steps, actions], float32: what each action was sampled from.
      rewards: [steps], float32, where each step has a reward of its own. Higher is better.
      masks: [steps, actions], bool, where not every action is always possible.
      rewarded: [steps], bool, where only some steps' rewards are known. The others hold 0.
      initial_cost: The cost before the first step, where `rewards` add up to the fall from it.
    """

    task: str
    spec: Spec
    observations: np.ndarray
    actions: np.ndarray
    cost: float
    baseline_cost: float | None = None
    logits: np.ndarray | None = None
    rewards: np.ndarray | None = None
    masks: np.ndarray | None = None
    rewarded: np.ndarray | None = None
    initial_cost: float | None = None

    def __len__(self) -> int:
        return len(self.actions)

    def feature(self, name: str) -> np.ndarray:
        return self.observations[:, self.spec.features.index(name)]

    def observations_for(self, spec: Spec) -> np.ndarray:
        """Returns the columns that `spec` names, in its order."""
        columns = spec.columns_in(
            self.spec.features, f"the trace of {self.task}", "Record it again with those features."
        )
        return self.observations[:, columns]
