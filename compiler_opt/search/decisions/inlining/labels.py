"""Labels a unit's call sites, functions and rewrites, and keeps its episode for a trace."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from compiler_opt.compiler import protocol
from compiler_opt.core.episode import Episode
from compiler_opt.policy.rules import Rules
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.problems.rollout import Rollout, roll_out
from compiler_opt.search.decisions.inlining.kind import Inlining
from compiler_opt.search.engine import EngineJob, run_engine
from compiler_opt.search.labels import LabelJob, Labels, measure_flips
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.probe import probing
from compiler_opt.search.unit import TrainingUnit


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    label: str
    calls: Labels
    choices: Measurements | None
    rewrites: Measurements | None
    episodes: Sequence[Episode]


def label(job: tuple[LabelJob, EngineJob | None, EngineJob | None, bool]) -> Labelled:
    """The job's last part says whether to run an episode too."""
    calls, choices, rewrites, traced = job
    return Labelled(
        calls.module.label,
        measure_flips(calls),
        run_engine(choices).measurements if choices else None,
        run_engine(rewrites).measurements if rewrites else None,
        _episodes(calls) if traced else [],
    )


def _episodes(job: LabelJob) -> list[Episode]:
    kind, task = job.kind, job.module
    assert isinstance(kind, Inlining) and isinstance(kind.compiler, CompilationRunner)
    if not isinstance(task, TrainingUnit):
        return roll_out(Rollout(kind.compiler, task, kind.policy, None))
    with probing(kind, task.unit) as prober:
        snapshot = prober.probe(Rules())
    log = protocol.read_log(snapshot.log)
    return [kind.compiler.episode(task, log, snapshot.total, kind.policy, None)]
