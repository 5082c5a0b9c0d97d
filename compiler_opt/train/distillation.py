"""Distils any inlining policy into a network on LLVM's 38 features.

This is DAgger (Ross et al., 2011): after the first round the student steers the compiles, and the
teacher says what it would have done, so the student learns on the code that its own choices make.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import TrainingError
from compiler_opt.core.executor import Executor, skip_failed
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.problems.inlining.teacher_labels import (
    STUDENT_SPEC,
    TeacherJob,
    TeacherLabels,
    ask_teacher,
)
from compiler_opt.train.cloning import Cloner

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DistillationConfig:
    """Each round compiles up to `max_modules`, then takes up to `max_steps` of the optimiser."""

    hidden: Sequence[int] = (128, 64)
    rounds: int = 3
    max_modules: int = 300
    max_steps: int = 3000
    batch_size: int = 256
    learning_rate: float = 3e-3


def distil(
    teacher: AnyPolicy,
    runner: CompilationRunner,
    executor: Executor,
    modules: Sequence[Module],
    config: DistillationConfig,
    seed: int = 0,
    deadline: Deadline = NEVER,
) -> tuple[Policy, float]:
    """Returns the student, and how often it agrees with the teacher at the calls it learned on."""
    runner.check(teacher)
    rng = np.random.default_rng(seed)
    labelled: list[TeacherLabels] = []
    student = cloner = None
    for index in range(config.rounds):
        chosen = [modules[i] for i in sorted(rng.permutation(len(modules))[: config.max_modules])]
        jobs = [
            TeacherJob(runner, module, teacher, student and Policy(student)) for module in chosen
        ]
        for module, outcome in zip(chosen, executor.map(ask_teacher, jobs, deadline), strict=True):
            if (labels := skip_failed(module.label, outcome)) is not None:
                labelled.append(labels)
        if not sum(len(labels.margins) for labels in labelled):
            raise TrainingError(
                "The corpus gave no decision to distil. Use an optimised build that has calls."
            )
        observations = np.concatenate([labels.observations for labels in labelled])
        margins = np.concatenate([labels.margins for labels in labelled])
        if student is None or cloner is None:
            student = Network.initial(
                STUDENT_SPEC, Scaling.fit("log", observations), config.hidden, seed
            )
            cloner = Cloner(student.layers)
        student = _fit(student, cloner, observations, margins, config, rng)
        agreement = float(np.mean(student.decide(observations) == (margins > 0)))
        _LOG.info(
            "Distilling, round %d of %d: %s decisions, %.1f%% alike.",
            *(index + 1, config.rounds, f"{len(margins):,}", 100 * agreement),
        )
    assert student is not None
    return Policy(student), agreement


def _fit(
    student: Network,
    cloner: Cloner,
    observations: np.ndarray,
    margins: np.ndarray,
    config: DistillationConfig,
    rng: np.random.Generator,
) -> Network:
    # A call that the teacher is unsure of matters little. This is its p(best) - p(other).
    weights = np.tanh(np.abs(margins) / 2) + 1e-3
    layers, _ = cloner.fit(
        student.layers,
        student.scaling(observations),
        margins > 0,
        weights,
        steps=min(config.max_steps, 200 + len(margins) // 2),
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        rng=rng,
    )
    return dataclasses.replace(student, layers=layers)
