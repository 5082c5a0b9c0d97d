"""Searches the choices that change only the function that they are about. See climb.py."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.core.executor import Executor, Failure, skip_failed
from compiler_opt.policy.network import Network
from compiler_opt.policy.rules import EVERY, NONE, Rule, words_of
from compiler_opt.search.climb import Choices, Climber, ClimbJob, climb
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.move import Move
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Change, Proposal, RoundBudget, apply_changes

_COMPILES_WITH_NO_CLOCK = 16
# With no clock, results must not depend on the number of workers.
_SHARE_BYTES = 30_000


class FunctionSearch:
    """`max_frames` holds the most stack that each function may take, by name."""

    name = "functions"

    def __init__(
        self,
        moves: Sequence[Move],
        program: Program,
        executor: Executor,
        max_frames: Mapping[str, int],
        guide: Network | None = None,
    ) -> None:
        self._guide = guide
        self._measured: list[Measurements] = []
        self._moves = moves
        self._program = program
        self._executor = executor
        self._max_frames = max_frames
        self._kinds = list(dict.fromkeys(move.kind for move in moves))
        self._record = np.zeros((2, len(moves)))
        # By function: Climber.priority and Climber.size.
        self._history: dict[str, tuple[np.ndarray, int]] = {}
        self.trials = dict.fromkeys(self._kinds, 0)
        self.compiles = 0
        self.is_exhausted = False

    def propose(self, best: LinkResult, budget: RoundBudget) -> Proposal | None:
        assert best.policy is not None
        overrides = best.policy.rules
        rules = {(r.function, r.kind): r for r in overrides.named if r.kind in self._kinds}
        jobs = self._jobs(best, budget, rules)
        changes, before = [], sum(self.trials.values())
        for job, result in zip(jobs, self._executor.map(climb, jobs, budget.deadline), strict=True):
            if isinstance(result, Failure) and result.out_of_time:
                continue
            if climbed := skip_failed(job.unit.label, result):
                self._record += climbed.record
                self.compiles += climbed.compiles
                self._measured.append(climbed.measurements)
                for move, count in zip(self._moves, climbed.trials.tolist(), strict=True):
                    self.trials[move.kind] += count
                for old, new in zip(job.climbers, climbed.climbers, strict=True):
                    self._history[new.name] = new.priority, new.size
                    if new.gains.total():
                        changes.append(self._change(old.choices, new, best, rules))
        self.is_exhausted = sum(self.trials.values()) == before
        if self.is_exhausted:
            return None
        changes.sort(key=lambda change: -sum(change.gains.values()))
        return Proposal(changes, lambda some: apply_changes(overrides, some))

    def _jobs(
        self, best: LinkResult, budget: RoundBudget, rules: Mapping[tuple[str, str], Rule]
    ) -> list[ClimbJob]:
        by_unit = collections.defaultdict(list)
        for name, function in sorted(best.functions.items(), key=lambda item: -item[1].size):
            if budget.focus is not None and name not in budget.focus:
                continue
            # A folded function is free as it is.
            if function.size and not (function.is_left_alone or function.is_folded):
                by_unit[function.unit].append(name)
        sizes = {u: sum(best.functions[name].size for name in by_unit[u]) for u in by_unit}
        total, workers = sum(sizes.values()), self._executor.num_workers
        request = self._program.request(best.policy)
        jobs: list[ClimbJob] = []
        for unit, names in sorted(by_unit.items(), key=lambda item: -sizes[item[0]]):
            share = total / workers if budget.seconds else _SHARE_BYTES
            count = min(int(np.ceil(sizes[unit] / share - 0.01)) or 1, len(names))
            seconds = budget.seconds and budget.seconds * min(sizes[unit] / count / share, 1)
            for part in _deal(names, count):
                climbers = [self._climber(name, best, rules) for name in part]
                jobs.append(
                    ClimbJob(
                        *(self._program.compiler, best.units[unit], request, self._moves, climbers),
                        record=self._record.copy(),
                        seconds=seconds,
                        compiles=_COMPILES_WITH_NO_CLOCK,
                        seed=[*budget.seed, len(jobs)],
                        guide=self._guide,
                    )
                )
        return jobs

    def _climber(
        self, name: str, best: LinkResult, rules: Mapping[tuple[str, str], Rule]
    ) -> Climber:
        choices = {
            kind: words_of(rules[name, kind].choice)
            if (name, kind) in rules
            else _unprompted(name, kind, best, rules)
            for kind in self._kinds
        }
        priority, size = self._history.get(name, (np.ones(len(self._moves)), 0))
        # A function that LLVM would have inlined away has no frame of LLVM's to compare with.
        max_frame = self._max_frames.get(name, best.functions[name].frame)
        return Climber(name, choices, max_frame, priority, size)

    def _change(
        self, old: Choices, new: Climber, best: LinkResult, rules: Mapping[tuple[str, str], Rule]
    ) -> Change:
        removed, added = [], []
        for kind, words in new.choices.items():
            own = rules.get((new.name, kind))
            if words != old[kind]:
                removed += [own] if own else []
                if words != _unprompted(new.name, kind, best, rules):
                    saved = new.gains[kind] + (own.saved if own else 0)
                    added.append(Rule(new.name, kind, ",".join(words) or NONE, saved))
        return Change(new.gains, [new.name], removed, added)

    def measurements(self) -> Measurements | None:
        parts = [part for part in self._measured if len(part)]
        return parts[0].plus(parts[1:]) if parts else None

    def state(self) -> dict[str, np.ndarray]:
        priorities = [priority for priority, _ in self._history.values()]
        return {
            "moves": self._move_names(),
            "record": self._record,
            "names": np.array(list(self._history), str),
            "promises": np.array(priorities).reshape(len(priorities), len(self._moves)),
            "sizes": np.array([size for _, size in self._history.values()], np.int64),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        # With other moves on offer, the search starts afresh from the rules.
        if np.array_equal(state["moves"], self._move_names()):
            self._record = state["record"].copy()
            rows = zip(state["promises"], state["sizes"].tolist(), strict=True)
            self._history = dict(zip(state["names"].tolist(), rows, strict=True))

    def _move_names(self) -> np.ndarray:
        return np.array([f"{move.kind} {move.edit.name} {move.word}" for move in self._moves])


def _unprompted(
    name: str, kind: str, best: LinkResult, rules: Mapping[tuple[str, str], Rule]
) -> tuple[str, ...]:
    """Returns a function's words if it has no rule of its own."""
    common = rules[EVERY, kind].choice if (EVERY, kind) in rules else NONE
    return words_of(best.functions[name].chosen.get(kind, common))


def _deal(names: Sequence[str], count: int) -> list[list[str]]:
    """Deals names, which are sorted by size, back and forth, so that the parts weigh alike."""
    return [
        [*names[first :: 2 * count], *names[2 * count - 1 - first :: 2 * count]]
        for first in range(count)
    ]
