"""What to train, and what a problem hands to the training workflow."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.executor import Executor
from compiler_opt.core.problem import Judge, Problem, Task
from compiler_opt.policy.ir2vec import Vocabulary
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.search.linked_project import LinkedProjects
from compiler_opt.workflows.project import ProjectConfig

DEFAULT_SECONDS = 600


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A problem, ready to train on.

    Attributes:
      baseline: What a policy has to beat, in words.
      identity: JSON values that a resumed run must share, such as the compiler and the corpus.
      metadata: JSON values for the saved policy.
      start: The policy to go on from, fitted to this problem.
      next_steps: What to tell the user to do with the policy, whose path replaces {policy}.
      safety: The limits that the saved policy is to keep.
      ir2vec: The vocabulary that the saved policy is to keep.
      link: See `Setting`. This one also takes the moment at which to give up.
    """

    problem: Problem
    tasks: Sequence[Task]
    judge: Judge
    baseline: str
    identity: Mapping[str, Any]
    metadata: Mapping[str, Any]
    start: Policy | None = None
    next_steps: str = ""
    safety: Safety | None = None
    link: Callable[[Policy | None, Deadline], LinkedProjects] | None = None
    ir2vec: Vocabulary | None = None


class ProblemSetup(Protocol):
    """A problem's gin config."""

    def prepare(self, run: TrainConfig, executor: Executor) -> Prepared: ...


@dataclasses.dataclass(frozen=True)
class Recipe:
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


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    project: ProjectConfig
    root_dir: Path
    recipe: Recipe
    policy_path: str | None = None
    estimator_path: str | None = None
    trace_dir: Path | None = None
    num_rounds: int | None = None
    seed: int = 0

    @property
    def start_from(self) -> str | None:
        return self.policy_path or self.recipe.warmstart_policy_dir
