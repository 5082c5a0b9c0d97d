"""Searches one project's own inlining decisions against a model of its linked size.

Each round measures many independent flips over the whole project, so that a shared function is
flipped in every module together. It keeps the winners if a compile with all of them confirms it.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import Module
from compiler_opt.decisions.inlining.attribution import attribute
from compiler_opt.decisions.inlining.flips import Flip, FlipPlanner, FlipSampling, pack
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.decisions.inlining.snapshot import Snapshot, margins, probing
from compiler_opt.policy.policy import Overrides, Policy

_LOG = logging.getLogger(__name__)
# Nearer a tie than this, NumPy and the plugin might round to different answers.
_SAFE_MARGIN = 1e-3
# A flip that keeps meeting others is given up on, until the code around it changes.
_MAX_SPOILED = 2


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    runner: CompilationRunner
    module: Module
    policy: Policy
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
    with probing(job.runner, job.module, job.policy, job.known_sizes) as prober:
        for overrides in job.variants:
            snapshot, log = prober.probe(overrides)
            outcomes.append(
                _Outcome(snapshot, margins(job.policy, log) if job.with_margins else None)
            )
    return outcomes, prober.known_sizes


def _name(flip: Flip) -> int:
    return (flip.callee if flip.site is None else flip.site) ^ flip.inline


class Tuner:
    """The search's state. `start` must come before `step`."""

    def __init__(
        self,
        runner: CompilationRunner,
        executor: Executor,
        modules: Sequence[Module],
        policy: Policy,
        seed: int,
    ) -> None:
        self._runner = runner
        self._executor = executor
        self._modules = list(modules)
        self._policy = policy
        self._seed = seed
        self._known_sizes: dict[Module, dict[int, int]] = {}
        self._current: dict[Module, _Outcome] = {}
        # The flips that won. They outlast later changes to the functions around them.
        self._kept = policy.overrides
        # By flip: the bytes that it added when last measured, and how often it met another.
        self._measured: dict[int, int] = {}
        self._spoiled: dict[int, int] = {}
        self.num_compiles = self.num_flips = 0

    def start(self, deadline: Deadline) -> None:
        variants = {module: [self._policy.overrides] for module in self._modules}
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
        planner = FlipPlanner(self._linked)
        flips = planner.flips()
        batches = pack(self._worth_trying(flips, round_index), num_batches)
        if not batches:
            return False
        winners = []
        for batch, outcomes in zip(batches, self._try(planner, batches, deadline), strict=True):
            effects = attribute(self._linked, _link(outcomes), batch)
            for flip, effect in zip(batch, effects, strict=True):
                if effect is None:
                    self._measured.pop(_name(flip), None)
                    self._spoiled[_name(flip)] = self._spoiled.get(_name(flip), 0) + 1
                    continue
                self.num_flips += 1
                self._measured[_name(flip)] = sum(effect.values())
                if self._measured[_name(flip)] < 0:
                    winners.append(flip)
        if winners:
            winners.sort(key=lambda flip: self._measured[_name(flip)])
            self._adopt(planner, flips, winners, deadline)
        return True

    def _worth_trying(self, flips: Sequence[Flip], round_index: int) -> list[Flip]:
        """Returns earlier winners that are still to be adopted, then flips not yet measured."""
        waiting = [flip for flip in flips if self._measured.get(_name(flip), 0) < 0]
        waiting.sort(key=lambda flip: self._measured[_name(flip)])
        fresh = [
            flip
            for flip in flips
            if _name(flip) not in self._measured
            and self._spoiled.get(_name(flip), 0) < _MAX_SPOILED
        ]
        rng = np.random.default_rng([self._seed, round_index])
        return waiting + FlipSampling().order(fresh, self._margins, rng)

    def _adopt(
        self, planner: FlipPlanner, flips: Sequence[Flip], winners: list[Flip], deadline: Deadline
    ) -> None:
        # Independent winners are all but sure to add up. The rest usually do, so try both.
        options = pack(winners, 1)
        owners: dict[int, Flip] = {}
        bold = [
            flip
            for flip in winners
            if (first := owners.setdefault(flip.callee, flip)) is flip
            or not (first.owns_callee or flip.owns_callee)
        ]
        if len(bold) > len(options[0]):
            options.append(bold)
        tried = self._try(planner, options, deadline, with_margins=True)
        totals = [_link(outcomes).total for outcomes in tried]
        best = int(np.argmin(totals))
        for flip in options[best]:
            self._measured[_name(flip)] = 0
        if totals[best] >= self._linked.total:
            return
        changed = 0
        for flip in options[best]:
            changed |= flip.writes
        for flip in flips:
            if (flip.writes | flip.reads) & changed and self._measured.get(_name(flip), 0) >= 0:
                self._measured.pop(_name(flip), None)
                self._spoiled.pop(_name(flip), None)
        self._kept = planner.rules(options[best], self._kept)
        self._settle(tried[best])

    def _settle(self, outcomes: dict[Module, _Outcome]) -> None:
        self._current = outcomes
        self._linked = _link(outcomes)
        self._margins = np.concatenate([outcome.margins for outcome in outcomes.values()])

    def _try(
        self,
        planner: FlipPlanner,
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
            held, rules = planner.held(batch), planner.rules(batch, self._kept)
            for position in np.unique(np.searchsorted(ends, rows, "right")).tolist():
                own = slice(ends[position] - counts[position], ends[position])
                overrides = planner.overrides(self._linked.decisions[own][held[own]], rules)
                variants.setdefault(modules[position], {})[index] = overrides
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
        network = dataclasses.replace(self._policy, overrides=Overrides())
        slowest_first = sorted(variants, key=lambda m: -len(variants[m]) * m.bitcode.stat().st_size)
        jobs = [
            _Job(self._runner, m, network, variants[m], self._known_sizes.get(m, {}), with_margins)
            for m in slowest_first
        ]
        outcomes = {}
        for job, result in zip(jobs, self._executor.map(_probe, jobs, deadline), strict=True):
            if not isinstance(result, Failure):
                outcomes[job.module], self._known_sizes[job.module] = result
                self.num_compiles += len(job.variants)
            elif isinstance(result.error, ProcessError):
                _LOG.warning("%s: %s", job.module.label, result.message)
            else:
                raise result.error
        return {module: outcomes[module] for module in variants if module in outcomes}

    def policy(self) -> Policy:
        """Returns the network, with just the rules that make it take today's decisions."""
        decisions = self._linked.decisions
        taken = decisions["action"] != 0
        unprompted = self._margins > 0
        ruled = np.zeros(len(decisions), bool)
        for inline in (False, True):
            callees = [key for key, rule in self._kept.callees.items() if rule == inline]
            rows = np.isin(decisions["callee"], np.array(callees, np.uint64))
            unprompted[rows], ruled[rows] = inline, True
        needed = (unprompted != taken) | (~ruled & (np.abs(self._margins) < _SAFE_MARGIN))
        needed &= ~np.isin(decisions["site"], self._linked.disputed_sites)
        sites = dict(zip(decisions["site"][needed].tolist(), taken[needed].tolist(), strict=True))
        return dataclasses.replace(self._policy, overrides=Overrides(sites, self._kept.callees))

    def state(self) -> dict[str, np.ndarray]:
        """Returns what `restore` needs, beside `policy()`."""
        tables = {"kept": self._kept.sites, "measured": self._measured, "spoiled": self._spoiled}
        state = {"counts": np.array([self.num_compiles, self.num_flips])}
        for name, table in tables.items():
            state[f"{name}_keys"] = np.fromiter(table.keys(), np.uint64)
            state[f"{name}_values"] = np.fromiter(table.values(), np.int64)
        return state

    def restore(self, policy: Policy, state: Mapping[str, np.ndarray]) -> None:
        def table(name: str) -> dict[int, int]:
            keys, values = state[f"{name}_keys"].tolist(), state[f"{name}_values"].tolist()
            return dict(zip(keys, values, strict=True))

        self._policy = policy
        sites = {key: bool(value) for key, value in table("kept").items()}
        self._kept = Overrides(sites, policy.overrides.callees)
        self._measured, self._spoiled = table("measured"), table("spoiled")
        self.num_compiles, self.num_flips = state["counts"].tolist()


def _link(outcomes: Mapping[Module, _Outcome]) -> Snapshot:
    return Snapshot.linked([outcome.snapshot for outcome in outcomes.values()])
