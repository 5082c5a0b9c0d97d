"""Measures, for many of a module's decisions at once, what the other answer would have cost."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.corpus.corpus import Module
from compiler_opt.decisions.inlining.attribution import Effect, attribute
from compiler_opt.decisions.inlining.flips import Flip, FlipPlanner, FlipSampling, pack
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.decisions.inlining.snapshot import Snapshot, margins, probing
from compiler_opt.flips.sharing import TERM, Term
from compiler_opt.plugin.wire import Log
from compiler_opt.policy.policy import Overrides, Policy
from compiler_opt.rollout import Rollout, roll_out

# A flip of many call sites is learned from this many of them.
_MAX_ROWS_PER_FLIP = 12


@dataclasses.dataclass(frozen=True, eq=False)
class LabelJob:
    runner: CompilationRunner
    module: Module
    policy: Policy | None
    sampling: FlipSampling
    seed: int
    with_episode: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """Call sites, and the bytes that inlining there saves.

    Attributes:
      observations: float32 [rows, features], in the order of the runner's spec.
      terms: rewards.linked.TERM records: each row's saving, function by function.
      emitted: The shared functions that the module has.
      called: The shared functions that it has or has inlined.
    """

    project: str
    observations: np.ndarray
    terms: np.ndarray
    emitted: np.ndarray
    called: np.ndarray
    num_flips: int
    num_spoiled: int
    num_compiles: int
    episodes: list[Episode]


def measure_flips(job: LabelJob) -> Labels:
    rng = np.random.default_rng(job.seed)
    rows = _Rows(job, rng)
    measured = spoiled = 0
    with probing(job.runner, job.module, job.policy) as prober:
        before, log = prober.probe(Overrides())
        planner = FlipPlanner(before)
        flips = planner.flips()
        ordered = job.sampling.order(flips, margins(job.policy, log) if job.policy else None, rng)
        batches = pack(ordered, job.sampling.compiles)
        # A compile's time goes with the bytes of code, plus about a kilobyte's worth to start.
        worthwhile = job.sampling.min_flips_per_kilobyte * (1 + before.total / 1000)
        batches[1:] = [batch for batch in batches[1:] if len(batch) >= worthwhile]
        for batch in batches:
            held, rules = before.decisions[planner.held(batch)], planner.rules(batch, Overrides())
            after, after_log = prober.probe(planner.overrides(held, rules))
            shared = before.shared | after.shared
            for flip, effect in zip(batch, attribute(before, after, batch), strict=True):
                if effect is None:
                    spoiled += 1
                    continue
                measured += 1
                rows.add(flip, effect, shared, (before, log), (after, after_log), planner)
    called = {flip.callee for flip in flips} | before.shared
    return Labels(
        job.module.project,
        rows.observations(),
        np.array(rows.terms, TERM),
        np.fromiter(before.shared, np.uint64),
        np.fromiter(called, np.uint64),
        measured,
        spoiled,
        1 + len(batches),
        roll_out(Rollout(job.runner, job.module, job.policy, None)) if job.with_episode else [],
    )


class _Rows:
    """Shares each flip's effect among its call sites."""

    def __init__(self, job: LabelJob, rng: np.random.Generator) -> None:
        self._features = job.runner.spec.features
        self._rng = rng
        self._columns: list[int] = []
        self._observations: list[np.ndarray] = []
        self.terms: list[tuple[int, int, float, int]] = []

    def observations(self) -> np.ndarray:
        if not self._observations:
            return np.zeros((0, len(self._features)), np.float32)
        return np.stack(self._observations)[:, self._columns].astype(np.float32)

    def add(
        self,
        flip: Flip,
        effect: Effect,
        shared: frozenset[int],
        before: tuple[Snapshot, Log],
        after: tuple[Snapshot, Log],
        planner: FlipPlanner,
    ) -> None:
        (snapshot, log), (flipped, flipped_log) = before, after
        self._columns = self._columns or [log.feature_names.index(n) for n in self._features]
        sign = -1 if flip.inline else 1
        savings = []
        for function, growth in effect.items():
            toggled = (function in snapshot.sizes) != (function in flipped.sizes)
            kind = Term.SHARED if function in shared else Term.OWN
            if toggled and function in shared:
                kind = Term.REMOVED if function in snapshot.sizes else Term.REVIVED
            savings.append((function, sign * growth, kind, toggled))
        sides = [(log, list(flip.rows))]
        if flip.site is None and len(flip.rows) > 1 and effect:
            # The features tell of earlier answers, so the other side's rows are other states.
            about = np.flatnonzero(flipped.decisions["callee"] == flip.callee)
            callers = flipped.decisions["caller"][about]
            known = snapshot.decisions["caller"][list(flip.rows)]
            if same := about[np.isin(callers, known)].tolist():
                sides.append((flipped_log, same))
        for side, rows in sides:
            self._add_side(side, rows, savings, 1 / len(sides), planner)

    def _add_side(
        self,
        log: Log,
        rows: list[int],
        savings: list[tuple[int, int, Term, bool]],
        share: float,
        planner: FlipPlanner,
    ) -> None:
        if len(rows) > _MAX_ROWS_PER_FLIP:
            rows = self._rng.choice(rows, _MAX_ROWS_PER_FLIP, replace=False).tolist()
        first = len(self._observations)
        self._observations.extend(log.observations[rows])
        homes = [planner.homes(caller) for caller in log.decisions["caller"][rows].tolist()]
        everyone = range(len(rows))
        for function, saving, kind, toggled in savings:
            bit = 0 if toggled else planner.bit(function)
            inside = [index for index in everyone if homes[index] & bit] or everyone
            each = share * saving / len(inside)
            self.terms.extend((first + index, function, each, kind) for index in inside)
