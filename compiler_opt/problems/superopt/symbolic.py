"""Runs a program on a machine state of z3 terms."""

from __future__ import annotations

import z3

from compiler_opt.problems.superopt import semantics
from compiler_opt.problems.superopt.isa import FLAGS, Kind, Parameter
from compiler_opt.problems.superopt.layout import Layout
from compiler_opt.problems.superopt.program import (
    Address,
    Immediate,
    Instruction,
    Operand,
    Program,
    Register,
    Slot,
)
from compiler_opt.problems.superopt.registers import FIRST_FLAG, FIRST_XMM
from compiler_opt.problems.superopt.semantics import Arithmetic, Truth, Value, join, resize
from compiler_opt.problems.superopt.vector_semantics import vector_effect


def unknown_state(layout: Layout) -> list[Value]:
    return [z3.BitVec(f"in{location}", bits) for location, bits in enumerate(layout.bits)]


class SymbolicMachine:
    """`words` holds a term for each location. An undefined flag is a fresh unknown."""

    def __init__(self, layout: Layout, words: list[Value], arithmetic: Arithmetic) -> None:
        self.words = list(words)
        self.faulted: Truth = z3.BoolVal(False)
        self._layout = layout
        self._arithmetic = arithmetic
        # When control reaches this instruction; None before the first jump.
        self._active: Truth | None = None
        self._waiting: dict[Operand, list[Truth]] = {}

    def run(self, program: Program) -> SymbolicMachine:
        for instruction in program:
            if instruction.form.is_control:
                self._control(instruction)
            else:
                self._compute(instruction)
        return self

    def _flags(self) -> dict[str, Truth]:
        return {name: self.words[FIRST_FLAG + n] == 1 for n, name in enumerate(FLAGS)}

    def _control(self, instruction: Instruction) -> None:
        form = instruction.form
        active = z3.BoolVal(True) if self._active is None else self._active
        if form.operation == "Label":
            self._active = z3.Or(active, *self._waiting.pop(instruction.operands[0], []))
            return
        taken = z3.BoolVal(True)
        if form.operation == "Branch":
            taken = semantics.condition(form.variant, self._flags())
        if form.operation != "Return":
            self._waiting.setdefault(instruction.operands[0], []).append(z3.And(active, taken))
        self._active = z3.And(active, z3.Not(taken))

    def _compute(self, instruction: Instruction) -> None:
        form = instruction.form
        for name in form.flags_undefined:
            self._store(FIRST_FLAG + FLAGS.index(name), z3.FreshConst(z3.BitVecSort(1)))
        if form.operation == "Nop":
            return
        pairs = list(zip(instruction.operands, form.parameters, strict=True))
        inputs = [self._read(operand, p.bits) for operand, p in pairs if p.read]
        if form.is_vector:
            effect = vector_effect(form, inputs, self._arithmetic)
        else:
            flags = self._flags() if form.flags_read else {}
            effect = semantics.scalar_effect(form, inputs, flags, self._arithmetic)
        if effect.fault is not None:
            reached = effect.fault if self._active is None else z3.And(self._active, effect.fault)
            self.faulted = z3.Or(self.faulted, reached)
        destinations = [(operand, p) for operand, p in pairs if p.written]
        for (operand, parameter), result in zip(destinations, effect.results, strict=False):
            self._write(operand, parameter, result, effect.writes)
        for name in sorted(form.flags_written):
            flag = effect.flags.get(name)
            flag = semantics.usual_flag(name, effect.results[0]) if flag is None else flag
            location = FIRST_FLAG + FLAGS.index(name)
            self._store(location, semantics.number(flag, 1), effect.flags_change)

    def _read(self, operand: Operand, bits: int) -> Value:
        match operand:
            case Register(number, Kind.HIGH_BYTE):
                return z3.Extract(15, 8, self.words[number])
            case Register(number, Kind.REGISTER):
                return resize(self.words[number], bits)
            case Immediate(value):
                return z3.BitVecVal(value, bits)
            case Address(base, index, scale, displacement):
                total = z3.BitVecVal(displacement, bits)
                if base is not None:
                    total += resize(self.words[base], bits)
                if index is not None:
                    total += resize(self.words[index], bits) * scale
                return total
        return resize(join([self.words[n] for n in self._locations(operand, bits)]), bits)

    def _locations(self, operand: Operand, bits: int) -> list[int]:
        if isinstance(operand, Slot):
            return self._layout.cells_of(operand.offset, bits)
        assert isinstance(operand, Register)
        return [FIRST_XMM + 2 * operand.number, FIRST_XMM + 2 * operand.number + 1]

    def _write(
        self, operand: Operand, parameter: Parameter, value: Value, when: Truth | None
    ) -> None:
        bits = parameter.bits
        if not isinstance(operand, Register) or operand.kind == Kind.XMM:
            low = 0
            for location in self._locations(operand, bits):
                width = self._layout.bits[location]
                self._store(location, z3.Extract(low + width - 1, low, value))
                low += width
            return
        old, value = self.words[operand.number], resize(value, bits)
        if operand.kind == Kind.HIGH_BYTE:
            value = z3.Concat(z3.Extract(63, 16, old), value, resize(old, 8))
        elif bits < 32:
            value = z3.Concat(z3.Extract(63, bits, old), value)
        if when is not None and bits == 32:
            # Processors differ on whether a bit scan of zero clears the upper half.
            kept = z3.If(z3.Bool("scan_clears_upper_half"), old & 0xFFFFFFFF, old)
            self._store(operand.number, kept)
        self._store(operand.number, resize(value, 64), when)

    def _store(self, location: int, value: Value, when: Truth | None = None) -> None:
        for guard in (when, self._active):
            if guard is not None:
                value = z3.If(guard, value, self.words[location])
        self.words[location] = value
