"""Proves with z3 that a rewrite equals its target, or finds an input on which it does not."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import z3

from compiler_opt.problems.superopt.program import Program
from compiler_opt.problems.superopt.semantics import Arithmetic, Truth, Value
from compiler_opt.problems.superopt.symbolic import SymbolicMachine, unknown_state
from compiler_opt.problems.superopt.target import Target

# Effort is in z3's own units of work, so that an outcome does not depend on the machine's load.
FULL_EFFORT = 60_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Outcome:
    """Proved; or refuted, with a machine state that shows it; or neither, if z3 gave up."""

    proved: bool
    counterexample: np.ndarray | None = None


class Prover:
    def __init__(
        self, target: Target, seconds_left: Callable[[], float] = lambda: math.inf
    ) -> None:
        self._target = target
        self._seconds_left = seconds_left
        self._inputs = unknown_state(target.layout)
        self._originals: dict[bool, tuple[SymbolicMachine, Arithmetic]] = {}

    def prove(self, rewrite: Program, effort: int = FULL_EFFORT) -> Outcome:
        """First with products and quotients opaque, which settles rewrites that keep them."""
        for opaque in (True, False):
            differs, exact = self._difference(rewrite, opaque)
            solver = z3.SolverFor("QF_BV" if exact else "QF_UFBV")
            # Left to itself, z3 would swallow Ctrl-C.
            solver.set(rlimit=effort, ctrl_c=False)
            if (seconds := self._seconds_left()) < 1e6:
                solver.set(timeout=max(1, int(1000 * seconds)))
            solver.add(differs)
            answer = solver.check()
            if answer == z3.unsat:
                return Outcome(proved=True)
            if exact:
                return Outcome(False, self._case(solver.model()) if answer == z3.sat else None)
        raise AssertionError("The second attempt is always exact.")

    def _difference(self, rewrite: Program, opaque: bool) -> tuple[Truth, bool]:
        """Returns when the two differ, and whether nothing was made opaque to say so."""
        layout = self._target.layout
        if opaque not in self._originals:
            first = Arithmetic(opaque)
            machine = SymbolicMachine(layout, self._inputs, first).run(self._target.program)
            self._originals[opaque] = machine, first
        (original, first), second = self._originals[opaque], Arithmetic(opaque)
        new = SymbolicMachine(layout, self._inputs, second).run(rewrite)
        differences = [
            _masked(original.words[location], mask) != _masked(new.words[location], mask)
            for location, mask in self._target.outputs.items()
        ]
        wrong = z3.And(z3.Not(original.faulted), z3.Or(new.faulted, *differences))
        exact = not (first.hid_something or second.hid_something)
        return z3.And(wrong, *first.facts, *second.facts), exact

    def _case(self, model: z3.ModelRef) -> np.ndarray:
        values = [model.eval(word, model_completion=True).as_long() for word in self._inputs]
        return np.array(values, np.uint64)


def _masked(word: Value, mask: int) -> Value:
    # An extract lets z3 narrow the arithmetic beneath it; a bitwise and would not.
    return word & mask if mask & (mask + 1) else z3.Extract(mask.bit_length() - 1, 0, word)
