"""Searches one project's own decisions against a model of its linked size.

Each round measures many independent flips over the whole project, so that a shared function is
flipped in every module together. It keeps the winners if a compile with all of them confirms it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.executor import Executor, skip_failed
from compiler_opt.corpus.corpus import Module
from compiler_opt.flips.attribution import attribute
from compiler_opt.flips.flip import Flip, pack
from compiler_opt.flips.kind import DecisionKind, Plan
from compiler_opt.flips.probe import probing
from compiler_opt.flips.snapshot import Snapshot
from compiler_opt.plugin.wire import Message
from compiler_opt.policy.policy import Overrides

# A flip that keeps meeting others is given up on, until the code around it changes.
_MAX_SPOILED = 2


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    kind: DecisionKind
    module: Module
    variants: Sequence[Overrides]
    known_sizes: Mapping[int, int]
    with_margins: bool


@dataclasses.dataclass(frozen=True, eq=False)
class _Outcome:
    """A module under one variant, and the network's margin at each decision if asked for."""

    snapshot: Snapshot
    margins: np.ndarray | None


def _probe(job: _Job) -> tuple[list[_Outcome], dict[int, int]]:
    outcomes = []
    with probing(job.kind, job.module, job.known_sizes) as prober:
        for snapshot in map(prober.probe, job.variants):
            margins = job.kind.margins(snapshot.log) if job.with_margins else None
            outcomes.append(_Outcome(dataclasses.replace(snapshot, log=Message()), margins))
    return outcomes, prober.known_sizes


