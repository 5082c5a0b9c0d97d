"""Shares a round of the plugin's engine among the workers, and makes rules of what it finds."""

from __future__ import annotations

import collections
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from compiler_opt.compiler.request import SearchTask
from compiler_opt.core.executor import Executor, Failure, skip_failed
from compiler_opt.core.spec import Spec
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import MAX_EFFORT
from compiler_opt.policy.rules import EVERY, LATE_INLINE, NONE, Rule, Rules
from compiler_opt.search.engine import EngineJob, Step, run_engine
from compiler_opt.search.function_network import INLINING, PROBLEM
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.move import Move
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Change, Proposal, RoundBudget, apply_changes

_EFFORT_WITH_NO_CLOCK = 16
# With no clock, results must not depend on the number of workers.
_SHARE_BYTES, _MAX_SHARES = 30_000, 8
# The last trials may run on for this share of a link's time.
_OVERRUN = 0.3


@dataclasses.dataclass(eq=False)
class EngineSearch:
    """Tries `moves` and, if it `inlines`, late inlining.

    Attributes:
      max_frames: The most stack that each function may take, by name.
      guide: A network to rank the trials, if the policy has none for functions.
    """

    program: Program
    executor: Executor
    moves: Sequence[Move]
    inlines: bool
    allow_slower: bool
    max_frames: Mapping[str, int]
    guide: Network | None

    name = "functions"
    compiles = 0
    is_exhausted = False

    def __post_init__(self) -> None:
        kinds = [LATE_INLINE] * self.inlines + [move.kind for move in self.moves]
        self.trials = dict.fromkeys(kinds, 0)
        self._failed = b""
        self._measured: list[Measurements] = []

    def propose(self, best: LinkResult, budget: RoundBudget) -> Proposal | None:
        assert best.policy is not None
        jobs, steps = list(self._jobs(best, budget)), list[Step]()
        trials: collections.Counter[str] = collections.Counter()
        results = self.executor.map(run_engine, jobs, budget.deadline)
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, Failure) and result.out_of_time:
                continue
            if log := skip_failed(job.unit.label, result):
                steps += log.steps
                trials += log.trials
                self._failed += log.failed
                self._measured += [log.measurements] * bool(len(log.measurements))
                self.compiles += 1
        for kind, count in trials.items():
            self.trials[kind] += count
        self.is_exhausted = not trials
        if self.is_exhausted:
            return None
        changes = sorted(self._changes(steps, best), key=lambda each: -sum(each.gains.values()))
        rules = self._without_gone(best)
        return Proposal(changes, lambda some: apply_changes(rules, some))

    def _jobs(self, best: LinkResult, budget: RoundBudget) -> Iterator[EngineJob]:
        by_unit = collections.defaultdict(list)
        for name, function in best.functions.items():
            is_wanted = budget.focus is None or name in budget.focus
            # A folded function is free as it is.
            if is_wanted and function.size and not (function.is_left_alone or function.is_folded):
                by_unit[function.unit].append(name)
        sizes = {unit: [best.functions[n].size for n in names] for unit, names in by_unit.items()}
        share = sum(map(sum, sizes.values())) / self.executor.num_workers
        request = dataclasses.replace(self.program.request(best.policy), guide=self.guide)
        seconds = budget.seconds and max(budget.seconds - budget.link_seconds, budget.seconds / 3)
        effort = MAX_EFFORT if seconds else _EFFORT_WITH_NO_CLOCK
        seeds = np.random.default_rng(budget.seed)
        for unit in sorted(by_unit, key=lambda unit: -sum(sizes[unit])):
            names, size = by_unit[unit], sum(sizes[unit])
            count = (
                math.ceil(size / share - 0.01 if seconds else min(size / _SHARE_BYTES, _MAX_SHARES))
                or 1
            )
            # Neighbours stay together, as they call each other most.
            parts = (np.cumsum(sizes[unit]) - 1) * count // size
            own = {n: f for n, f in best.functions.items() if f.unit == unit and f.size}
            for part in np.unique(parts):
                task = SearchTask(
                    [names[index] for index in np.flatnonzero(parts == part)],
                    list(self.trials),
                    seed=int(seeds.integers(2**32)),
                    seconds=seconds and seconds * min(size / count / share, 1),
                    end=budget.deadline.earlier_by(_OVERRUN * budget.link_seconds + 0.3).at,
                    allow_slower=self.allow_slower,
                    # One that LLVM would have inlined away has no frame of LLVM's to compare with.
                    max_frames={n: self.max_frames.get(n, f.frame) for n, f in own.items()},
                    failed=self._failed,
                )
                yield EngineJob(self.program.compiler, best.units[unit], request, effort, task)

    def _changes(self, steps: Sequence[Step], best: LinkResult) -> Iterator[Change]:
        """Yields one for each inlining, and one for all the moves of each function."""
        choices: dict[str, dict[str, str]] = collections.defaultdict(dict)
        gains: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for rules, saved in steps:
            shares = [(saved + index) // len(rules) for index in range(len(rules))]
            if rules[0].kind == LATE_INLINE:
                added = [
                    dataclasses.replace(r, saved=s) for r, s in zip(rules, shares, strict=True)
                ]
                names = dict.fromkeys([*(rule.function for rule in rules), rules[0].choice])
                yield Change({LATE_INLINE: saved}, list(names), added=added)
                continue
            for rule, share in zip(rules, shares, strict=True):
                choices[rule.function][rule.kind] = rule.choice or NONE
                gains[rule.function][rule.kind] += share
        assert best.policy is not None
        old = {(rule.function, rule.kind): rule for rule in best.policy.rules.named}
        for name, own in choices.items():
            added = []
            for kind, choice in own.items():
                common = old[EVERY, kind].choice if (EVERY, kind) in old else NONE
                if choice != (best.functions[name].chosen.get(kind, common) or NONE):
                    before = old[name, kind].saved if (name, kind) in old else 0
                    added.append(Rule(name, kind, choice, before + gains[name][kind]))
            if gains[name].total():
                removed = [old[name, kind] for kind in own if (name, kind) in old]
                yield Change(gains[name], [name], removed, added)

    def _without_gone(self, best: LinkResult) -> Rules:
        """Returns the rules, less those for functions that are now inlined late everywhere."""
        assert best.policy is not None
        rules = best.policy.rules
        gone = {r.choice for r in rules.named if r.kind == LATE_INLINE} - best.functions.keys()
        kept = (r for r in rules.named if r.function not in gone or r.kind not in self.trials)
        return dataclasses.replace(rules, named=tuple(kept))

    def measurements(self) -> Measurements | None:
        if not self._measured:
            return None
        actions = NONE, INLINING, *(move.action for move in self.moves)
        spec = Spec(PROBLEM, self._measured[0].spec.features, actions)
        return Measurements.of(spec).plus(m.fitted_to(spec, "the log") for m in self._measured)

    def state(self) -> dict[str, np.ndarray]:
        return {"failed": np.unique(np.frombuffer(self._failed, np.uint64))}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._failed = state["failed"].tobytes() if "failed" in state else b""
