"""Labels a module's call sites, and keeps its episode if traces are wanted."""

from __future__ import annotations

from compiler_opt.core.episode import Episode
from compiler_opt.decisions.inlining.kind import Inlining
from compiler_opt.flips.labels import LabelJob, Labels, measure_flips
from compiler_opt.rollout import Rollout, roll_out

Labelled = tuple[Labels, list[Episode]]


def label_calls(job: tuple[LabelJob, bool]) -> Labelled:
    """The job's second part says whether to run an episode too."""
    work, traced = job
    assert isinstance(work.kind, Inlining)
    rollout = Rollout(work.kind.runner, work.module, work.kind.policy, None)
    return measure_flips(work), roll_out(rollout) if traced else []
