"""Gathers what IR2Native learns from and is tested on: shapes beside true sizes."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.corpus.corpus import Module
from compiler_opt.decisions.inlining.flips import FlipPlanner
from compiler_opt.decisions.inlining.ir2native import Estimator
from compiler_opt.decisions.inlining.reversals import Reversal, function_name, reverse
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.decisions.inlining.snapshot import probing
from compiler_opt.plugin.wire import Log, Mode
from compiler_opt.policy.policy import Overrides, Policy

KINDS = (
    "The callee goes only if its other calls are inlined too",
    "The caller is itself inlined elsewhere",
    "The callee's last call",
    "A call with constants or stack slots as arguments",
    "Any other call",
)


@dataclasses.dataclass(frozen=True, eq=False)
class SurveyJob:
    """One compile under the heuristic, and more that reverse single decisions."""

    runner: CompilationRunner
    module: Module
    seed: int = 0
    trial_compiles: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """One call, compiled both ways.

    Attributes:
      shapes: The caller before and after inlining, and the callee if that was its last use.
      saving: The measured bytes that inlining saves.
      kind: An index into KINDS.
    """

    shapes: np.ndarray
    saving: int
    heuristic_inlines: bool
    kind: int
    callee: str


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """A module's functions, one a row.

    Attributes:
      names: The columns of every shape.
      shapes: Each function once inlining is over.
      raw_shapes: The same functions as the inliner left them, before they were simplified.
      sizes: Their true bytes: code, unwind entry and tables.
    """

    project: str
    module: str
    names: tuple[str, ...]
    keys: np.ndarray
    shapes: np.ndarray
    raw_shapes: np.ndarray
    sizes: np.ndarray
    trials: list[Trial]


def take_survey(job: SurveyJob) -> Survey:
    with probing(job.runner, job.module, None, extra=Mode.LOG_SHAPES | Mode.EXTENDED) as prober:
        before, log = prober.probe(Overrides())
        flips = FlipPlanner(before).flips() if job.trial_compiles else []
        flips = [flip for flip in flips if len(flip.rows) == 1]
        flips = [flips[index] for index in np.random.default_rng(job.seed).permutation(len(flips))]
        trials = [_trial(each, log) for each in reverse(prober, before, flips, job.trial_compiles)]
    shapes = log.shapes
    sizes = np.array([before.sizes[key] for key in shapes.last["key"].tolist()], np.int64)
    bodies = shapes.last[sizes > 0]
    raw = dict(shapes.first.tolist())
    callers = log.decisions["caller"][shapes.inlinings["decision"]]
    raw.update(zip(callers.tolist(), shapes.inlinings["after"].tolist(), strict=True))
    return Survey(
        job.module.project,
        job.module.label,
        shapes.names,
        bodies["key"],
        shapes.rows[bodies["shape"]],
        shapes.rows[np.array([raw.get(key, row) for key, row in bodies.tolist()], np.intp)],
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
    with probing(job.runner, job.module, job.policy, extra=Mode.LOG_SHAPES) as prober:
        snapshot, log = prober.probe(Overrides())
    return float(job.estimator.rewards(log)[0].sum()), snapshot.total


def _trial(reversal: Reversal, log: Log) -> Trial | None:
    """Returns None if the inliner could not carry the decision out."""
    flip = reversal.flip
    decision = log.decisions[flip.rows[0]]
    side = reversal.log if flip.inline else log
    inlinings = side.shapes.inlinings
    found = inlinings[side.decisions["site"][inlinings["decision"]] == decision["site"]]
    if not len(found):
        return None
    _, before, after, removed = found[0].tolist()
    features = dict(zip(log.feature_names, log.observations[flip.rows[0]].tolist(), strict=True))
    copies = log.decisions[log.decisions["callee"] == decision["caller"]]
    applies = (
        reversal.toggles_callee and removed < 0,
        copies["inlined"].any(),
        removed >= 0,
        any(features[f"{kind}_arguments"] for kind in ("number", "global", "alloca")),
        True,
    )
    return Trial(
        side.shapes.rows[[before, after, removed] if removed >= 0 else [before, after]],
        -reversal.growth if flip.inline else reversal.growth,
        not flip.inline,
        [bool(each) for each in applies].index(True),
        function_name(flip.callee, log, reversal.log),
    )
