"""The jobs that run a policy on a task, in a worker."""

from __future__ import annotations

import dataclasses
from typing import Any

from compiler_opt.core.episode import Episode
from compiler_opt.core.problem import Problem
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.policy import Policy


@dataclasses.dataclass(frozen=True, eq=False)
class Rollout:
    """One run of a policy, or of the heuristic, on one task."""

    problem: Problem
    task: Any
    policy: AnyPolicy | None
    seed: int | None
    baseline_cost: float | None = None


def roll_out(job: Rollout) -> list[Episode]:
    """Returns the job's episodes. Those with no rewards of their own get a baseline cost."""
    episodes = job.problem.run(job.task, job.policy, job.seed)
    baseline = job.baseline_cost
    for index, episode in enumerate(episodes):
        if episode.baseline_cost is None and len(episode):
            if job.policy is None:
                baseline = episode.cost
            elif baseline is None and episode.rewards is None:
                baseline = job.problem.baseline_cost(job.task)
            episodes[index] = dataclasses.replace(episode, baseline_cost=baseline)
    return episodes


@dataclasses.dataclass(frozen=True, eq=False)
class PairedRollout:
    """Two policies that take their best actions on one task. The result repeats `number`."""

    problem: Problem
    task: Any
    policies: tuple[Policy, Policy]
    number: int


@dataclasses.dataclass(frozen=True, eq=False)
class PairedEpisodes:
    number: int
    episodes: list[list[Episode]]


def roll_out_pair(job: PairedRollout) -> PairedEpisodes:
    return PairedEpisodes(job.number, [job.problem.run(job.task, p, None) for p in job.policies])
