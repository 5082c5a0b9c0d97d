"""Learns each function's passes, schedule and register priorities from its features."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import OPTION
from compiler_opt.search.function_labels import FunctionLabelJob
from compiler_opt.search.function_network import action_of, function_spec
from compiler_opt.search.linked_project import LinkedProjects
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.unit import TrainingUnit
from compiler_opt.train.fitting import Fitter
from compiler_opt.train.warm_start import starting_network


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
        self,
        config: FunctionChoicesConfig,
        linked: LinkedProjects,
        start: Network | None,
        seed: int,
    ) -> None:
        self._config = config
        self._presets = linked.plain.presets
        self.spec = start.spec if start else function_spec(linked.function_features, linked.moves)
        known = {action_of(move): move for move in linked.moves}
        self._moves = {i: known[name] for i, name in enumerate(self.spec.actions) if name in known}
        start = starting_network(start, "FunctionChoices", config.hidden, may_be_joined=True)
        self.fitter = Fitter(config, start, seed)
        self.rows = Measurements.of(self.spec)

    def job(
        self, compiler: Compiler, unit: TrainingUnit, policy: Policy, seed: int
    ) -> FunctionLabelJob:
        common = {r.kind: r.choice for r in self._presets[unit.target] if r.kind != OPTION}
        request, compiles = compiler.request(policy), self._config.compiles
        return FunctionLabelJob(
            compiler, unit, request, self.spec, self._moves, common, compiles, seed
        )

    def remember(self, results: Sequence[Measurements]) -> None:
        self.rows = self.rows.plus(results).take(slice(-self._config.max_rows, None))

    def fit(self, earlier: Sequence[Measurements], rng: np.random.Generator) -> float | None:
        rows = self.rows.plus(earlier)
        if not len(rows):
            return None
        loss = self.fitter.fit(rows, -np.ones(len(rows)), rng)
        # An action that was never tried must never be taken.
        network = self.fitter.network
        assert network is not None
        if len(untried := np.setdiff1d(list(self._moves), rows.actions)):
            kernel, bias = (array.copy() for array in network.layers[-1])
            kernel[:, untried], bias[untried] = kernel[:, :1], bias[0] - 1
            layers = (*network.layers[:-1], (kernel, bias))
            self.fitter.network = dataclasses.replace(network, layers=layers)
        return loss

    def state(self) -> dict[str, np.ndarray]:
        network = store.pack_network("choosing", self.fitter.network)
        return self.rows.arrays("functions") | self.fitter.state("functions") | network

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self.rows = Measurements.from_arrays(self.spec, "functions", state)
        self.fitter.restore("functions", state, store.unpack_network("choosing", state))


def as_episode(label: str, rows: Measurements) -> Episode:
    """Each step could take one action or none, took it, and is paid the bytes that it saves."""
    masks = np.zeros((len(rows), len(rows.spec.actions)), bool)
    masks[:, 0] = masks[np.arange(len(rows)), rows.actions] = True
    cost = -float(rows.savings.sum())
    return Episode(
        label, rows.spec, rows.observations, rows.actions, cost, rewards=rows.savings, masks=masks
    )
