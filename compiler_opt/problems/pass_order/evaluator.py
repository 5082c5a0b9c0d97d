"""Measures pass sequences on one module, never doing the same work twice.

A module's state is known by the hash of its bitcode. So sequences share their common beginning,
and one that differs from another only by passes that change nothing costs no code generation.
"""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import math
from collections.abc import Sequence

import numpy as np

from compiler_opt.core.errors import ProcessError
from compiler_opt.problems.pass_order import features
from compiler_opt.problems.pass_order.objective import BYTES, Baseline
from compiler_opt.problems.pass_order.passes import LOWERING, Catalogue
from compiler_opt.problems.pass_order.worker import Worker

Cost = tuple[float, float]
FAILED: Cost = (math.inf, math.inf)

_KEPT_BITCODE_BYTES = 256 << 20
# Passes such as reg2mem double a module for a while. Beyond this, nothing comes back.
_LARGEST_GROWTH = 4


@dataclasses.dataclass(eq=False)
class State:
    """A module that some sequence leads to. `following` is None for a pass that failed."""

    counts: np.ndarray
    origin: tuple[State, str] | None
    following: dict[str, State | None] = dataclasses.field(default_factory=dict)
    cost: Cost | None = None

    @property
    def instructions(self) -> int:
        return int(self.counts[features.INSTRUCTIONS])


class Evaluator:
    """Costs are (the objective, a tie-breaker), or FAILED.

    A sequence fails if LLVM aborts or hangs, the verifier objects, or an exported symbol changes.

    Attributes:
      failures: How often each of those happened, by message.
    """

    def __init__(
        self,
        worker: Worker,
        passes: Catalogue,
        bitcode: bytes,
        baseline: Baseline,
        kept_bytes: int = _KEPT_BITCODE_BYTES,
    ) -> None:
        self._worker = worker
        self._passes = passes
        self.baseline = baseline
        self._room = kept_bytes
        self._start = bitcode
        self._lower = worker.is_changed_by(LOWERING, bitcode)
        self.root = State(worker.load(bitcode), None)
        self._exports = worker.verify()
        self._loaded: State | None = self.root
        self._by_hash = {hashlib.sha256(worker.save()).digest(): self.root}
        self._bitcode: collections.OrderedDict[State, bytes] = collections.OrderedDict()
        self.failures: collections.Counter[str] = collections.Counter()

    def __len__(self) -> int:
        """Returns the number of different modules seen so far."""
        return len(self._by_hash)

    def state(self, sequence: Sequence[str]) -> State | None:
        """Returns where `sequence` leads, or None if it fails."""
        state: State | None = self.root
        for name in sequence:
            state = state and self.step(state, name)
        return state

    def step(self, state: State, name: str) -> State | None:
        if name not in state.following:
            try:
                state.following[name] = self._run(state, name)
            except ProcessError as error:
                state.following[name] = None
                self._note(error)
        return state.following[name]

    def cost(self, sequence: Sequence[str]) -> Cost:
        state = self.state(sequence)
        if state is None:
            return FAILED
        if state.cost is None:
            try:
                state.cost = self._measure(state)
            except ProcessError as error:
                state.cost = FAILED
                self._note(error)
        return state.cost

    def without_idle_passes(self, sequence: Sequence[str]) -> tuple[str, ...]:
        """Drops the passes that leave the module as it was, or that later ones exactly undo."""
        kept: list[str] = []
        visited = [self.root]
        for name in sequence:
            state = self.step(visited[-1], name)
            if state is None:
                return tuple(sequence)
            if state in visited:
                index = visited.index(state)
                del visited[index + 1 :], kept[index:]
            else:
                visited.append(state)
                kept.append(name)
        return tuple(kept)

    def _note(self, error: ProcessError) -> None:
        self._loaded = None
        self.failures[str(error).partition("\n")[0]] += 1

    def _text(self, state: State, name: str) -> str:
        return self._passes.pipeline([name], lower=self._lower and state is self.root)

    def _run(self, state: State, name: str) -> State | None:
        self._load(state)
        self._loaded = None
        reached = State(self._worker.run(self._text(state, name)), (state, name))
        if reached.instructions > _LARGEST_GROWTH * max(self.root.instructions, 100):
            return None
        bitcode = self._worker.save()
        self._loaded = self._by_hash.setdefault(hashlib.sha256(bitcode).digest(), reached)
        self._keep(self._loaded, bitcode)
        return self._loaded

    def _measure(self, state: State) -> Cost:
        self._load(state)
        if self._worker.verify() != self._exports:
            raise ProcessError("The exported symbols changed.")
        if self.baseline.objective != BYTES:
            return state.instructions, 0
        sizes = self._worker.compile(self._bitcode_of(state))
        return self.baseline.byte_cost(sizes), sizes.total

    def _load(self, state: State) -> None:
        if self._loaded is not state or self._worker.pid is None:
            bitcode = self._bitcode_of(state)
            self._worker.load(bitcode)
            self._loaded = state

    def _bitcode_of(self, state: State) -> bytes:
        if state in self._bitcode:
            self._bitcode.move_to_end(state)
            return self._bitcode[state]
        if state.origin is None:
            return self._start
        # It was evicted, so it is made again from the nearest state that was not.
        texts, earlier = [], state
        while earlier.origin is not None and earlier not in self._bitcode:
            earlier, name = earlier.origin
            texts.append(self._text(earlier, name))
        self._loaded = None
        self._worker.load(self._bitcode.get(earlier, self._start))
        for text in reversed(texts):
            self._worker.run(text)
        bitcode = self._worker.save()
        self._loaded = state
        self._keep(state, bitcode)
        return bitcode

    def _keep(self, state: State, bitcode: bytes) -> None:
        self._room += len(self._bitcode.pop(state, b"")) - len(bitcode)
        self._bitcode[state] = bitcode
        while self._room < 0:
            self._room += len(self._bitcode.popitem(last=False)[1])
