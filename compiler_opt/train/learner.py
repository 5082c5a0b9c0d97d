"""What the training loop needs from an algorithm."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.core.problem import Problem, Task
from compiler_opt.core.savings import final_reward
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.problems.rollout import Rollout, roll_out
from compiler_opt.search.linked_project import LinkedProjects
from compiler_opt.search.measurements import Measurements


@dataclasses.dataclass(frozen=True)
class Setting:
    """What a learner learns on.

    Attributes:
      start: A policy to go on from.
      on_episodes: Is given each round's episodes, to store them.
      link: Links the projects, if they have links, for a run that goes on from the given policy.
    """

    problem: Problem
    tasks: Sequence[Task]
    seed: int
    start: Policy | None = None
    on_episodes: Callable[[int, Sequence[Episode]], None] | None = None
    link: Callable[[Policy | None], LinkedProjects] | None = None

    def policy_of(self, network: Network | None) -> Policy | None:
        """Returns the start with this network, and with no rules or trials to hide what it does."""
        if network is None:
            return None
        return dataclasses.replace(self.start or Policy(), network=network, rules=Rules(), effort=0)

    @property
    def start_network(self) -> Network | None:
        return self.start.network if self.start else None

    def rng(self, *purpose: int) -> np.random.Generator:
        """Returns a generator that depends only on the seed and `purpose`, such as a round."""
        return np.random.default_rng([self.seed, *purpose])


@dataclasses.dataclass(frozen=True)
class Work:
    """One round's jobs for the executor, and the label of each one's task."""

    fn: Callable[[Any], Any]
    jobs: Sequence[Any]
    labels: Sequence[str]


def sample_tasks(setting: Setting, count: int, rng: np.random.Generator) -> list[Task]:
    """Returns `count` tasks, all different as far as there are enough."""
    distinct = rng.choice(len(setting.tasks), min(count, len(setting.tasks)), replace=False)
    return [setting.tasks[distinct[index % len(distinct)]] for index in range(count)]


def sample_rollouts(
    setting: Setting,
    round_index: int,
    policy: Policy | None,
    count: int,
    baseline_costs: dict[str, float],
) -> Work:
    """Returns `count` sampled runs."""
    rng = setting.rng(round_index, 0)
    # The heuristic does the same every time.
    count = min(count, len(setting.tasks)) if policy is None else count
    tasks = sample_tasks(setting, count, rng)
    seeds = rng.integers(2**32, size=count).tolist()
    jobs = [
        Rollout(setting.problem, task, policy, seed, baseline_costs.get(task.label))
        for task, seed in zip(tasks, seeds, strict=True)
    ]
    return Work(roll_out, jobs, [task.label for task in tasks])


def gather_episodes(
    setting: Setting, round_index: int, results: Sequence[Sequence[Episode]]
) -> tuple[list[Episode], dict[str, float]]:
    """Hands a round's episodes to be stored. Returns those with steps, and their metrics."""
    episodes = [episode for result in results for episode in result if len(episode)]
    if episodes and setting.on_episodes:
        setting.on_episodes(round_index, episodes)
    return episodes, {"compiles": float(len(results)), "steps": float(sum(map(len, episodes)))}


def rewarded_steps(episodes: Sequence[Episode]) -> np.ndarray:
    """Returns the steps that have a reward, counted through all the episodes."""
    known = [np.ones(len(e), bool) if e.rewarded is None else e.rewarded for e in episodes]
    return np.flatnonzero(np.concatenate(known))


def action_masks(episodes: Sequence[Episode]) -> np.ndarray:
    """Returns [steps, actions]: what was possible at each step of each episode."""
    return np.concatenate(
        [
            np.ones((len(e), len(e.spec.actions)), bool) if e.masks is None else e.masks
            for e in episodes
        ]
    )


class StepRewards:
    """Pays each step its own reward if it has one, and else its whole episode's.

    Attributes:
      baseline_costs: Those seen so far, which need not be measured again.
    """

    def __init__(self, decay: float, limit: float) -> None:
        """`decay` is that of each task's moving average cost. A `limit` caps steps' own rewards."""
        self._decay = decay
        self._limit = limit or np.inf
        self._usual_costs: dict[str, float] = {}
        self.baseline_costs: dict[str, float] = {}

    def note(self, episodes: Sequence[Episode]) -> None:
        self.baseline_costs.update(
            (e.task, e.baseline_cost) for e in episodes if e.baseline_cost is not None
        )

    def of(self, episode: Episode) -> np.ndarray:
        if episode.rewards is not None:
            return np.clip(episode.rewards, -self._limit, self._limit)
        # Measuring against the task's recent cost takes out what the policy has already gained.
        usual = self._usual_costs.get(episode.task, episode.baseline_cost)
        assert usual is not None
        self._usual_costs[episode.task] = self._decay * usual + (1 - self._decay) * episode.cost
        return np.full(len(episode), final_reward(cost=episode.cost, baseline=usual))

    def state(self) -> dict[str, np.ndarray]:
        return {
            "tasks": np.array(list(self._usual_costs), str),
            "usual_costs": np.array(list(self._usual_costs.values()), np.float64),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        tasks, costs = state["tasks"].tolist(), state["usual_costs"].tolist()
        self._usual_costs = dict(zip(tasks, costs, strict=True))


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

    def reused_projects(self) -> Collection[str]:
        """Names the projects whose earlier measurements it learns from too."""
        return ()

    def measurements(self) -> list[Measurements]:
        """Returns what this run has measured on real links, for another to reuse."""
        return []

    def state(self) -> dict[str, np.ndarray]: ...

    def restore(self, state: Mapping[str, np.ndarray]) -> None: ...


class LearnerConfig(Protocol):
    def create(self, setting: Setting) -> Learner: ...
