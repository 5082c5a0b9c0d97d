"""Searches decisions that reach across functions, by many independent flips a compile.

Each round measures flips over the whole program, so that a shared function is flipped in every
module together. It proposes the winners if a compile with all of them bears them out.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.compiler.wire import Message
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.executor import Executor, skip_failed
from compiler_opt.policy.rules import Rules, name_key
from compiler_opt.search.attribution import Measured, attribute
from compiler_opt.search.flip import Flip, pack
from compiler_opt.search.kind import DecisionKind, Plan
from compiler_opt.search.labels import FlipLabels
from compiler_opt.search.link_model import LinkModel
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.probe import Known, probing
from compiler_opt.search.program import LinkResult
from compiler_opt.search.search import Change, Proposal, RoundBudget
from compiler_opt.search.snapshot import Snapshot
from compiler_opt.search.unit import Unit

_LOG = logging.getLogger(__name__)
# A flip that keeps meeting others, or a crash, is given up on until the code around it changes.
_MAX_SPOILED = 2
_BATCHES_WITH_NO_CLOCK = 8
# For each worker. Later batches of a round are too sparse to be worth their time.
_MAX_BATCHES = 10


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    kind: DecisionKind
    unit: Unit
    variants: Sequence[Rules]
    known: Known
    full: bool


@dataclasses.dataclass(frozen=True, eq=False)
class _Outcome:
    """A unit under one variant, and if asked for each decision's features and margin."""

    snapshot: Snapshot
    margins: np.ndarray | None
    observations: np.ndarray | None


def _probe(job: _Job) -> tuple[list[_Outcome | None], Known, list[str]]:
    """Gives None for a variant on which the compiler crashed, and says how."""
    crashes = []
    outcomes: list[_Outcome | None] = []
    with probing(job.kind, job.unit, job.known, job.variants[0]) as prober:
        for rules in job.variants:
            try:
                snapshot = prober.probe(rules, full=job.full)
            except ProcessError as error:
                if not prober.server.is_ready:
                    raise
                outcomes.append(None)
                crashes.append(str(error).splitlines()[0])
                continue
            margins = job.kind.margins(snapshot.log) if job.full else None
            is_learned = job.full and job.kind.spec
            features = (
                job.kind.observations(snapshot.log).astype(np.float32) if is_learned else None
            )
            outcomes.append(
                _Outcome(dataclasses.replace(snapshot, log=Message()), margins, features)
            )
    new = {key: code for key, code in prober.known.codes.items() if key not in job.known.codes}
    return outcomes, Known(new, prober.known.repeats), crashes


def _within(focus: frozenset[str], plan: Plan, flips: Sequence[Flip]) -> list[Flip]:
    keys = set(map(name_key, focus))
    return [f for f in flips if keys.issuperset(plan.places[list(f.rows)].tolist())]


_Program = dict[Unit, _Outcome]


