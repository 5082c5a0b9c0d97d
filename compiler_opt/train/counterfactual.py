"""Policy iteration on measured counterfactuals: the recommended learner.

Each round reverses many decisions of the current policy and measures what each reversal saves once
linked. The networks are then fitted to the better answers. With no link to train on, only inlining
is learned. With links, so are moves and, if asked for, rewrites.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy import store
from compiler_opt.policy.inlining import DEFAULT_FEATURE, logged_spec
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.decisions.inlining.kind import FlipSampling, Inlining
from compiler_opt.search.decisions.inlining.labels import Labelled, label
from compiler_opt.search.label_store import LabelStore
from compiler_opt.search.labels import LabelJob
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.unit import TrainingUnit
from compiler_opt.train.fitting import Fitter, choices
from compiler_opt.train.function_choices import FunctionChoices, FunctionChoicesConfig, as_episode
from compiler_opt.train.learner import Learner, Setting, Work
from compiler_opt.train.reuse import Reused
from compiler_opt.train.rewrite_choices import RewriteChoices, RewriteChoicesConfig
from compiler_opt.train.schedule import ProjectSchedule
from compiler_opt.train.warm_start import starting_network

# Features that count a callee's instructions, the best first, and what an instruction adds to each.
_CALLEE_SIZES = {"callee_instructions": 1, "unsimplified_common_instructions": 5}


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
    caution_per_instruction: float = 0.12
    loss_aversion: float = 2.0
    ensemble: int = 3
    effort: int = 3
    functions: FunctionChoicesConfig = dataclasses.field(default_factory=FunctionChoicesConfig)
    rewrites: RewriteChoicesConfig = dataclasses.field(default_factory=RewriteChoicesConfig)
    reuse: Sequence[str] = ()

    # Not a setting.
    makes_presets = True

    def create(self, setting: Setting) -> CounterfactualLearner:
        return CounterfactualLearner(self, setting)


class CounterfactualLearner(Learner):
    def __init__(self, config: CounterfactualConfig, setting: Setting) -> None:
        if not isinstance(setting.problem, CompilationRunner):
            raise ConfigError("The counterfactual learner is for inlining. Use PPO.")
        setting.problem.require_plugin("The counterfactual learner")
        self._config = config
        self._setting = setting
        self._reused = Reused([Path(path).expanduser() for path in config.reuse])
        start = starting_network(
            setting.start_network, "Counterfactual", config.hidden, may_be_joined=True
        )
        self._spec = start.spec if start else setting.problem.spec
        # LLVM's answer is logged even for a network that is not told it.
        logged = logged_spec(self._spec)
        self._runner = dataclasses.replace(setting.problem, spec=self._spec)
        self._fitter = Fitter(config, start, setting.seed)
        # A network on LLVM's own features is for a built-in model, which only inlines.
        is_for_plugin = DEFAULT_FEATURE in self._spec.features
        self._linked = setting.link(setting.start) if setting.link and is_for_plugin else None
        self._functions: FunctionChoices | None = None
        self._rewrites: RewriteChoices | None = None
        self._start = given = setting.start or Policy()
        tasks = cast(Sequence[Module | TrainingUnit], setting.tasks)
        if linked := self._linked:
            tasks = linked.units
            self._functions = FunctionChoices(
                config.functions, linked.functions, given.functions, setting.seed
            )
        if linked and config.rewrites.compiles:
            self._rewrites = RewriteChoices(
                config.rewrites, linked.rewrites, given.rewrites, setting.seed
            )
        self._schedule = ProjectSchedule(tasks, int(config.megabytes_per_round * 1e6), setting.seed)
        sizes = {name: len(members) for name, members in self._schedule.projects.items()}
        self._labels = LabelStore(logged, sizes, config.max_rows)

    def policy(self) -> Policy | None:
        network = self._fitter.network
        if not (self._linked and self._functions):
            return self._setting.policy_of(network)
        functions, effort = self._functions.fitter.network, self._config.effort
        rewrites = self._rewrites.fitter.network if self._rewrites else self._start.rewrites
        return dataclasses.replace(
            self._linked.plain,
            network=network,
            functions=functions,
            rewrites=rewrites,
            effort=effort,
        )

    def propose(self, round_index: int, policy: Policy | None) -> Work:
        tasks = self._schedule.modules(round_index)
        seeds = self._setting.rng(round_index, 0).integers(2**32, size=len(tasks)).tolist()
        sampling, traced = self._config.sampling, self._setting.on_episodes is not None
        mode = InlinerFlag.LOG_NAMES if self._linked else InlinerFlag.LOG_DECISIONS
        # A link takes as long as all of its compiles.
        seconds = self._runner.limits.seconds * (len(self._setting.tasks) if self._linked else 1)
        runner = self._runner.with_time_limit(seconds)
        # The other networks' close calls would only blur what a flip does.
        inlining = policy and policy.inlining_alone()
        kind = Inlining(runner, inlining, mode, sampling, logged=self._labels.spec)
        jobs = []
        for task, seed in zip(tasks, seeds, strict=True):
            calls = LabelJob(kind, task, sampling.compiles, sampling.min_flips_per_kilobyte, seed)
            moves = rewrites = None
            if policy and isinstance(task, TrainingUnit):
                if self._functions and self._config.functions.compiles:
                    moves = self._functions.job(runner, task, policy, seed)
                if self._rewrites:
                    rewrites = self._rewrites.job(runner, task, policy, seed)
            jobs.append((calls, moves, rewrites, traced))
        return Work(label, jobs, [task.label for task in tasks])

    def learn(self, round_index: int, outcomes: Sequence[Labelled]) -> Mapping[str, float]:
        results = [outcome.calls for outcome in outcomes]
        self._labels.add(results)
        metrics = {
            "compiles": float(sum(labels.num_compiles for labels in results)),
            "flips": float(sum(labels.num_flips for labels in results)),
            "spoiled_flips": float(sum(labels.num_spoiled for labels in results)),
            "rows": float(len(self._labels)),
        }
        rows = self._calls().plus(self._reused.fitted_to(self._labels.spec))
        if len(rows):
            usual = 2 * rows.observations[:, rows.spec.features.index(DEFAULT_FEATURE)] - 1
            rows = self._cautious(rows, usual).fitted_to(self._spec, "the log")
            examples, rng = choices(self._config, rows, usual), self._setting.rng(round_index, 1)
            metrics["loss"] = self._fitter.fit(rows.spec, rows.observations, examples, rng)
        if self._functions:
            found, rng = [(o, o.choices) for o in outcomes], self._setting.rng(round_index, 2)
            metrics |= self._learn_part(self._functions, "function", found, rng)
        if self._rewrites:
            found, rng = [(o, o.rewrites) for o in outcomes], self._setting.rng(round_index, 3)
            metrics |= self._learn_part(self._rewrites, "rewrite", found, rng)
        if self._setting.on_episodes:
            episodes = [episode for outcome in outcomes for episode in outcome.episodes]
            for each in outcomes:
                if self._functions and each.choices:
                    rows = each.choices.fitted_to(self._functions.spec, "the plugin")
                    episodes.append(as_episode(each.label, rows))
            self._setting.on_episodes(round_index, [e for e in episodes if len(e)])
        return metrics

    def _cautious(self, rows: Measurements, usual: np.ndarray) -> Measurements:
        """A wrong answer about a large callee is rare in the labels, and dear in a program."""
        name = next((name for name in _CALLEE_SIZES if name in rows.spec.features), None)
        if name is None:
            return rows
        size = rows.observations[:, rows.spec.features.index(name)] / _CALLEE_SIZES[name]
        caution = self._config.caution_per_instruction * size
        return dataclasses.replace(rows, savings=rows.savings + caution * usual)

    def _learn_part(
        self,
        part: FunctionChoices | RewriteChoices,
        name: str,
        found: Iterable[tuple[Labelled, Measurements | None]],
        rng: np.random.Generator,
    ) -> dict[str, float]:
        numbers = self._labels.sharing.projects
        part.remember([rows.in_project(numbers[o.calls.project]) for o, rows in found if rows])
        loss = part.fit(self._reused.fitted_to(part.spec), rng)
        return {f"{name}_rows": float(len(part.rows)), f"{name}_loss": loss or 0.0}

    def _calls(self) -> Measurements:
        return self._labels.measurements(self._config.sharing_exponent, self._config.removal_credit)

    def reused_projects(self) -> Collection[str]:
        return self._reused.projects

    def measurements(self) -> list[Measurements]:
        parts = [part.rows for part in (self._functions, self._rewrites) if part]
        return [self._calls(), *parts] if parts else []

    def state(self) -> dict[str, np.ndarray]:
        return {
            **store.pack_network("policy", self._fitter.network),
            **self._fitter.state("inlining"),
            **self._labels.state(),
            **(self._functions.state() if self._functions else {}),
            **(self._rewrites.state() if self._rewrites else {}),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        network = store.unpack_network("policy", state)
        self._fitter.restore("inlining", state, network)
        if network:
            # The stored labels have its features, which may be fewer than the compiler's.
            self._spec = network.spec
            self._runner = dataclasses.replace(self._runner, spec=self._spec)
            self._labels.spec = logged_spec(self._spec)
        self._labels.restore(state)
        if self._functions:
            self._functions.restore(state)
        if self._rewrites:
            self._rewrites.restore(state)
