"""Fits IR2Native to functions' true sizes."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from compiler_opt.core.errors import TrainingError
from compiler_opt.policy.network import Layer, Network
from compiler_opt.policy.scaling import Scaling
from compiler_opt.train import networks
from compiler_opt.train.studies.estimator_data import FunctionSample
from compiler_opt.train.studies.ir2native import estimator_spec

# These say where a function comes from, which does not change its size.
_UNUSED_FEATURES = ("is_std", "is_hinted", "is_external_copy")
# A function's fixed cost, in instructions, and about what an instruction takes, in bytes.
_OVERHEAD, _TYPICAL_BYTES = 8, 4
# Rare counts, and those of pairs of instructions, let a network learn its examples by heart.
_SMALLEST_SPREAD, _PAIR_WEIGHT = 0.2, 0.3
_NOISE_ROWS = 2048


@dataclasses.dataclass(frozen=True)
class Ir2NativeConfig:
    """See gin_configs/inlining/ir2native.gin for what each field means."""

    hidden: Sequence[int] = (100,)
    max_modules: int = 1000
    raw_share: float = 0.5
    steps: int = 2000
    batch_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.7
    input_noise: float = 0.15
    tested_modules: int = 200
    trial_compiles: int = 2


def fit_network(samples: Sequence[FunctionSample], config: Ir2NativeConfig, seed: int) -> Network:
    """Returns a ReLU network from raw counts to bytes, fitted for relative error.

    It is piecewise linear in the counts, as size is, so the difference between two estimates of a
    large caller is no noisier than that of a small one.
    """
    samples = [sample for sample in samples if len(sample.sizes)]
    if not samples:
        raise TrainingError(
            "No function was measured, so there is nothing to fit the estimator to. Use an "
            "optimised build that has code, or raise --time_budget."
        )
    names, rng = samples[0].names, np.random.default_rng(seed)
    counts = np.concatenate([s.counts for s in samples] + [s.raw_counts for s in samples])
    sizes = np.tile(np.concatenate([sample.sizes for sample in samples]), 2)
    columns = [
        index
        for index in np.flatnonzero(counts.any(axis=0)).tolist()
        if names[index] not in _UNUSED_FEATURES
    ]
    # Dividing a row, a bias's input and the label by the same number leaves a ReLU network's fit
    # as it is, and brings functions of every length to one scale.
    lengths = counts[:, [names.index("instructions")]] + np.float32(_OVERHEAD)
    inputs = (np.column_stack([counts[:, columns], np.ones(len(counts))]) / lengths).astype("f4")
    scales = 1 / np.maximum(np.sqrt(np.mean(inputs**2, axis=0)), _SMALLEST_SPREAD)
    scales[:-1][["_then_" in names[index] for index in columns]] *= _PAIR_WEIGHT
    labels = (sizes / lengths[:, 0] / _TYPICAL_BYTES).astype(np.float32)

    chances = _chances(samples, config.raw_share)
    batches = rng.choice(len(inputs), (config.steps, config.batch_size), p=chances)
    kernels = _fit(inputs * scales, labels, batches, config, rng)
    layers: list[Layer] = [(kernels[0][:-1], kernels[0][-1] * scales[-1])]
    layers += [(kernel, np.zeros(kernel.shape[1], np.float32)) for kernel in kernels[1:]]
    layers[-1] = (layers[-1][0] * _TYPICAL_BYTES, layers[-1][1] * _TYPICAL_BYTES)
    table = np.column_stack([np.zeros(len(columns)), scales[:-1]]).astype(np.float32)
    spec = estimator_spec([names[index] for index in columns])
    return Network(spec, Scaling("linear", table), tuple(layers))


def _chances(samples: Sequence[FunctionSample], raw_share: float) -> np.ndarray:
    """Draws a project by the square root of its functions, and a shared function once in all."""
    projects = np.concatenate([np.full(len(s.sizes), s.project) for s in samples])
    chances = np.zeros(len(projects))
    keys = np.concatenate([sample.keys for sample in samples])
    for project in np.unique(projects):
        rows = projects == project
        _, function, copies = np.unique(keys[rows], return_inverse=True, return_counts=True)
        chances[rows] = 1 / copies[function] / np.sqrt(len(copies))
    chances /= chances.sum()
    return np.concatenate([(1 - raw_share) * chances, raw_share * chances])


def _fit(
    inputs: np.ndarray,
    labels: np.ndarray,
    batches: np.ndarray,
    config: Ir2NativeConfig,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    widths = [inputs.shape[1], *config.hidden, 1]
    kernels = [
        tf.Variable(rng.normal(0, 0.5 / np.sqrt(rows), (rows, columns)).astype(np.float32))
        for rows, columns in itertools.pairwise(widths)
    ]
    rate = tf.keras.optimizers.schedules.PolynomialDecay(config.learning_rate, config.steps, 0.0)
    optimizer = tf.keras.optimizers.AdamW(rate, config.weight_decay, jit_compile=False)
    optimizer.build(kernels)
    noise = tf.constant(rng.normal(1, config.input_noise, (_NOISE_ROWS, widths[0])), tf.float32)

    @tf.function(autograph=False)
    def run(inputs: Any, labels: Any, batches: Any) -> Any:
        def train(step: Any) -> Any:
            rows = batches[step]
            factors = tf.gather(noise, (rows + 7919 * tf.cast(step, tf.int64)) % _NOISE_ROWS)
            with tf.GradientTape() as tape:
                values = tf.gather(inputs, rows) * factors
                for kernel in kernels[:-1]:
                    values = tf.nn.relu(values @ kernel)
                ratios = (values @ kernels[-1])[:, 0] / tf.gather(labels, rows)
                loss = tf.reduce_mean(tf.abs(ratios - 1))
            optimizer.apply_gradients(zip(tape.gradient(loss, kernels), kernels, strict=True))
            return loss

        return networks.mean_over_steps(train, tf.shape(batches)[0])

    if not np.isfinite(run(inputs, labels, batches)):
        raise TrainingError("The estimator's loss became NaN. Lower Ir2Native.learning_rate.")
    return [kernel.numpy() for kernel in kernels]
