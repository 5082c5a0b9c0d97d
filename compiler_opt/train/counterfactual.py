"""Policy iteration on measured counterfactuals: the recommended learner for inlining.

Each round reverses many decisions of the current policy and measures what each reversal saves once
linked. The network is then fitted to the better answer, weighted by the bytes at stake, which
makes its sign that of the expected saving.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus.corpus import Module
from compiler_opt.decisions.inlining.channel import DEFAULT_FEATURE
from compiler_opt.decisions.inlining.kind import FlipSampling, Inlining
from compiler_opt.decisions.inlining.labels import Labelled, label_calls
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.flips.labels import LabelJob, Labels
from compiler_opt.flips.sharing import TERM, SharingCounts
from compiler_opt.policy import store
from compiler_opt.policy.policy import Overrides, Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.train.cloning import Cloner
from compiler_opt.train.learner import Setting, Work
from compiler_opt.train.schedule import ProjectSchedule


@dataclasses.dataclass(frozen=True)
class CounterfactualConfig:
    """See gin_configs/inlining/counterfactual.gin for what each field means."""

    hidden: Sequence[int] = (64, 32)
    megabytes_per_round: float = 5.0
    sampling: FlipSampling = dataclasses.field(default_factory=FlipSampling)
    sharing_exponent: float = 1.0
    removal_credit: float = 0.7
    max_stake_bytes: float = 1000.0
    project_balance: float = 0.5
    max_rows: int = 400_000
    steps_per_round: int = 1000
    batch_size: int = 256
    learning_rate: float = 2e-3
    weight_decay: float = 2.5
    input_noise: float = 0.1
    caution_bytes: float = 1.0

    def create(self, setting: Setting) -> CounterfactualLearner:
        return CounterfactualLearner(self, setting)


class CounterfactualLearner:
    def __init__(self, config: CounterfactualConfig, setting: Setting) -> None:
        if not isinstance(setting.problem, CompilationRunner):
            raise ConfigError("The counterfactual learner is for inlining. Use PPO.")
        setting.problem.require_plugin("The counterfactual learner")
        self._config = config
        self._setting = setting
        self._runner = setting.problem
        self._policy = setting.start
        if self._policy is not None:
            self._policy = dataclasses.replace(self._policy, overrides=Overrides())
            self._runner = dataclasses.replace(self._runner, spec=self._policy.spec)
        self._schedule = ProjectSchedule(
            cast(Sequence[Module], setting.tasks),
            int(config.megabytes_per_round * 1e6),
            setting.seed,
        )
        self._sharing = SharingCounts({n: len(m) for n, m in self._schedule.projects.items()})
        self._cloner: Cloner | None = None
        self._observations = np.zeros((0, len(self._runner.spec.features)), np.float32)
        self._projects = np.zeros(0, np.int32)
        self._terms = np.zeros(0, TERM)

    def policy(self) -> Policy | None:
        return self._policy

    def propose(self, round_index: int, policy: Policy | None) -> Work:
        modules = self._schedule.modules(round_index)
        seeds = self._setting.rng(round_index, 0).integers(2**32, size=len(modules)).tolist()
        traced = self._setting.on_episodes is not None
        sampling = self._config.sampling
        kind = Inlining(self._runner, policy, sampling=sampling)
        jobs = [
            (
                LabelJob(kind, module, sampling.compiles, sampling.min_flips_per_kilobyte, seed),
                traced,
            )
            for module, seed in zip(modules, seeds, strict=True)
        ]
        return Work(label_calls, jobs, [module.label for module in modules])

    def learn(self, round_index: int, outcomes: Sequence[Labelled]) -> Mapping[str, float]:
        results = [labels for labels, _ in outcomes]
        self._remember(results)
        if self._setting.on_episodes:
            self._setting.on_episodes(
                round_index, [e for _, episodes in outcomes for e in episodes if len(e)]
            )
        metrics = {
            "compiles": float(sum(labels.num_compiles for labels in results)),
            "flips": float(sum(labels.num_flips for labels in results)),
            "spoiled_flips": float(sum(labels.num_spoiled for labels in results)),
            "rows": float(len(self._projects)),
        }
        if len(self._projects):
            metrics["loss"] = self._fit(self._setting.rng(round_index, 1))
        return metrics

    def _remember(self, results: Sequence[Labels]) -> None:
        observations, projects, terms = [self._observations], [self._projects], [self._terms]
        rows = len(self._projects)
        for labels in results:
            self._sharing.add(labels.project, labels.emitted, labels.used)
            observations.append(labels.observations)
            index = self._sharing.projects[labels.project]
            projects.append(np.full(len(labels.observations), index, np.int32))
            terms.append(labels.terms.copy())
            terms[-1]["row"] += rows
            rows += len(labels.observations)
        # The oldest labels describe the policies least like today's.
        dropped = max(0, rows - self._config.max_rows)
        self._observations = np.concatenate(observations)[dropped:]
        self._projects = np.concatenate(projects)[dropped:]
        self._terms = np.concatenate(terms)
        self._terms = self._terms[self._terms["row"] >= dropped]
        self._terms["row"] -= dropped

    def _fit(self, rng: np.random.Generator) -> float:
        config, spec = self._config, self._runner.spec
        savings = self._sharing.savings(
            self._terms, self._projects, config.sharing_exponent, config.removal_credit
        )
        if DEFAULT_FEATURE in spec.features:
            default = self._observations[:, spec.features.index(DEFAULT_FEATURE)]
            savings += config.caution_bytes * (2 * default - 1)
        weights = np.minimum(np.abs(savings), config.max_stake_bytes) + 1e-6
        totals = np.bincount(self._projects, weights)[self._projects]
        weights *= totals**-config.project_balance

        if self._policy is None:
            scaling = Scaling.fit("log", self._observations)
            self._policy = Policy.initial(spec, scaling, config.hidden, self._setting.seed)
        self._cloner = self._cloner or Cloner(
            self._policy.layers, config.weight_decay, config.input_noise
        )
        layers, loss = self._cloner.fit(
            self._policy.layers,
            self._policy.scaling(self._observations),
            savings > 0,
            weights,
            steps=config.steps_per_round,
            batch_size=config.batch_size,
            learning_rate=config.learning_rate,
            rng=rng,
        )
        self._policy = dataclasses.replace(self._policy, layers=layers)
        return loss

    def state(self) -> dict[str, np.ndarray]:
        return {
            **store.pack_policy("policy", self._policy),
            "observations": self._observations,
            "projects": self._projects,
            "terms": self._terms,
            "visits": self._sharing.visits,
            "counts": self._sharing.counts,
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._policy = store.unpack_policy("policy", state)
        self._observations = state["observations"]
        self._projects = state["projects"]
        self._terms = state["terms"]
        self._sharing.visits = state["visits"].copy()
        self._sharing.counts = state["counts"].copy()
