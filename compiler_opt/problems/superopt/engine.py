"""The C++ engine as a Python object: one target, its test cases and one Metropolis chain."""

from __future__ import annotations

import ctypes
import dataclasses
import weakref
from collections.abc import Mapping, Sequence, Set

import numpy as np

from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt import isa, wire
from compiler_opt.problems.superopt.cases import draw_cases
from compiler_opt.problems.superopt.cost import TERMS, Cost
from compiler_opt.problems.superopt.program import MAX_LENGTH, Instruction, Program
from compiler_opt.problems.superopt.proposals import Pools
from compiler_opt.problems.superopt.registers import FIRST_CELL, FIRST_FLAG
from compiler_opt.problems.superopt.source import AssemblyError
from compiler_opt.problems.superopt.target import Target

_WORST = (2**63 - 1, 2**63 - 1)
_CURRENT, _BEST, _LATEST, _SCORED = range(4)
_RESERVE_CASES = 2048
# How many counterexamples may join the active cases before the oldest leave.
_MAX_LEARNED = 64


class IllFormedError(AssemblyError):
    """A program cannot be encoded, or reads something undefined, at `instruction` or at its end."""

    def __init__(self, message: str, instruction: Instruction | None = None) -> None:
        super().__init__(message)
        self.instruction = instruction


@dataclasses.dataclass(frozen=True)
class Score:
    """A program, less its dead instructions, as the engine sees it.

    Attributes:
      passes: Whether it is right on every case, the reserve included.
      live_in, reads, writes: Locations.
    """

    terms: Mapping[str, int]
    cost: int
    passes: bool
    live_in: frozenset[int]
    reads: frozenset[int]
    writes: frozenset[int]
    hash: int


@dataclasses.dataclass(frozen=True)
class ChainConfig:
    """How a chain moves. See Settings in native/Chain.h."""

    pools: Pools
    beta: float = 1.0
    strictness: int = 1
    shortcuts: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class Snapshot:
    """A chain at one moment. `best` is the cost and the tie-break of its best program."""

    program: Program
    walk: ChainConfig
    random_state: int
    active: np.ndarray
    best: tuple[int, int]


