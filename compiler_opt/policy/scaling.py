"""Turns raw features into a network's inputs."""

from __future__ import annotations

import dataclasses
from typing import Literal

import numpy as np

ScalingKind = Literal["linear", "log", "quantile"]

# Rows that are scaled at once, so that a learner's whole store is not copied at each step.
_BLOCK_ROWS = 1 << 13


def signed_log(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32)
    return np.copysign(np.log1p(np.abs(values)), values)


def _split_off_rare_values(boundaries: np.ndarray, values: np.ndarray) -> None:
    """Ends the bucket of each common value at the next of the sorted `values`.

    A flag that is set in fewer rows than a bucket holds would else look the same either way.
    """
    common, firsts, counts = np.unique(boundaries, return_index=True, return_counts=True)
    for value, last, count in zip(common, firsts + counts - 1, counts, strict=True):
        above = np.searchsorted(values, value, "right")
        if count > 1 and above < len(values) and values[above] not in common:
            boundaries[last] = values[above]


@dataclasses.dataclass(frozen=True, eq=False)
class Scaling:
    """A fixed transform, with one float32 row of `table` per feature.

    linear: The row is (shift, scale), and the input is (x - shift) * scale.
    log: The same, applied to sign(x) * log(1 + |x|).
    quantile: The row holds sorted boundaries. With q the share of them at or below x, the
      inputs are every feature's q, then every sqrt(q), then every q squared.
    """

    kind: ScalingKind
    table: np.ndarray

    @classmethod
    def identity(cls, num_features: int, kind: ScalingKind = "linear") -> Scaling:
        return cls(kind, np.tile(np.array([0, 1], np.float32), (num_features, 1)))

    @classmethod
    def fit(cls, kind: ScalingKind, observations: np.ndarray, num_buckets: int = 1000) -> Scaling:
        """Fits the transform to [rows, features] of raw observations."""
        if kind == "quantile":
            levels = np.arange(1, num_buckets) / num_buckets
            boundaries = np.quantile(observations, levels, axis=0, method="lower")
            table = np.ascontiguousarray(boundaries.T, np.float32)
            for row, column in zip(table, observations.T, strict=True):
                _split_off_rare_values(row, np.unique(column.astype(np.float32)))
            return cls(kind, table)
        values = signed_log(observations) if kind == "log" else observations
        # The floor keeps a feature that barely varied here from dominating elsewhere.
        spread = np.maximum(values.std(axis=0, dtype=np.float64), 0.25)
        shift = values.mean(axis=0, dtype=np.float64)
        return cls(kind, np.stack([shift, 1 / spread], axis=1).astype(np.float32))

    @classmethod
    def sparse(cls, observations: np.ndarray) -> Scaling:
        """Fits a logarithmic transform that leaves 0 as it is."""
        largest = np.quantile(signed_log(observations), 0.99, axis=0)
        scales = 2 / np.maximum(largest, np.log(2))
        return cls("log", np.stack([0 * scales, scales], axis=1).astype(np.float32))

    @property
    def width(self) -> int:
        """The number of network inputs."""
        return len(self.table) * (3 if self.kind == "quantile" else 1)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """Maps [rows, features] to float32 [rows, width]."""
        if len(observations) <= _BLOCK_ROWS:
            return self._scale(observations)
        inputs = np.empty((len(observations), self.width), np.float32)
        for start in range(0, len(inputs), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            inputs[block] = self._scale(observations[block])
        return inputs

    def _scale(self, observations: np.ndarray) -> np.ndarray:
        values = observations.astype(np.float32)
        if self.kind == "quantile":
            ranks = [
                np.searchsorted(row, values[:, i], "right") for i, row in enumerate(self.table)
            ]
            share = np.stack(ranks, axis=1).astype(np.float32) / np.float32(self.table.shape[1])
            return np.concatenate([share, np.sqrt(share), share * share], axis=1)
        if self.kind == "log":
            values = signed_log(values)
        return (values - self.table[:, 0]) * self.table[:, 1]
