"""Gathers what IR2Native learns from and is tested on: counts beside true sizes."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.compiler.protocol import Log, read_log
from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.attribution import Measured
from compiler_opt.search.decisions.inlining.kind import Inlining, callee_symbol, flip_alone
from compiler_opt.search.decisions.inlining.plan import InliningPlan
from compiler_opt.search.probe import probing
from compiler_opt.search.snapshot import Snapshot
from compiler_opt.search.unit import TranslationUnit
from compiler_opt.train.studies.ir2native import Estimator

KINDS = (
    "The callee goes only if its other calls are inlined too",
    "The caller is itself inlined elsewhere",
    "The callee's last call",
    "A call with constants or stack slots as arguments",
    "Any other call",
)


@dataclasses.dataclass(frozen=True, eq=False)
class SampleJob:
    """One compile under the heuristic, and more that reverse single decisions."""

    runner: CompilationRunner
    module: Module
    seed: int = 0
    trial_compiles: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One call, compiled both ways.

    Attributes:
      counts: The caller before and after inlining, and the callee if that was its last use.
      saving: The measured bytes that inlining saves.
      kind: An index into KINDS.
    """

    counts: np.ndarray
    saving: int
    heuristic_inlines: bool
    kind: int
    callee: str


@dataclasses.dataclass(frozen=True, eq=False)
class FunctionSample:
    """A module's functions, one a row.

    Attributes:
      names: The columns of every row of counts.
      counts: Each function once inlining is over.
      raw_counts: The same functions as the inliner left them, before they were simplified.
      sizes: Their true bytes: code, unwind entry and tables.
    """

    project: str
    module: str
    names: tuple[str, ...]
    keys: np.ndarray
    counts: np.ndarray
    raw_counts: np.ndarray
    sizes: np.ndarray
    trials: list[Trial]


def sample_functions(job: SampleJob) -> FunctionSample:
    kind = Inlining(job.runner, None, InlinerFlag.LOG_ESTIMATOR_FEATURES | InlinerFlag.EXTENDED)
    with probing(kind, TranslationUnit(job.module)) as prober:
        before = prober.probe(Rules())
        log = read_log(before.log)
        flips = InliningPlan(before).flips() if job.trial_compiles else []
        flips = [flip for flip in flips if len(flip.rows) == 1]
        flips = [flips[index] for index in np.random.default_rng(job.seed).permutation(len(flips))]
        trials = [
            _trial(before, log, m) for m in flip_alone(prober, before, flips, job.trial_compiles)
        ]
    counts = log.estimator
    sizes = np.array([before.sizes[key] for key in counts.last["key"].tolist()], np.int64)
    bodies = counts.last[sizes > 0]
    raw = dict(counts.first.tolist())
    callers = log.decisions["caller"][counts.inlinings["decision"]]
    raw.update(zip(callers.tolist(), counts.inlinings["after"].tolist(), strict=True))
    return FunctionSample(
        job.module.project,
        job.module.label,
        counts.names,
        bodies["key"],
        counts.rows[bodies["row"]],
        counts.rows[np.array([raw.get(key, row) for key, row in bodies.tolist()], np.intp)],
        sizes[sizes > 0],
        list(filter(None, trials)),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class AuditJob:
    runner: CompilationRunner
    module: Module
    policy: Policy | None
    estimator: Estimator


def audit(job: AuditJob) -> tuple[float, int]:
    """Returns an episode's total estimated reward, and its functions' true bytes."""
    with probing(
        Inlining(job.runner, job.policy, InlinerFlag.LOG_ESTIMATOR_FEATURES),
        TranslationUnit(job.module),
    ) as prober:
        snapshot = prober.probe(Rules())
    return float(job.estimator.rewards(read_log(snapshot.log))[0].sum()), snapshot.total


def _trial(start: Snapshot, log: Log, measured: Measured) -> Trial | None:
    """Returns None if the inliner could not carry the decision out."""
    flip = measured.flip
    decision = log.decisions[flip.rows[0]]
    side = read_log(measured.after.log) if flip.action else log
    inlinings = side.estimator.inlinings
    found = inlinings[side.decisions["site"][inlinings["decision"]] == decision["site"]]
    if not len(found):
        return None
    _, before, after, removed = found[0].tolist()
    features = dict(zip(log.feature_names, log.observations[flip.rows[0]].tolist(), strict=True))
    copies = log.decisions[log.decisions["callee"] == decision["caller"]]
    applies = (
        (flip.subject in start.sizes) != (flip.subject in measured.after.sizes) and removed < 0,
        copies["inlined"].any(),
        removed >= 0,
        any(features[f"{kind}_arguments"] for kind in ("number", "global", "alloca")),
        True,
    )
    return Trial(
        side.estimator.rows[[before, after, removed] if removed >= 0 else [before, after]],
        -measured.growth if flip.action else measured.growth,
        not flip.action,
        [bool(each) for each in applies].index(True),
        callee_symbol(start, measured),
    )