class Engine:
    """Every proposal is scored on the active cases, and a new best also on the reserve.

    A reserve case that catches a would-be best becomes active.
    """

    def __init__(
        self, toolchain: Toolchain, target: Target, cost: Cost, seed: int = 0, num_cases: int = 32
    ) -> None:
        self.target, self.cost = target, cost
        self.progress = wire.Progress()
        self._library = wire.library(toolchain)
        self._layout = target.layout
        self._buffer = np.zeros(MAX_LENGTH, wire.ENCODED)
        self._num_cases = num_cases
        everything = range(len(self._layout.bits))
        declared = {location for part in target.def_in for location in part.locations}
        # Compilers do read registers whose value cannot matter, so what the target reads counts
        # as defined. Finding that out takes a first chain for which all but the flags are.
        flags = set(range(FIRST_FLAG, FIRST_CELL))
        self._create(declared | (set(everything) - flags), set(everything), [])
        original = self.score(target.program)
        hashes = [self.score(program).hash for program in target.non_goals]
        self._create(declared | original.live_in, original.writes, hashes)
        self._set_first_cases(np.random.default_rng(seed))
        self.original = self.score(target.program)

    def _create(self, defined: Set[int], writes: Set[int], hashes: list[int]) -> None:
        target, layout = self.target, self._layout
        outputs = [
            (mask, n, n < FIRST_FLAG and n not in target.preserved)
            for n, mask in target.outputs.items()
        ]
        self._tables = tables = (
            wire.form_table(self._library),
            wire.slot_table(layout),
            np.array(layout.bits, np.uint8),
            np.array(outputs, wire.OUTPUT),
            wire.token_table(self.cost),
            np.array(hashes, np.uint64),
        )
        forms, slots, bits, *pointers = (table.ctypes.data for table in tables)
        architecture = wire.Architecture(forms, slots, len(layout.slots), bits, len(layout.bits))
        sets = (wire.split_set(sum(1 << n for n in locations)) for locations in (defined, writes))
        goal = wire.Goal(*pointers, *map(len, tables[3:]), self.cost.monotone, *sets)
        self._chain = self._library.createChain(ctypes.byref(architecture), ctypes.byref(goal))
        weakref.finalize(self, self._library.destroyChain, self._chain)

    def _set_first_cases(self, rng: np.random.Generator) -> None:
        usable = np.zeros((0, len(self._layout.bits)), np.uint64)
        for _ in range(8):
            cases = draw_cases(self.target, rng, _RESERVE_CASES + self._num_cases)
            usable = np.concatenate([usable, cases[~self.execute(self.target.program, cases)[1]]])
            if len(usable) >= _RESERVE_CASES // 2 + self._num_cases:
                break
        if not len(usable):
            raise AssemblyError(
                f"{self.target.name} faults in a division on every input tried. "
                "Check that it sets %rdx, and check --def_in."
            )
        self._reserve_blocks = self._pack(usable)
        self.reserve = usable
        self.set_active(usable[: self._num_cases])

    def _pack(self, cases: np.ndarray) -> tuple[wire.Cases, np.ndarray, np.ndarray]:
        results, _ = self.execute(self.target.program, cases)
        inputs, expected = map(wire.to_blocks, (cases, results[:, list(self.target.outputs)]))
        return wire.Cases(inputs.ctypes.data, expected.ctypes.data, len(cases)), inputs, expected

    def set_active(self, cases: np.ndarray) -> None:
        self._active_blocks = self._pack(cases)
        self.active = cases
        packed = (ctypes.byref(blocks[0]) for blocks in (self._active_blocks, self._reserve_blocks))
        self._library.setCases(self._chain, *packed)

    def _activate(self, case: np.ndarray) -> None:
        # Counterexamples go first, where they reject a proposal soonest.
        learned = max(0, len(self.active) - self._num_cases)
        kept = self.active[: min(learned, _MAX_LEARNED - 1)]
        self.set_active(np.concatenate([case[None], kept, self.active[learned:]]))

    def add_counterexample(self, case: np.ndarray) -> None:
        self.reserve = np.concatenate([case[None], self.reserve])
        self._reserve_blocks = self._pack(self.reserve)
        self._activate(case)

    def execute(self, program: Program, cases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the state that `program` leaves each case in, and which cases faulted."""
        code = wire.encode(program, self._layout)
        states, faults = wire.to_blocks(cases), wire.to_blocks(np.zeros((len(cases), 1), np.uint64))
        arrays = (states.ctypes.data, faults.ctypes.data, len(states))
        if not self._library.execute(self._chain, code.ctypes.data, len(code), *arrays):
            raise IllFormedError("The program cannot be encoded, or reads an undefined flag.")
        return wire.from_blocks(states, len(cases)), wire.from_blocks(faults, len(cases))[:, 0] != 0

    def inspect(self, instructions: Sequence[Instruction]) -> np.ndarray:
        """Returns a row for each: its bytes or -1, its latency, and its undefined flags as bits."""
        code, rows = wire.encode(instructions, self._layout), np.zeros((len(instructions), 3), "i8")
        self._library.inspect(self._chain, code.ctypes.data, len(code), rows.ctypes.data)
        return rows

    def score(self, program: Program) -> Score:
        code, out = wire.encode(program, self._layout), wire.Description()
        if not self._library.describe(self._chain, code.ctypes.data, len(code), ctypes.byref(out)):
            raise self._ill_formed(program, out.culprit)
        terms = dict(zip(TERMS, out.terms, strict=True))
        passes = out.failed_case < 0 and not terms["correctness"]
        sets = wire.join_set(out.live_in), wire.join_set(out.reads), wire.join_set(out.writes)
        return Score(terms, out.cost, passes, *sets, out.hash)

    def without_dead_code(self, program: Program) -> Program:
        self.score(program)
        return self._programs(_SCORED)[0]

    def _ill_formed(self, program: Program, culprit: int) -> IllFormedError:
        if culprit < 0:
            return IllFormedError("The program jumps backwards.")
        if culprit == len(program):
            return IllFormedError("A flag in --live_out is undefined at the end. Leave it out.")
        instruction = program[culprit]
        if self.inspect([instruction])[0, 0] < 0:
            message = "x86-64 cannot encode these operands, or the slot is not aligned for them."
        else:
            message = "This reads a flag that may be undefined. Set it, or add it to --def_in."
        return IllFormedError(message, instruction)

    def cost_of(self, terms: Mapping[str, int]) -> int:
        values = np.array([terms.get(name, 0) for name in TERMS], np.int64)
        return self._library.costOf(self._chain, values.ctypes.data)

    def cost_units(self) -> tuple[float, float]:
        """Returns roughly what one instruction adds to the cost, and what one wrong bit adds."""
        terms = self.original.terms
        typical = {"size": 10, "measured": 10, "latency": 10, "binsize": 30}
        larger = {**terms, **{name: terms[name] + more for name, more in typical.items()}}
        wrong = {**terms, "correctness": 100}
        instruction, error = (self.cost_of(t) - self.cost_of(terms) for t in (larger, wrong))
        return max(1.0, instruction / 10), max(1.0, error / 100)

    def snapshot(self) -> Snapshot:
        best = (self.progress.best_cost, self.progress.tie_break)
        return Snapshot(
            self.current(False), self.walk, self.progress.random_state, self.active, best
        )

    def resume(self, snapshot: Snapshot) -> None:
        """The chain goes on as it did after `snapshot`. Only `finds` starts afresh."""
        self.set_active(snapshot.active)
        self.restart(snapshot.program, snapshot.walk, snapshot.random_state, snapshot.best)

    def restart(
        self, program: Program, walk: ChainConfig, seed: int, to_beat: tuple[int, int] = _WORST
    ) -> None:
        """Starts the chain at `program`, and forgets its finds."""
        pools, code = walk.pools, wire.encode(program, self._layout)
        arrays = (pools.forms, pools.constants, pools.mixture)
        settings = wire.Settings(
            *(array.ctypes.data for array in arrays),
            *map(len, arrays),
            pools.registers,
            pools.max_length,
            isa.index_of(isa.form_named("nop")),
            walk.beta,
            walk.strictness,
            walk.shortcuts,
            *to_beat,
        )
        if not self._library.restart(
            self._chain, code.ctypes.data, len(code), ctypes.byref(settings), seed
        ):
            self.score(program)
        self.walk = walk
        self.advance(1, 0)

    def advance(self, transforms: int, count: int) -> None:
        """Makes `count` proposals, each by a random one of `transforms`, which is a set of bits."""
        end = self.progress.proposals + count
        while True:
            left = end - self.progress.proposals
            failed = self._library.advance(
                self._chain, transforms, left, ctypes.byref(self.progress)
            )
            if failed < 0:
                return
            self._activate(self.reserve[failed])

    def current_code(self) -> np.ndarray:
        """Returns the chain's live instructions as `wire.ENCODED` rows, without decoding them."""
        return self._fetch(_CURRENT)[0]

    def current(self, live_only: bool = True) -> Program:
        return wire.decode(self._fetch(_CURRENT, live_only)[0], self._layout)

    def finds(self, latest: bool = True) -> list[Program]:
        """Returns the best program since the restart, then the last one that cost the same."""
        return self._programs(_BEST) + (self._programs(_LATEST) if latest else [])

    def _programs(self, which: int) -> list[Program]:
        return [wire.decode(code, self._layout) for code in self._fetch(which)]

    def _fetch(self, which: int, live_only: bool = True) -> list[np.ndarray]:
        """Returns that program, if the chain has one."""
        size = self._library.fetch(self._chain, which, live_only, self._buffer.ctypes.data)
        return [] if size < 0 else [self._buffer[:size].copy()]
