"""Asks one policy what it would do at the calls that another one meets."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.compiler.protocol import Log
from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy.built_in import LLVM_FEATURES
from compiler_opt.policy.inlining import DEFAULT_FEATURE, inlining_spec
from compiler_opt.policy.ir2vec import scalars
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner

STUDENT_SPEC = inlining_spec(LLVM_FEATURES)
# The margin of an answer that is a rule, and no estimate.
_CERTAIN = 30.0


@dataclasses.dataclass(frozen=True, eq=False)
class TeacherJob:
    """One compile, steered by `student` or, with none, by `teacher`."""

    runner: CompilationRunner
    module: Module
    teacher: AnyPolicy
    student: Policy | None


@dataclasses.dataclass(frozen=True, eq=False)
class TeacherLabels:
    """LLVM's features at each call, and the teacher's logit for inlining less that for keeping."""

    observations: np.ndarray
    margins: np.ndarray


def ask_teacher(job: TeacherJob) -> TeacherLabels:
    if not job.runner.uses_plugin(job.teacher):
        episode = job.runner.compile(job.module, job.student or job.teacher).episode
        names, rows = episode.spec.features, episode.observations
        margins = _margins(job.teacher, names, rows)
    else:
        # LLVM's own advisor, so these are the calls that a built-in model is asked about.
        mode = InlinerFlag.STANDARD | InlinerFlag.EXTENDED
        log = job.runner.logged(job.module, job.student or job.teacher, mode)[1]
        names, rows = log.feature_names, log.observations
        margins = _with_rules(job.teacher, log, _margins(job.teacher, names, rows))
    if not len(rows):
        return TeacherLabels(np.zeros((0, len(LLVM_FEATURES)), np.int64), margins)
    return TeacherLabels(rows[:, _columns(STUDENT_SPEC.features, names)], margins)


def _columns(wanted: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    return inlining_spec(wanted).columns_in(names, "this compiler", "Use clang 22.")


def _margins(teacher: AnyPolicy, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return np.zeros(0, np.float32)
    logits = teacher.logits(rows[:, _columns(teacher.spec.features, names)])
    return logits[:, 1] - logits[:, 0]


def _with_rules(teacher: AnyPolicy, log: Log, margins: np.ndarray) -> np.ndarray:
    """Applies what takes precedence over the teacher's network in the plugin."""
    if not len(margins):
        return margins
    sites, callees = teacher.rules.sites, teacher.rules.callees
    asked = ("heuristic_cost", "heuristic_threshold", DEFAULT_FEATURE)
    facts = log.observations[:, _columns(asked, log.feature_names)].tolist()
    is_extended = not set(scalars(teacher.spec.features)) <= {*LLVM_FEATURES, DEFAULT_FEATURE}
    for row, (site, callee) in enumerate(log.decisions[["site", "callee"]].tolist()):
        cost, threshold, default = facts[row]
        # An extended policy is never asked where the heuristic has no choice, and so no cost.
        forced = is_extended and cost == threshold == 0
        rule = default if forced else sites.get(site, callees.get(callee))
        if rule is not None:
            margins[row] = _CERTAIN if rule else -_CERTAIN
    return margins
