"""Learns to inline from one llvm-size a compile, in minutes.

Sampling every decision, as PPO does, leaves hundreds to share one size. Here a compile departs from
the greedy policy for a few callees only, and a regression shares the change in size among those.
The network then imitates the better compile at each callee's calls, as in BC-Max (Marinov et al.,
2024), weighted by the bytes at stake.
"""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy import store
from compiler_opt.policy.inlining import DEFAULT_FEATURE, logged_spec
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.decisions.inlining.group_flips import GroupJob, GroupResult, flip_groups
from compiler_opt.train.fitting import Fitter, choices
from compiler_opt.train.group_store import GroupStore
from compiler_opt.train.learner import Learner, Setting, Work
from compiler_opt.train.schedule import ProjectSchedule
from compiler_opt.train.warm_start import starting_network


@dataclasses.dataclass(frozen=True)
class FinalRewardConfig:
    """See gin_configs/inlining/final_reward.gin for what each field means."""

    hidden: Sequence[int] = (64, 32)
    megabytes_per_round: float = 3.0
    compiles: int = 5
    sharing_exponent: float = 1.0
    removal_credit: float = 0.75
    settled_bytes: float = 20.0
    caution_bytes: float = 1.0
    loss_aversion: float = 1.5
    c_loss_aversion: float = 1.0
    max_stake_bytes: float = 1000.0
    project_balance: float = 0.5
    max_rows: int = 400_000
    ensemble: int = 3
    steps_per_round: int = 1000
    batch_size: int = 256
    learning_rate: float = 2e-3
    weight_decay: float = 2.5
    input_noise: float = 0.1

    def create(self, setting: Setting) -> FinalRewardLearner:
        return FinalRewardLearner(self, setting)


class FinalRewardLearner(Learner):
    def __init__(self, config: FinalRewardConfig, setting: Setting) -> None:
        if not isinstance(setting.problem, CompilationRunner):
            raise ConfigError("The final-reward learner is for inlining. Use PPO.")
        setting.problem.require_plugin("The final-reward learner")
        self._config = config
        self._setting = setting
        start = starting_network(
            setting.start_network, "FinalReward", config.hidden, may_be_joined=True
        )
        self._runner = dataclasses.replace(setting.problem, spec=(start or setting.problem).spec)
        self._fitter = Fitter(config, start, setting.seed)
        modules = cast(Sequence[Module], setting.tasks)
        self._schedule = ProjectSchedule(
            modules, int(config.megabytes_per_round * 1e6), setting.seed
        )
        sizes = collections.Counter(module.project for module in modules)
        self._store = GroupStore(logged_spec(self._runner.spec), sizes, config.max_rows)

    def policy(self) -> Policy | None:
        return self._setting.policy_of(self._fitter.network)

    def propose(self, round_index: int, policy: Policy | None) -> Work:
        modules = cast(Sequence[Module], self._schedule.modules(round_index))
        seeds = self._setting.rng(round_index, 0).integers(2**32, size=len(modules)).tolist()
        spec, compiles = self._store.spec, self._config.compiles
        is_traced = self._setting.on_episodes is not None
        jobs = [
            GroupJob(self._runner, module, policy, spec, compiles, seed, is_traced)
            for module, seed in zip(modules, seeds, strict=True)
        ]
        return Work(flip_groups, jobs, [module.label for module in modules])

    def learn(self, round_index: int, results: Sequence[GroupResult]) -> Mapping[str, float]:
        config = self._config
        self._store.add(results)
        if self._setting.on_episodes:
            episodes = [episode for result in results for episode in result.episodes]
            self._setting.on_episodes(round_index, [e for e in episodes if len(e)])
        rows = self._store.measurements(
            config.sharing_exponent, config.removal_credit, config.settled_bytes
        )
        metrics = {
            "compiles": float(sum(1 + len(result.growths) for result in results)),
            "flips": float(sum(len(result.flips) for result in results)),
            "rows": float(len(rows)),
        }
        if len(rows):
            usual = 2 * rows.observations[:, rows.spec.features.index(DEFAULT_FEATURE)] - 1
            rows = rows.fitted_to(self._runner.spec, "the log")
            examples, rng = choices(config, rows, usual), self._setting.rng(round_index, 1)
            is_c = np.isin(rows.projects, self._store.unshared_projects())
            examples.weights[is_c & (examples.wins == (usual > 0))] *= config.c_loss_aversion
            metrics["loss"] = self._fitter.fit(rows.spec, rows.observations, examples, rng)
        return metrics

    def state(self) -> dict[str, np.ndarray]:
        return {
            **store.pack_network("policy", self._fitter.network),
            **self._fitter.state("inlining"),
            **self._store.state(),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        network = store.unpack_network("policy", state)
        self._fitter.restore("inlining", state, network)
        if network:
            # The stored rows have its features, which may be fewer than the compiler's.
            self._runner = dataclasses.replace(self._runner, spec=network.spec)
            self._store.spec = logged_spec(network.spec)
        self._store.restore(state)
