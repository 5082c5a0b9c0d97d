"""What a problem hands to `train_locally`."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from compiler_opt.core.executor import Executor
from compiler_opt.core.problem import Judge, Problem, Task
from compiler_opt.policy.policy import Policy


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A problem, ready to train on.

    Attributes:
      baseline: What a policy has to beat, in words.
      identity: JSON values that a resumed run must share, such as the compiler and the corpus.
      metadata: JSON values for the saved policy.
      start: The policy to go on from, fitted to this problem.
      next_steps: What to tell the user to do with the policy, whose path replaces {policy}.
    """

    problem: Problem
    tasks: Sequence[Task]
    judge: Judge
    baseline: str
    identity: Mapping[str, Any]
    metadata: Mapping[str, Any]
    start: Policy | None = None
    next_steps: str = ""


class ProblemSetup(Protocol):
    """A problem's gin config. It may read the command's flags."""

    def prepare(self, executor: Executor, start_from: str | None) -> Prepared:
        """`start_from` is the path of a policy to warm-start from."""


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """The root of a training configuration: `train_eval` in gin.

    Attributes:
      problem: A ProblemSetup.
      learner: A LearnerConfig.
      num_policy_iterations: The default for --num_rounds.
      warmstart_policy_dir: The default for --policy_path.
      keep_last: Saves the last policy and not the best, for a run that holds no module out.
    """

    problem: Any = None
    learner: Any = None
    validate_every: int = 8
    num_policy_iterations: int | None = None
    warmstart_policy_dir: str | None = None
    keep_last: bool = False
