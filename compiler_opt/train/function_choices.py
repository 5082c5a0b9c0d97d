"""Learns the network for functions from the engine's log."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.compiler.request import SearchTask
from compiler_opt.core.episode import Episode
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.search.engine import EngineJob
from compiler_opt.search.function_network import GAIN, INLINING, LOSS, cost_units, measured_spec
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.unit import TrainingUnit
from compiler_opt.train.fitting import Examples, Fitter, choices
from compiler_opt.train.warm_start import starting_network

# Calls are few among the rows, and one output serves them all.
_CALL_WEIGHT = 3


@dataclasses.dataclass(frozen=True)
class FunctionChoicesConfig:
    """See gin_configs/inlining/counterfactual.gin for what each field means."""

    compiles: int = 14
    hidden: Sequence[int] = (48, 32)
    ensemble: int = 3
    caution_bytes: float = 0.25
    loss_aversion: float = 3.0
    max_stake_bytes: float = 60.0
    project_balance: float = 0.5
    max_rows: int = 1_000_000
    steps_per_round: int = 1500
    batch_size: int = 256
    learning_rate: float = 2e-3
    weight_decay: float = 2.0
    input_noise: float = 0.25


class FunctionChoices:
    """The part of the counterfactual learner that makes `Policy.functions`."""

    def __init__(
        self, config: FunctionChoicesConfig, outputs: Spec, start: Network | None, seed: int
    ) -> None:
        self._config = config
        self._outputs = start.spec if start else outputs
        self.spec = measured_spec(self._outputs)
        start = starting_network(start, "FunctionChoices", config.hidden, may_be_joined=True)
        self.fitter = Fitter(config, start, seed)
        self.rows = Measurements.of(self.spec)

    def job(self, compiler: Compiler, unit: TrainingUnit, policy: Policy, seed: int) -> EngineJob:
        kinds = sorted({action.partition(" ")[0] for action in self.spec.actions})
        # One more goes on the functions as they stand.
        request, effort = compiler.request(policy), self._config.compiles + 1
        task = SearchTask(unit.searchable(), kinds, seed, is_labelling=True)
        return EngineJob(compiler, unit.unit, request, effort, task)

    def remember(self, results: Sequence[Measurements]) -> None:
        fitted = (each.fitted_to(self.spec, "the plugin") for each in results)
        self.rows = self.rows.plus(fitted).take(slice(-self._config.max_rows, None))

    def fit(self, earlier: Sequence[Measurements], rng: np.random.Generator) -> float | None:
        rows = self.rows.plus(earlier)
        if not len(rows):
            return None
        examples = self._examples(rows)
        loss = self.fitter.fit(self._outputs, rows.observations, examples, rng)
        # An action that was never tried must never be taken.
        network = self.fitter.network
        assert network is not None
        if len(untried := np.setdiff1d(range(1, len(self._outputs.actions)), examples.outputs)):
            kernel, bias = (array.copy() for array in network.layers[-1])
            kernel[:, untried], bias[untried] = kernel[:, :1], bias[0] - 1
            layers = (*network.layers[:-1], (kernel, bias))
            self.fitter.network = dataclasses.replace(network, layers=layers)
        return loss

    def _examples(self, rows: Measurements) -> Examples:
        """A forecast's bytes win against the cost of every trial, so its logit is their ratio."""

        def outputs(side: str) -> np.ndarray:
            known = {name: index for index, name in enumerate(self._outputs.actions)}
            return np.array([known.get(name + side, 0) for name in self.spec.actions])[rows.actions]

        plain = choices(self._config, rows, -np.ones(len(rows)))
        costs = cost_units(self.spec, rows.observations)
        is_call = np.array([name == INLINING for name in self.spec.actions])[rows.actions]
        scale = np.where(is_call, _CALL_WEIGHT, 1) * plain.weights.sum() / costs.sum()
        parts = [plain._replace(outputs=outputs(""))]
        for side, bytes_ in (GAIN, rows.savings), (LOSS, -rows.savings):
            stakes = bytes_.clip(0, self._config.max_stake_bytes * np.maximum(costs, 1))
            for wins, weights in (True, stakes), (False, costs):
                flags = np.full(len(rows), wins)
                parts.append(Examples(plain.rows, outputs(side), flags, scale * weights))
        every = Examples(*map(np.concatenate, zip(*parts, strict=True)))
        return Examples(*(column[(every.outputs > 0) & (every.weights > 0)] for column in every))

    def state(self) -> dict[str, np.ndarray]:
        network = store.pack_network("choosing", self.fitter.network)
        return self.rows.arrays("functions") | self.fitter.state("functions") | network

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.fitter.restore("functions", state, store.unpack_network("choosing", state))
        if self.fitter.network:
            self._outputs = self.fitter.network.spec
            self.spec = measured_spec(self._outputs)
        self.rows = Measurements.from_arrays(self.spec, "functions", state)


def as_episode(label: str, rows: Measurements) -> Episode:
    """Each step could take one action or none, took it, and is paid the bytes that it saves."""
    masks = np.zeros((len(rows), len(rows.spec.actions)), bool)
    masks[:, 0] = masks[np.arange(len(rows)), rows.actions] = True
    cost = -float(rows.savings.sum())
    return Episode(
        label, rows.spec, rows.observations, rows.actions, cost, rewards=rows.savings, masks=masks
    )
