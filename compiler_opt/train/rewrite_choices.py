"""Learns the network for rewrites from trials that each make one."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.compiler.request import SearchTask
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.search.engine import EngineJob
from compiler_opt.search.function_network import GAIN, LOSS, measured_spec
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.unit import TrainingUnit
from compiler_opt.train.fitting import Examples, Fitter
from compiler_opt.train.warm_start import starting_network

# The features' scales are taken from this many rows.
_SCALED_ROWS = 50_000


@dataclasses.dataclass(frozen=True)
class RewriteChoicesConfig:
    """See gin_configs/inlining/counterfactual.gin for what each field means."""

    compiles: int = 0
    hidden: Sequence[int] = (96, 48)
    ensemble: int = 1
    max_stake_bytes: float = 40.0
    max_rows: int = 1_000_000
    steps_per_round: int = 3000
    batch_size: int = 512
    learning_rate: float = 2e-3
    weight_decay: float = 0.15
    input_noise: float = 0.25


class RewriteChoices:
    """The part of the counterfactual learner that makes `Policy.rewrites`."""

    def __init__(
        self, config: RewriteChoicesConfig, outputs: Spec, start: Network | None, seed: int
    ) -> None:
        self._config = config
        self._seed = seed
        self._outputs = start.spec if start else outputs
        self.spec = measured_spec(self._outputs)
        start = starting_network(start, "RewriteChoices", config.hidden, may_be_joined=True)
        self.fitter = Fitter(config, start, seed)
        self.rows = Measurements.of(self.spec, dtype=np.int16)

    def job(self, compiler: Compiler, unit: TrainingUnit, policy: Policy, seed: int) -> EngineJob:
        task = SearchTask(unit.searchable(), seed=seed, is_labelling=True, labels_rewrites=True)
        # The other network's close calls would only blur what a rewrite does.
        request = compiler.request(dataclasses.replace(policy, functions=None))
        return EngineJob(compiler, unit.unit, request, self._config.compiles + 1, task)

    def remember(self, results: Sequence[Measurements]) -> None:
        fitted = (each.fitted_to(self.spec, "the plugin") for each in results)
        self.rows = self.rows.plus(fitted).take(slice(-self._config.max_rows, None))

    def fit(self, earlier: Sequence[Measurements], rng: np.random.Generator) -> float | None:
        rows = self.rows.plus(earlier)
        if not len(rows):
            return None
        if self.fitter.network is None:
            scaling = Scaling.sparse(rows.observations[rng.permutation(len(rows))[:_SCALED_ROWS]])
            hidden = self._config.hidden
            self.fitter.network = Network.initial(self._outputs, scaling, hidden, self._seed)
        return self.fitter.fit(self._outputs, rows.observations, self._examples(rows), rng)

    def _examples(self, rows: Measurements) -> Examples:
        """A side's bytes win against one byte for each trial, so its logit is their mean's log."""
        known = {name: index for index, name in enumerate(self._outputs.actions)}
        parts = []
        for side, bytes_ in (GAIN, rows.savings), (LOSS, -rows.savings):
            outputs = np.array([known.get(name + side, 0) for name in self.spec.actions])
            stakes = bytes_.clip(0, self._config.max_stake_bytes)
            for wins, weights in (True, stakes), (False, np.ones(len(rows))):
                flags = np.full(len(rows), wins)
                parts.append(Examples(np.arange(len(rows)), outputs[rows.actions], flags, weights))
        every = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        return Examples(*(column[every.weights > 0] for column in every))

    def state(self) -> dict[str, np.ndarray]:
        network = store.pack_network("rewriting", self.fitter.network)
        return self.rows.arrays("rewrites") | self.fitter.state("rewrites") | network

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.fitter.restore("rewrites", state, store.unpack_network("rewriting", state))
        self.rows = Measurements.from_arrays(self.spec, "rewrites", state)
