"""Fits a network to measured savings, so that it departs from LLVM only where the gain is clear."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy.ensemble import joined
from compiler_opt.policy.network import Layer, Network
from compiler_opt.policy.scaling import Scaling
from compiler_opt.search.measurements import Measurements
from compiler_opt.train.cloning import Cloner


class FitSettings(Protocol):
    """gin_configs/inlining/counterfactual.gin says what each means."""

    @property
    def hidden(self) -> Sequence[int]: ...
    @property
    def ensemble(self) -> int: ...
    @property
    def steps_per_round(self) -> int: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def learning_rate(self) -> float: ...
    @property
    def weight_decay(self) -> float: ...
    @property
    def input_noise(self) -> float: ...


class Caution(Protocol):
    @property
    def caution_bytes(self) -> float: ...
    @property
    def loss_aversion(self) -> float: ...
    @property
    def max_stake_bytes(self) -> float: ...
    @property
    def project_balance(self) -> float: ...


class Examples(NamedTuple):
    """Each says of a row of observations whether an output wins against output 0.

    The fitted logit is the logarithm of the winning weight over the losing.
    """

    rows: np.ndarray
    outputs: np.ndarray
    wins: np.ndarray
    weights: np.ndarray


def choices(settings: Caution, rows: Measurements, usual: np.ndarray) -> Examples:
    """Each row weighs as much as the bytes at stake, so a logit's sign is the expected saving's.

    `usual` is 1 where LLVM takes the row's action, -1 where not, and 0 if unknown.
    """
    savings = rows.savings + settings.caution_bytes * usual
    weights = np.minimum(np.abs(savings), settings.max_stake_bytes) + 1e-6
    weights *= np.where(savings * usual > 0, settings.loss_aversion, 1)
    weights *= np.bincount(rows.projects, weights)[rows.projects] ** -settings.project_balance
    return Examples(np.arange(len(rows)), rows.actions, savings > 0, weights)


class Fitter:
    """Fits a network again and again, as examples gather.

    Fits differ by chance, most of all on close calls, and one close call about a much-used callee
    can move a whole program. So `network` is the mean of the last few fits.
    """

    def __init__(self, settings: FitSettings, start: Network | None, seed: int) -> None:
        self._settings = settings
        self._seed = seed
        # A start is usually a mean already, and joining copies of it would only make it wider.
        self._size = 1 if start else settings.ensemble
        self._members: list[tuple[Layer, ...]] = []
        self._cloner: Cloner | None = None
        self.network = start

    def fit(
        self, spec: Spec, observations: np.ndarray, examples: Examples, rng: np.random.Generator
    ) -> float:
        settings = self._settings
        if self.network is None:
            scaling = Scaling.fit("log", observations)
            self.network = Network.initial(spec, scaling, settings.hidden, self._seed)
        last = self._members[-1] if self._members else self.network.layers
        self._cloner = self._cloner or Cloner(last, settings.weight_decay, settings.input_noise)
        layers, loss = self._cloner.fit(
            last,
            self.network.scaling(observations),
            np.where(examples.wins, examples.outputs, 0),
            examples.weights,
            steps=settings.steps_per_round,
            batch_size=settings.batch_size,
            learning_rate=settings.learning_rate,
            rng=rng,
            rivals=examples.outputs,
            sources=examples.rows,
        )
        self._members = [*self._members, layers][-self._size :]
        self.network = dataclasses.replace(self.network, layers=joined(self._members))
        return loss

    def state(self, prefix: str) -> dict[str, np.ndarray]:
        state: dict[str, np.ndarray] = {}
        for depth, layers in enumerate(zip(*self._members, strict=True)):
            kernels, biases = map(np.stack, zip(*layers, strict=True))
            state |= {f"{prefix}.kernels{depth}": kernels, f"{prefix}.biases{depth}": biases}
        return state

    def restore(
        self, prefix: str, state: Mapping[str, np.ndarray], network: Network | None
    ) -> None:
        self.network = network
        layers = [
            zip(state[f"{prefix}.kernels{depth}"], state[f"{prefix}.biases{depth}"], strict=True)
            for depth in range(len(network.layers) if network else 0)
            if f"{prefix}.kernels{depth}" in state
        ]
        self._members = list(zip(*layers, strict=True))
