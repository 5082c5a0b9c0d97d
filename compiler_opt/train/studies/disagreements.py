"""Finds where a policy departs from the heuristic, and measures what that saved."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.compiler.protocol import read_log
from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy.inlining import DEFAULT_FEATURE
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.decisions.inlining.kind import Inlining, callee_symbol, flip_alone
from compiler_opt.search.decisions.inlining.plan import InliningPlan
from compiler_opt.search.probe import probing
from compiler_opt.search.unit import TranslationUnit


@dataclasses.dataclass(frozen=True, eq=False)
class DisagreementJob:
    """One compile under the policy, and up to `compiles` that put the heuristic's answers back."""

    runner: CompilationRunner
    module: Module
    policy: Policy
    compiles: int


@dataclasses.dataclass(frozen=True, eq=False)
class Disagreements:
    """A module's decisions, one a row.

    Attributes:
      names: The columns of `observations`: the policy's features and the extended ones.
      savings: The bytes that a departure saved; NaN where it is none, or was not measured.
      callees: The callee's symbol at each row that was measured, where it is known.
    """

    module: str
    names: tuple[str, ...]
    observations: np.ndarray
    actions: np.ndarray
    savings: np.ndarray
    callees: dict[int, str]


def measure_disagreements(job: DisagreementJob) -> Disagreements:
    with probing(
        Inlining(job.runner, job.policy, InlinerFlag.EXTENDED), TranslationUnit(job.module)
    ) as prober:
        before = prober.probe(job.policy.rules)
        log = read_log(before.log)
        actions = log.actions
        savings = np.full(len(actions), np.nan)
        callees: dict[int, str] = {}
        if not len(actions):
            return Disagreements(job.module.label, (), log.observations, actions, savings, {})
        departs = actions != log.observations[:, log.feature_names.index(DEFAULT_FEATURE)]
        # The heuristic inlines a static function's last call, which departures may have made it.
        is_last = log.observations[:, log.feature_names.index("last_call_to_static_bonus")] != 0
        flips = []
        for flip in InliningPlan(before).flips():
            # A callee's departures go back together. One by one, each would claim its removal.
            if flip.site is None and departs[list(flip.rows)].any():
                rows = tuple(row for row in flip.rows if departs[row] or is_last[row])
                flips.append(dataclasses.replace(flip, rows=rows))
        flips.sort(key=lambda flip: -len(flip.rows))
        for measured in flip_alone(prober, before, flips, job.compiles):
            rows = tuple(row for row in measured.flip.rows if departs[row])
            savings[list(rows)] = measured.growth / len(rows)
            callees |= dict.fromkeys(rows, callee_symbol(before, measured))
    return Disagreements(
        job.module.label, log.feature_names, log.observations, actions, savings, callees
    )
