"""Measures how wrong IR2Native is: about functions, and about what a decision does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler_opt.evaluation.results import demangled
from compiler_opt.evaluation.validation import Split
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.train.studies.estimator_data import KINDS, FunctionSample
from compiler_opt.train.studies.ir2native import Estimator

_KNOTS = 24
_PLOTTED_POINTS = 1500
_LISTED_CALLS = 10


def _counts(sample: FunctionSample) -> np.ndarray:
    return sample.counts[:, sample.names.index("instructions")]


def fit_instruction_count(samples: Sequence[FunctionSample]) -> list[list[float]]:
    """Returns the rival to beat: instruction counts, and the median bytes per instruction there.

    Bytes per instruction fall with length, so this is stronger than a straight line.
    """
    samples = [sample for sample in samples if len(sample.sizes)]
    counts = np.concatenate([_counts(sample) for sample in samples])
    ratios = np.concatenate([sample.sizes for sample in samples]) / counts
    edges = np.unique(np.quantile(counts, np.arange(_KNOTS) / _KNOTS, method="lower"))
    bins = [np.digitize(counts, edges) == index + 1 for index in range(len(edges))]
    return [[float(np.median(values[rows])) for rows in bins] for values in (counts, ratios)]


def measure(
    estimator: Estimator, samples: Sequence[FunctionSample], split: Split, toolchain: Toolchain
) -> dict[str, Any]:
    """`functions` and `decisions` are None where the samples hold none."""
    facts = estimator.metadata
    projects = sorted({sample.project for sample in samples})
    if not split.held_out:
        relation = "modules that it trained on"
    elif {module.project for module in split.training}.intersection(projects):
        relation = "held-out modules of the project that it trained on"
    else:
        relation = "modules of unseen projects"
    return {
        "trained_on": {k: facts[k] for k in ("projects", "modules", "functions", "cpu_seconds")},
        "tested_on": {"projects": projects, "modules": len(samples), "relation": relation},
        "functions": _function_errors(estimator, [s for s in samples if len(s.sizes)]),
        "decisions": _decision_errors(estimator, samples, toolchain),
    }


def _sample(*columns: np.ndarray) -> list[list[float]]:
    rows = np.random.default_rng(0).permutation(len(columns[0]))[:_PLOTTED_POINTS]
    return [np.round(column[rows].astype(float), 1).tolist() for column in columns]


def _function_errors(
    estimator: Estimator, samples: Sequence[FunctionSample]
) -> dict[str, Any] | None:
    if not samples:
        return None
    names = samples[0].names
    projects = np.concatenate([np.full(len(s.sizes), s.project) for s in samples])
    keys = np.concatenate([sample.keys for sample in samples])
    # A function that many of a project's modules have counts once.
    rows = sorted({pair: row for row, pair in enumerate(zip(projects, keys, strict=True))}.values())
    projects, shapes = projects[rows], np.concatenate([s.counts for s in samples])[rows]
    true = np.concatenate([sample.sizes for sample in samples])[rows]
    estimated = estimator.sizes(names, shapes)
    counts = shapes[:, names.index("instructions")]
    knots, ratios = estimator.metadata["instruction_count_fit"]
    by_count = counts * np.interp(np.log(counts), np.log(knots), ratios)

    def summary(chosen: np.ndarray) -> dict[str, Any]:
        ours, rival = (100 * np.abs(each / true - 1)[chosen] for each in (estimated, by_count))
        return {
            "count": len(ours),
            "median_error_percent": float(np.median(ours)),
            "p90_error_percent": float(np.quantile(ours, 0.9)),
            "instruction_count_median_error_percent": float(np.median(rival)),
        }

    # Unseen projects may share the standard library's templates with the training ones.
    own = shapes[:, names.index("is_std")] == 0
    return {
        **summary(np.ones(len(true), bool)),
        "outside_standard_library": summary(own) if own.any() else None,
        "projects": {str(name): summary(projects == name) for name in np.unique(projects)},
        "points": dict(zip(("true", "estimated"), _sample(true, estimated), strict=True)),
    }


def _decision_errors(
    estimator: Estimator, samples: Sequence[FunctionSample], toolchain: Toolchain
) -> dict[str, Any] | None:
    trials = [(sample, trial) for sample in samples for trial in sample.trials]
    if not trials:
        return None
    sizes = [estimator.sizes(sample.names, trial.counts) for sample, trial in trials]
    estimated = np.array([before - after + sum(removed) for before, after, *removed in sizes])
    true = np.array([trial.saving for _, trial in trials])
    heuristic = np.array([trial.heuristic_inlines for _, trial in trials])
    kinds = np.array([trial.kind for _, trial in trials])
    # The bytes lost at each call by inlining just where the estimate is a saving.
    lost = np.abs(true) * ((estimated > 0) != (true > 0))

    def summary(chosen: np.ndarray) -> dict[str, Any]:
        matter = chosen & (true != 0)

        def right(inlines: np.ndarray) -> float | None:
            return float(100 * np.mean((inlines == (true > 0))[matter])) if matter.any() else None

        return {
            "count": int(chosen.sum()),
            "count_with_effect": int(matter.sum()),
            "right_sign_percent": right(estimated > 0),
            "heuristic_right_sign_percent": right(heuristic),
            "median_error_bytes": float(np.median(np.abs(estimated - true)[chosen])),
            "median_effect_bytes": float(np.median(np.abs(true)[chosen])),
            "median_bias_bytes": float(np.median((estimated - true)[chosen])),
            "bytes_lost": int(lost[chosen].sum()),
            "heuristic_bytes_lost": int(np.abs(true)[chosen & (heuristic != (true > 0))].sum()),
        }

    worst = [
        {
            "module": trials[index][0].module,
            "name": trials[index][1].callee,
            "kind": KINDS[kinds[index]],
            "estimated": float(estimated[index]),
            "true": int(true[index]),
        }
        for index in np.argsort(-lost, kind="stable")[:_LISTED_CALLS]
        if lost[index]
    ]
    return {
        **summary(np.ones(len(true), bool)),
        "kinds": {KINDS[kind]: summary(kinds == kind) for kind in np.unique(kinds)},
        "worst": demangled(worst, toolchain),
        "points": dict(zip(("true", "estimated"), _sample(true, estimated), strict=True)),
    }
