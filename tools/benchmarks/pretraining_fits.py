"""Fits the networks for functions and for rewrites anew, to what finished runs measured."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy.network import Network
from compiler_opt.search.function_network import measured_spec
from compiler_opt.search.measurements import Measurements, read_measurements
from compiler_opt.train.function_choices import FunctionChoices, FunctionChoicesConfig
from compiler_opt.train.rewrite_choices import RewriteChoices, RewriteChoicesConfig

REWRITES = RewriteChoicesConfig(steps_per_round=30_000)
FUNCTIONS = FunctionChoicesConfig(
    hidden=(64, 48), steps_per_round=6000, batch_size=512, weight_decay=1.0, input_noise=0.2
)


def measured(runs: Sequence[Path], outputs: Spec) -> list[Measurements]:
    """The runs must be on the same links, which each then numbers alike."""
    spec = measured_spec(outputs)
    return [read_measurements(run)[0][spec.problem].fitted_to(spec, str(run)) for run in runs]


def fit_rewrites(outputs: Spec, rows: Sequence[Measurements], steps: int | None = None) -> Network:
    config = dataclasses.replace(REWRITES, steps_per_round=steps or REWRITES.steps_per_round)
    learner = RewriteChoices(config, outputs, None, seed=0)
    learner.fit(rows, np.random.default_rng(0))
    assert learner.fitter.network
    return learner.fitter.network


def fit_functions(outputs: Spec, rows: Sequence[Measurements]) -> Network:
    learner, rng = FunctionChoices(FUNCTIONS, outputs, None, seed=0), np.random.default_rng(0)
    for _ in range(FUNCTIONS.ensemble):
        learner.fit(rows, rng)
    assert learner.fitter.network
    return learner.fitter.network