class FlipSearch:
    """`max_frames` holds the most stack that each function may take, by name."""

    def __init__(
        self,
        name: str,
        kind: DecisionKind,
        executor: Executor,
        max_frames: Mapping[str, int],
        collects_garbage: bool,
    ) -> None:
        self.name = name
        self._kind = kind
        self._executor = executor
        self._max_frames = {name_key(name): limit for name, limit in max_frames.items()}
        self._collects_garbage = collects_garbage
        self._known: dict[Unit, Known] = {}
        # The program under the rules that were last proposed.
        self._probed: tuple[Rules, _Program] | None = None
        # By flip: the bytes that it added when last measured, and how often it met another.
        self._measured: dict[int, int] = {}
        self._spoiled: dict[int, int] = {}
        self._batch_seconds: float | None = None
        self._rows: list[Measurements] = []
        self.trials = {name: 0}
        self.compiles = 0
        self.is_exhausted = False

    def propose(self, best: LinkResult, budget: RoundBudget) -> Proposal | None:
        assert best.policy is not None
        count = self._affordable_batches(best, budget)
        if count < 1 or not self._start(best, budget.deadline):
            return None
        plan = self._kind.plan(self._linked(self._current))
        flips = plan.flips()
        wanted = flips if budget.focus is None else _within(budget.focus, plan, flips)
        rng = np.random.default_rng(budget.seed)
        batches = pack(self._worth_trying(wanted, rng), count)
        self.is_exhausted = not batches
        if not batches:
            return None
        began, winners, trials = time.monotonic(), [], []
        for batch, program in zip(batches, self._try(plan, batches, budget.deadline), strict=True):
            results = attribute(plan, self._linked(program), batch) if program else []
            winners += [each for each in results if self._note(plan, each)]
            trials += [each for each in results if each.effect is not None]
            for flip in batch if program is None else ():
                self._spoil(flip)
        self._batch_seconds = (time.monotonic() - began) / len(batches)
        self._keep_as_labels(plan, trials, rng)
        winners.sort(key=lambda each: each.growth)
        return self._choose(plan, flips, winners, budget.deadline)

    def _affordable_batches(self, best: LinkResult, budget: RoundBudget) -> int:
        if budget.seconds is None:
            return _BATCHES_WITH_NO_CLOCK
        workers = self._executor.num_workers
        # A link may keep only one worker busy, and batches keep them all.
        spread = max(1, workers // best.workers)
        each = self._batch_seconds or 0.7 * budget.link_seconds / spread
        count = int((budget.seconds - 2 * budget.link_seconds) / each)
        return min(count // spread * spread, _MAX_BATCHES * workers)

    def _start(self, best: LinkResult, deadline: Deadline) -> bool:
        """Measures the program as it stands, unless the last proposal left just that."""
        assert best.policy is not None
        self._rules = best.policy.rules
        if self._probed and self._probed[0] == self._rules:
            self._current = self._probed[1]
        else:
            # Sizes that were measured under other options no longer hold.
            self._known.clear()
            found = self._run({unit: [self._rules] for unit in best.units}, deadline, full=True)
            self._current = {unit: each[0] for unit, each in found.items() if each[0]}
        if not self._current:
            return False
        self._probed = self._rules, self._current
        unlinked = Snapshot.linked([outcome.snapshot for outcome in self._current.values()])
        self._model = LinkModel(unlinked, best.functions, self._collects_garbage)
        return True

    def _linked(self, program: _Program) -> Snapshot:
        return self._model(Snapshot.linked([outcome.snapshot for outcome in program.values()]))

    def _worth_trying(self, flips: Sequence[Flip], rng: np.random.Generator) -> list[Flip]:
        """Returns earlier winners that are still to be adopted, then flips not yet measured."""
        waiting = [flip for flip in flips if self._measured.get(flip.key, 0) < 0]
        waiting.sort(key=lambda flip: self._measured[flip.key])
        fresh = [
            flip
            for flip in flips
            if flip.key not in self._measured and self._spoiled.get(flip.key, 0) < _MAX_SPOILED
        ]
        margins = [outcome.margins for outcome in self._current.values()]
        known = [each for each in margins if each is not None]
        return waiting + self._kind.order(fresh, np.concatenate(known) if known else None, rng)

    def _keep_as_labels(
        self, plan: Plan, trials: Sequence[Measured], rng: np.random.Generator
    ) -> None:
        parts = [o.observations for o in self._current.values() if o.observations is not None]
        if parts and trials and self._kind.spec:
            labels = FlipLabels(plan, np.concatenate(parts), rng)
            for measured in trials:
                labels.add(measured)
            self._rows.append(labels.linked(self._kind.spec))

    def measurements(self) -> Measurements | None:
        return self._rows[0].plus(self._rows[1:]) if self._rows else None

    def _spoil(self, flip: Flip) -> None:
        self._measured.pop(flip.key, None)
        self._spoiled[flip.key] = self._spoiled.get(flip.key, 0) + 1

    def _note(self, plan: Plan, measured: Measured) -> bool:
        """Records a flip's effect, and returns whether it won."""
        if measured.effect is None:
            self._spoil(measured.flip)
            return False
        self.trials[self.name] += 1
        grown = self._overgrown(plan.snapshot, measured.after, list(measured.effect))
        self._measured[measured.flip.key] = 0 if grown else measured.growth
        return self._measured[measured.flip.key] < 0

    def _overgrown(self, before: Snapshot, after: Snapshot, functions: Sequence[int]) -> bool:
        return any(
            after.frames.get(key, 0) > max(self._max_frames[key], before.frames.get(key, 0))
            for key in functions
            if key in self._max_frames
        )

    def _choose(
        self, plan: Plan, flips: Sequence[Flip], winners: Sequence[Measured], deadline: Deadline
    ) -> Proposal:
        # Independent winners are all but sure to add up. The rest usually do, so try both.
        options = pack([each.flip for each in winners], 1)
        owners: dict[int, Flip] = {}
        bold = [
            flip
            for flip in (each.flip for each in winners)
            if (first := owners.setdefault(flip.subject, flip)) is flip
            or not (first.exclusive or flip.exclusive)
        ]
        if options and len(bold) > len(options[0]):
            options.append(bold)
        tried = self._try(plan, options, deadline, full=True)
        totals = [self._total(plan, program) for program in tried]
        chosen = options[int(np.argmin(totals))] if options else []
        for flip in chosen:
            self._measured[flip.key] = 0
        if not chosen or min(totals) >= plan.snapshot.total:
            return Proposal([], lambda _: self._rules)
        changed = functools.reduce(int.__or__, (flip.writes for flip in chosen))
        for flip in flips:
            if (flip.writes | flip.reads) & changed and self._measured.get(flip.key, 0) >= 0:
                self._measured.pop(flip.key, None)
                self._spoiled.pop(flip.key, None)

        taken, names = set(chosen), plan.snapshot.names
        adopted = [each for each in winners if each.flip in taken]
        changes = [
            Change(
                {self.name: -each.growth},
                [names[key] for key in each.effect or () if key in names],
                added=plan.named(each.flip, self._rules, -each.growth),
            )
            for each in adopted
        ]
        flip_of = {id(change): each.flip for change, each in zip(changes, adopted, strict=True)}
        rules, current = self._rules, self._current

        def settle(some: Sequence[Change]) -> Rules:
            program = tried[int(np.argmin(totals))]
            if len(some) < len(changes):
                (program,) = self._try(plan, [[flip_of[id(c)] for c in some]], deadline, True)
            program = program or current
            added = list({r.slot: r for change in some for r in change.added}.values())
            settled = self._kind.plan(self._linked(program)).settled(rules, added)
            self._probed = settled, program
            return settled

        return Proposal(changes, settle)

    def _total(self, plan: Plan, program: _Program | None) -> float:
        if program is None:
            return np.inf
        after = self._linked(program)
        # The real link will find a frame that grew too much, at the cost of another link.
        grown = sum(self._overgrown(plan.snapshot, after, [key]) for key in after.sizes)
        return after.total + 100 * grown

    def _try(
        self, plan: Plan, batches: Sequence[Sequence[Flip]], deadline: Deadline, full: bool = False
    ) -> list[_Program | None]:
        """Returns the whole program under each batch, compiling only the units that it touches."""
        counts = [len(outcome.snapshot.decisions) for outcome in self._current.values()]
        ends, units = np.cumsum(counts), list(self._current)
        variants: dict[Unit, dict[int, Rules]] = {}
        for index, batch in enumerate(batches):
            rows = [row for flip in batch for row in flip.rows]
            touched = np.unique(np.searchsorted(ends, rows, "right")).tolist()
            spans = [slice(ends[i] - counts[i], ends[i]) for i in touched]
            for i, rules in zip(touched, plan.trial(batch, self._rules, spans), strict=True):
                variants.setdefault(units[i], {})[index] = rules
        outcomes = self._run({u: list(own.values()) for u, own in variants.items()}, deadline, full)
        programs: list[_Program | None] = [dict(self._current) for _ in batches]
        for unit, compiled in outcomes.items():
            for index, outcome in zip(variants[unit], compiled, strict=True):
                program = programs[index]
                programs[index] = {**program, unit: outcome} if program and outcome else None
        return programs

    def _run(
        self, variants: Mapping[Unit, list[Rules]], deadline: Deadline, full: bool
    ) -> dict[Unit, list[_Outcome | None]]:
        """Compiles each unit's variants. A unit with most of the work is spread over workers."""
        work = {unit: len(own) * max(unit.weight, 1) for unit, own in variants.items()}
        jobs, places = [], []
        for unit in sorted(variants, key=lambda unit: -work[unit]):
            own, known = variants[unit], self._known.setdefault(unit, Known())
            shares = round(self._executor.num_workers * work[unit] / sum(work.values()))
            shares = min(max(shares, 1), len(own))
            for first in range(shares):
                jobs.append(_Job(self._kind, unit, own[first::shares], known, full))
                places.append(slice(first, None, shares))
        outcomes: dict[Unit, list[_Outcome | None]] = {
            unit: [None] * len(own) for unit, own in variants.items()
        }
        results = self._executor.map(_probe, jobs, deadline)
        for job, place, result in zip(jobs, places, results, strict=True):
            if probed := skip_failed(job.unit.label, result):
                outcomes[job.unit][place] = probed[0]
                self._known[job.unit] = Known(
                    {**self._known[job.unit].codes, **probed[1].codes}, probed[1].repeats
                )
                self.compiles += len(job.variants)
                for crash in probed[2][:1]:
                    _LOG.warning("%s: %s Those choices are rejected.", job.unit.label, crash)
        return outcomes

    def state(self) -> dict[str, np.ndarray]:
        state = {}
        for name, table in {"measured": self._measured, "spoiled": self._spoiled}.items():
            state[f"{name}_keys"] = np.fromiter(table.keys(), np.uint64)
            state[f"{name}_values"] = np.fromiter(table.values(), np.int64)
        return state

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        def table(name: str) -> dict[int, int]:
            keys, values = state[f"{name}_keys"].tolist(), state[f"{name}_values"].tolist()
            return dict(zip(keys, values, strict=True))

        self._measured, self._spoiled = table("measured"), table("spoiled")
