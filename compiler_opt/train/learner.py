"""What the training loop needs from an algorithm."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.core.problem import Problem, Task
from compiler_opt.policy.policy import Policy
from compiler_opt.rollout import Rollout, roll_out


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a learner learns on.

    Attributes:
      start: A policy to go on from.
      on_episodes: Is given each round's episodes, to store them.
    """

    problem: Problem
    tasks: Sequence[Task]
    seed: int
    start: Policy | None = None
    on_episodes: Callable[[int, Sequence[Episode]], None] | None = None

    def rng(self, *purpose: int) -> np.random.Generator:
        """Returns a generator that depends only on the seed and `purpose`, such as a round."""
        return np.random.default_rng([self.seed, *purpose])


@dataclasses.dataclass(frozen=True)
class Work:
    """One round's jobs for the executor, and the label of each one's task."""

    fn: Callable[[Any], Any]
    jobs: Sequence[Any]
    labels: Sequence[str]


def sample_rollouts(
    setting: Setting,
    round_index: int,
    policy: Policy | None,
    count: int,
    baseline_costs: dict[str, float],
) -> Work:
    """Returns `count` sampled runs, on different tasks as far as there are enough."""
    rng = setting.rng(round_index, 0)
    distinct = rng.choice(len(setting.tasks), min(count, len(setting.tasks)), replace=False)
    # The heuristic does the same every time.
    count = len(distinct) if policy is None else count
    tasks = [setting.tasks[distinct[index % len(distinct)]] for index in range(count)]
    seeds = rng.integers(2**32, size=count).tolist()
    jobs = [
        Rollout(setting.problem, task, policy, seed, baseline_costs.get(task.label))
        for task, seed in zip(tasks, seeds, strict=True)
    ]
    return Work(roll_out, jobs, [task.label for task in tasks])


class Learner(Protocol):
    """Proposes compiles, learns from their results, and saves and restores itself.

    Round n + 1 is proposed before round n is learned from, so that compiling overlaps training.
    For a run to be reproducible, the results of `propose` may depend only on its arguments.
    """

    def policy(self) -> Policy | None:
        """Returns the current policy. None, before the first round, stands for the heuristic."""

    def propose(self, round_index: int, policy: Policy | None) -> Work: ...

    def learn(self, round_index: int, results: Sequence[Any]) -> Mapping[str, float]:
        """Learns from the jobs that succeeded, and returns metrics.

        The loop keeps running totals of those named "compiles" and "flips".
        """

    def state(self) -> dict[str, np.ndarray]: ...

    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...


class LearnerConfig(Protocol):
    def create(self, setting: Setting) -> Learner: ...
