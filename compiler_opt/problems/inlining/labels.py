"""Measures, for many of a module's decisions at once, what the other answer would have cost."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm.plugin_wire import Log
from compiler_opt.policy.policy import Overrides, Policy
from compiler_opt.problems.inlining.attribution import Effect, attribute
from compiler_opt.problems.inlining.flips import Flip, Footprints, apply_flips, find_flips, pack
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.problems.inlining.snapshot import Snapshot, probing
from compiler_opt.rewards.linked import TERM, Term
from compiler_opt.rollout import Rollout, roll_out

# A flip of many call sites is learned from this many of them.
_MAX_ROWS_PER_FLIP = 12


@dataclasses.dataclass(frozen=True)
class FlipSampling:
    """Where a module's compiles are spent.

    Attributes:
      compiles: The most compiles with flips, after the one without.
      min_flips: A compile after the first is skipped if it would measure fewer flips.
      doubt: Logits over which the chance of trying a decision falls by a factor of e.
      curiosity: The chance of trying a decision that the policy is sure of, against a toss-up.
      thrift: How strongly flips that touch few functions are preferred, as an exponent.
      whole_callee: How much likelier a flip of a whole callee is than one of a single call.
    """

    compiles: int = 6
    min_flips: int = 4
    doubt: float = 1.5
    curiosity: float = 0.03
    thrift: float = 0.5
    whole_callee: float = 4.0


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
        footprints = Footprints(before)
        flips = find_flips(before, footprints)
        batches = pack(_by_promise(flips, log, job, rng), job.sampling.compiles)
        batches[1:] = [batch for batch in batches[1:] if len(batch) >= job.sampling.min_flips]
        for batch in batches:
            after, after_log = prober.probe(apply_flips(Overrides(), before, batch))
            shared = before.shared | after.shared
            for flip, effect in zip(batch, attribute(before, after, batch), strict=True):
                if effect is None:
                    spoiled += 1
                    continue
                measured += 1
                if effect:
                    rows.add(flip, effect, shared, (before, log), (after, after_log), footprints)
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


def _by_promise(flips: list[Flip], log: Log, job: LabelJob, rng: np.random.Generator) -> list[Flip]:
    """Shuffles flips so that those that are cheap, or that the policy doubts, tend to be first."""
    sampling = job.sampling
    weights = np.array(
        [
            (sampling.whole_callee if flip.site is None else 1.0)
            / flip.writes.bit_count() ** sampling.thrift
            for flip in flips
        ]
    )
    if job.policy is not None and flips:
        columns = [log.feature_names.index(name) for name in job.policy.spec.features]
        logits = job.policy.logits(log.observations[[flip.rows[0] for flip in flips]][:, columns])
        certainty = np.abs(logits[:, 1] - logits[:, 0])
        weights *= sampling.curiosity + np.exp(-certainty / sampling.doubt)
    return [flips[i] for i in np.argsort(rng.exponential(size=len(flips)) / weights)]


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
        footprints: Footprints,
    ) -> None:
        (snapshot, log), (flipped, flipped_log) = before, after
        self._columns = self._columns or [log.feature_names.index(n) for n in self._features]
        sign = -1 if flip.inline else 1
        savings = []
        for function, growth in effect.items():
            kind = Term.SHARED if function in snapshot.sizes else Term.REVIVED
            toggled = (function in snapshot.sizes) != (function in flipped.sizes)
            kind = kind if function in shared else Term.OWN
            savings.append((function, sign * growth, kind, toggled))
        sides = [(log, list(flip.rows))]
        if flip.site is None and len(flip.rows) > 1:
            # The features tell of earlier answers, so the other side's rows are other states.
            about = np.flatnonzero(flipped.decisions["callee"] == flip.callee)
            callers = flipped.decisions["caller"][about]
            known = snapshot.decisions["caller"][list(flip.rows)]
            if same := about[np.isin(callers, known)].tolist():
                sides.append((flipped_log, same))
        for side, rows in sides:
            self._add_side(side, rows, savings, 1 / len(sides), footprints)

    def _add_side(
        self,
        log: Log,
        rows: list[int],
        savings: list[tuple[int, int, Term, bool]],
        share: float,
        footprints: Footprints,
    ) -> None:
        if len(rows) > _MAX_ROWS_PER_FLIP:
            rows = self._rng.choice(rows, _MAX_ROWS_PER_FLIP, replace=False).tolist()
        first = len(self._observations)
        self._observations.extend(log.observations[rows])
        homes = [footprints.homes(caller) for caller in log.decisions["caller"][rows].tolist()]
        everyone = range(len(rows))
        for function, saving, kind, toggled in savings:
            bit = 0 if toggled else footprints.bit(function)
            inside = [index for index in everyone if homes[index] & bit] or everyone
            each = share * saving / len(inside)
            self.terms.extend((first + index, function, each, kind) for index in inside)
