"""Pass ordering as the shared trainer sees it."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import TrainingError
from compiler_opt.core.executor import Executor, skip_failed
from compiler_opt.core.problem import Score
from compiler_opt.core.savings import mean_percent_saved, percent_saved
from compiler_opt.core.spec import Spec
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.network import Network, sample_actions
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.pass_order.binding import SEQUENCES, EpisodeConfig
from compiler_opt.problems.pass_order.env import PassOrderEnv
from compiler_opt.problems.pass_order.features import STEPS_LEFT
from compiler_opt.problems.pass_order.objective import BYTES
from compiler_opt.problems.rollout import Rollout, roll_out

_KEPT_SEQUENCES = 4


def search_rewards(percents: np.ndarray, loss_weight: float, limit: float) -> np.ndarray:
    """Returns each step's reward, from the cost at the start and after each, in per cent of -Oz.

    A search keeps the best module that it sees. So a step is paid for beating the best so far,
    and a step that loses is charged only `loss_weight` of the loss. Both are capped at `limit`,
    so that one freak module does not outweigh the rest.
    """
    gains = -np.diff(np.minimum.accumulate(percents))
    losses = np.diff(percents)
    return (gains.clip(0, limit) - loss_weight * losses.clip(0, limit)).astype(np.float32)


def play(
    env: PassOrderEnv, policy: Policy, rng: np.random.Generator | None = None
) -> tuple[dict[str, Any], np.ndarray]:
    """Runs one episode. Returns its steps, by Episode's names, and the cost before and after each.

    With no `rng` the policy takes its best action. No action is taken twice on equal counts,
    where a policy would otherwise repeat an idle pass for ever.
    """
    observation, info = env.reset()
    costs = [info["cost"]]
    steps = collections.defaultdict(list)
    is_count = np.array([name != STEPS_LEFT for name in env.features])
    untried: dict[bytes, np.ndarray] = {}
    for _ in range(env.rules.max_steps):
        fresh = untried.setdefault(observation[is_count].tobytes(), np.ones(len(env.actions), bool))
        mask = env.action_masks() & fresh
        if not mask.any():
            break
        (logits,) = policy.logits(observation[None], mask[None])
        action = int(logits.argmax() if rng is None else sample_actions(logits, rng))
        fresh[action] = False
        step = {"observations": observation, "actions": action, "logits": logits, "masks": mask}
        for name, value in step.items():
            steps[name].append(value)
        observation, _, _, _, info = env.step(action)
        costs.append(info["cost"])
    return {name: np.array(values) for name, values in steps.items()}, np.array(costs)


@dataclasses.dataclass(frozen=True)
class PassOrdering:
    """The Problem. An episode's cost is the lowest that it reached."""

    toolchain: Toolchain
    spec: Spec
    rules: EpisodeConfig
    episodes_per_task: int = 1
    loss_weight: float = 0.1
    reward_limit: float = 2.0
    limits: process.Limits = process.DEFAULT_LIMITS

    def run(self, task: Module, policy: Policy | None, seed: int | None) -> list[Episode]:
        if policy is None:
            raise TrainingError(
                "Pass ordering has no heuristic to clone. Set Ppo.clone_heuristic_steps = 0."
            )
        rng = None if seed is None else np.random.default_rng(seed)
        rules = dataclasses.asdict(self.rules)
        env = PassOrderEnv.for_policy(
            task, policy, quiet=True, toolchain=self.toolchain, limits=self.limits, **rules
        )
        episodes = []
        with contextlib.closing(env):
            for _ in range(1 if rng is None else self.episodes_per_task):
                steps, costs = play(env, policy, rng)
                if not steps:
                    raise TrainingError("No action can follow the prefix. Add more passes.")
                percents = 100 * costs / max(env.baseline.cost, 1)
                episodes.append(
                    Episode(
                        task.label,
                        policy.spec,
                        cost=float(costs.min()),
                        baseline_cost=env.baseline.cost,
                        rewards=search_rewards(percents, self.loss_weight, self.reward_limit),
                        **steps,
                    )
                )
        return episodes

    def baseline_cost(self, task: Module) -> float:
        with PassOrderEnv(
            task, objective=self.rules.objective, toolchain=self.toolchain, limits=self.limits
        ) as env:
            return env.baseline.cost


@dataclasses.dataclass
class PassOrderJudge:
    """Scores sampled episodes, since a search samples too. Every policy gets the same seeds.

    The score's details hold the best sequences that it met, for searches to start from.
    """

    problem: PassOrdering
    modules: Sequence[Module]
    held_out: bool
    executor: Executor

    @property
    def description(self) -> str:
        what = "code bytes" if self.problem.rules.objective == BYTES else "instructions"
        kind = "held-out modules" if self.held_out else "modules that it also trained on"
        return f"{what} of {len(self.modules)} {kind}"

    def prepare(self, deadline: Deadline) -> None:
        """Episodes measure their own baseline. This one tells the trainer what a score costs."""
        spec = self.problem.spec
        self.score(
            Policy(Network.initial(spec, Scaling.identity(len(spec.features), "log"), (), 0)),
            deadline,
        )

    def score(self, policy: Policy, deadline: Deadline) -> Score:
        jobs = [Rollout(self.problem, m, policy, seed) for seed, m in enumerate(self.modules)]
        savings: list[float] = []
        usable, winners = [], []
        for job, outcome in zip(jobs, self.executor.map(roll_out, jobs, deadline), strict=True):
            if episodes := skip_failed(f"Not validating on {job.task.label}", outcome):
                savings += map(_saving, episodes)
                winners.append(max(episodes, key=_saving))
                usable.append(job.task)
        if not usable:
            raise TrainingError("Every validation module failed; see above. Check the corpus.")
        self.modules = usable
        winners = sorted((e for e in winners if _saving(e) > 0), key=_saving, reverse=True)
        sequences = dict.fromkeys((*self.problem.rules.prefix, *_until_best(e)) for e in winners)
        return Score(mean_percent_saved(savings), {SEQUENCES: list(sequences)[:_KEPT_SEQUENCES]})


def _saving(episode: Episode) -> float:
    return percent_saved(cost=episode.cost, baseline=episode.baseline_cost or 0)


def _until_best(episode: Episode) -> list[str]:
    """Returns the passes up to the episode's lowest cost: the last step that was paid."""
    assert episode.rewards is not None
    steps = max(np.flatnonzero(episode.rewards > 0), default=-1) + 1
    return [episode.spec.actions[action] for action in episode.actions[:steps]]