class Tuner:
    """The search's state. `start` must come before `step`."""

    def __init__(
        self,
        kind: DecisionKind,
        executor: Executor,
        modules: Sequence[Module],
        start: Overrides,
        seed: int,
    ) -> None:
        self._kind = kind
        self._executor = executor
        self._modules = list(modules)
        self._start = start
        self._seed = seed
        self._known_sizes: dict[Module, dict[int, int]] = {}
        self._current: dict[Module, _Outcome] = {}
        # The flips that won. They outlast later changes to the functions around them.
        self._kept = start
        # By flip: the bytes that it added when last measured, and how often it met another.
        self._measured: dict[int, int] = {}
        self._spoiled: dict[int, int] = {}
        self.num_compiles = self.num_flips = 0

    def start(self, deadline: Deadline) -> None:
        variants = {module: [self._start] for module in self._modules}
        outcomes = self._run(variants, deadline, with_margins=True)
        if not outcomes:
            raise ProcessError("Every module failed; see above. Check the corpus and the compiler.")
        self._settle({module: results[0] for module, results in outcomes.items()})

    @property
    def modelled_bytes(self) -> int:
        """The size of the project's functions once linked."""
        return self._linked.total

    def step(self, round_index: int, num_batches: int, deadline: Deadline) -> bool:
        """Runs one round. Returns false, having done nothing, if no flip is left to try."""
        plan = self._kind.plan(self._linked)
        flips = plan.flips()
        batches = pack(self._worth_trying(flips, round_index), num_batches)
        if not batches:
            return False
        winners = []
        for batch, outcomes in zip(batches, self._try(plan, batches, deadline), strict=True):
            for measured in attribute(plan, _link(outcomes), batch):
                flip = measured.flip
                if measured.effect is None:
                    self._measured.pop(flip.key, None)
                    self._spoiled[flip.key] = self._spoiled.get(flip.key, 0) + 1
                    continue
                self.num_flips += 1
                self._measured[flip.key] = measured.growth
                if self._measured[flip.key] < 0:
                    winners.append(flip)
        if winners:
            winners.sort(key=lambda flip: self._measured[flip.key])
            self._adopt(plan, flips, winners, deadline)
        return True

    def _worth_trying(self, flips: Sequence[Flip], round_index: int) -> list[Flip]:
        """Returns earlier winners that are still to be adopted, then flips not yet measured."""
        waiting = [flip for flip in flips if self._measured.get(flip.key, 0) < 0]
        waiting.sort(key=lambda flip: self._measured[flip.key])
        fresh = [
            flip
            for flip in flips
            if flip.key not in self._measured and self._spoiled.get(flip.key, 0) < _MAX_SPOILED
        ]
        rng = np.random.default_rng([self._seed, round_index])
        return waiting + self._kind.order(fresh, self._margins, rng)

    def _adopt(
        self, plan: Plan, flips: Sequence[Flip], winners: list[Flip], deadline: Deadline
    ) -> None:
        # Independent winners are all but sure to add up. The rest usually do, so try both.
        options = pack(winners, 1)
        owners: dict[int, Flip] = {}
        bold = [
            flip
            for flip in winners
            if (first := owners.setdefault(flip.subject, flip)) is flip
            or not (first.exclusive or flip.exclusive)
        ]
        if len(bold) > len(options[0]):
            options.append(bold)
        tried = self._try(plan, options, deadline, with_margins=True)
        totals = [_link(outcomes).total for outcomes in tried]
        best = int(np.argmin(totals))
        for flip in options[best]:
            self._measured[flip.key] = 0
        if totals[best] >= self._linked.total:
            return
        changed = 0
        for flip in options[best]:
            changed |= flip.writes
        for flip in flips:
            if (flip.writes | flip.reads) & changed and self._measured.get(flip.key, 0) >= 0:
                self._measured.pop(flip.key, None)
                self._spoiled.pop(flip.key, None)
        self._kept = plan.rules(options[best], self._kept)
        self._settle(tried[best])

    def _settle(self, outcomes: dict[Module, _Outcome]) -> None:
        self._current = outcomes
        self._linked = _link(outcomes)
        self._margins = np.concatenate([outcome.margins for outcome in outcomes.values()])

    def _try(
        self,
        plan: Plan,
        batches: Sequence[Sequence[Flip]],
        deadline: Deadline,
        with_margins: bool = False,
    ) -> list[dict[Module, _Outcome]]:
        """Returns the whole project under each batch, compiling only the modules it touches."""
        counts = [len(outcome.snapshot.decisions) for outcome in self._current.values()]
        ends = np.cumsum(counts)
        modules = list(self._current)
        variants: dict[Module, dict[int, Overrides]] = {}
        for index, batch in enumerate(batches):
            rows = [row for flip in batch for row in flip.rows]
            touched = np.unique(np.searchsorted(ends, rows, "right")).tolist()
            spans = [slice(ends[i] - counts[i], ends[i]) for i in touched]
            for i, overrides in zip(touched, plan.trial(batch, self._kept, spans), strict=True):
                variants.setdefault(modules[i], {})[index] = overrides
        outcomes = self._run(
            {module: list(own.values()) for module, own in variants.items()}, deadline, with_margins
        )
        results = [dict(self._current) for _ in batches]
        for module, compiled in outcomes.items():
            for index, outcome in zip(variants[module], compiled, strict=True):
                results[index][module] = outcome
        return results

    def _run(
        self, variants: Mapping[Module, list[Overrides]], deadline: Deadline, with_margins: bool
    ) -> dict[Module, list[_Outcome]]:
        """Compiles each module's variants. One that fails is left out, and so seems unchanged."""
        slowest_first = sorted(variants, key=lambda m: -len(variants[m]) * m.bitcode.stat().st_size)
        jobs = [
            _Job(self._kind, m, variants[m], self._known_sizes.get(m, {}), with_margins)
            for m in slowest_first
        ]
        outcomes = {}
        for job, result in zip(jobs, self._executor.map(_probe, jobs, deadline), strict=True):
            if probed := skip_failed(job.module.label, result):
                outcomes[job.module], self._known_sizes[job.module] = probed
                self.num_compiles += len(job.variants)
        return {module: outcomes[module] for module in variants if module in outcomes}

    def rules(self) -> Overrides:
        """Returns just the rules that make the network take today's decisions."""
        return self._kind.plan(self._linked).settled(self._kept, self._margins)

    def state(self) -> dict[str, np.ndarray]:
        """Returns what `restore` needs, beside `rules()`."""
        tables = {"kept": self._kept.sites, "measured": self._measured, "spoiled": self._spoiled}
        state = {"counts": np.array([self.num_compiles, self.num_flips])}
        for name, table in tables.items():
            state[f"{name}_keys"] = np.fromiter(table.keys(), np.uint64)
            state[f"{name}_values"] = np.fromiter(table.values(), np.int64)
        return state

    def restore(self, rules: Overrides, state: Mapping[str, np.ndarray]) -> None:
        def table(name: str) -> dict[int, int]:
            keys, values = state[f"{name}_keys"].tolist(), state[f"{name}_values"].tolist()
            return dict(zip(keys, values, strict=True))

        self._start = rules
        sites = {key: bool(value) for key, value in table("kept").items()}
        self._kept = Overrides(sites, rules.callees)
        self._measured, self._spoiled = table("measured"), table("spoiled")
        self.num_compiles, self.num_flips = state["counts"].tolist()


def _link(outcomes: Mapping[Module, _Outcome]) -> Snapshot:
    return Snapshot.linked([outcome.snapshot for outcome in outcomes.values()])
