"""The inlining problem with a reward for each decision: estimated, or measured."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.corpus.corpus import Module
from compiler_opt.decisions.inlining.flips import FlipPlanner, FlipSampling
from compiler_opt.decisions.inlining.ir2native import Estimator
from compiler_opt.decisions.inlining.reversals import reverse
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.decisions.inlining.snapshot import margins, probing
from compiler_opt.decisions.inlining.spec import ACTIONS, inlining_spec
from compiler_opt.plugin import server as plugin
from compiler_opt.plugin import wire
from compiler_opt.plugin.wire import Log, Mode
from compiler_opt.policy.policy import Overrides, Policy


@dataclasses.dataclass(frozen=True, kw_only=True)
class EstimatedRunner(CompilationRunner):
    """Pays IR2Native's rewards. Episodes stop before code generation, so costs are estimates."""

    estimator: Estimator

    @classmethod
    def of(cls, runner: CompilationRunner, estimator: Estimator) -> EstimatedRunner:
        runner.require_plugin("The IR2Native reward")
        return cls(**_settings(runner), estimator=estimator)

    def run(self, task: Module, policy: Policy | None, seed: int | None) -> list[Episode]:
        mode = plugin.mode_for(self.toolchain, policy.spec if policy else self.spec)
        mode |= Mode.LOG_DECISIONS | Mode.LOG_SHAPES | Mode.SKIP_CODE_GENERATION
        mode |= Mode(0) if seed is None else Mode.SAMPLE
        with plugin.serving(self.toolchain, task.arguments(), self.limits) as server:
            log = server.compile(wire.encode_request(policy, mode, seed=seed or 0))[1]
        rewards, initial = self.estimator.rewards(log)
        episode = _episode(self, task, log, policy, seed, initial - rewards.sum(dtype=np.float64))
        return [dataclasses.replace(episode, rewards=rewards, initial_cost=initial)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class MeasuredRunner(CompilationRunner):
    """Pays a decision the bytes that it saved against the other answer, where that was compiled.

    Attributes:
      compiles: How many more compiles an episode takes to try other answers.
    """

    compiles: int

    @classmethod
    def of(cls, runner: CompilationRunner, compiles: int) -> MeasuredRunner:
        runner.require_plugin("The measured reward")
        return cls(**_settings(runner), compiles=compiles)

    def run(self, task: Module, policy: Policy | None, seed: int | None) -> list[Episode]:
        with probing(self, task, policy) as prober:
            before, log = prober.probe(policy.overrides if policy else Overrides(), seed)
            flips = FlipSampling().order(
                FlipPlanner(before).flips(),
                margins(policy, log) if policy else None,
                np.random.default_rng(seed or 0),
            )
            totals, counts = np.zeros((2, len(log.decisions)), np.float32)
            for reversal in reverse(prober, before, flips, self.compiles):
                rows = list(reversal.flip.rows)
                totals[rows] += reversal.growth / len(rows)
                counts[rows] += 1
        episode = _episode(self, task, log, policy, seed, before.total)
        rewards = totals / np.maximum(counts, 1)
        return [dataclasses.replace(episode, rewards=rewards, rewarded=counts > 0)]


def _settings(runner: CompilationRunner) -> dict:
    return {f.name: getattr(runner, f.name) for f in dataclasses.fields(CompilationRunner)}


def _episode(
    runner: CompilationRunner,
    module: Module,
    log: Log,
    policy: Policy | None,
    seed: int | None,
    cost: float,
) -> Episode:
    # At -O0 the plugin is never asked, and so names no features.
    spec = inlining_spec(log.feature_names or runner.spec.features)
    observations = log.observations.reshape(len(log.decisions), len(spec.features))
    actions = log.decisions["action"].astype(np.int64)
    episode = Episode(module.label, spec, observations, actions, float(cost))
    if policy is None or seed is None:
        return episode
    logits = np.zeros((0, len(ACTIONS)), np.float32)
    if len(episode):
        logits = policy.logits(episode.observations_for(policy.spec))
    return dataclasses.replace(episode, logits=logits)
