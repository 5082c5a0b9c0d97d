"""This CPU as an independent executor, and random instructions to try on it."""

import subprocess
from pathlib import Path

import numpy as np
import z3

from compiler_opt.problems.superopt import isa, registers
from compiler_opt.problems.superopt.cases import awkward_values
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.isa import Kind
from compiler_opt.problems.superopt.program import Address, Immediate, Instruction, Register, Slot
from compiler_opt.problems.superopt.registers import FIRST_CELL, FIRST_FLAG
from compiler_opt.problems.superopt.semantics import Arithmetic
from compiler_opt.problems.superopt.symbolic import SymbolicMachine
from compiler_opt.problems.superopt.target import Target

FLAG_BITS = np.array([0, 2, 6, 7, 11], np.uint64)
GENERAL = [n for n in range(16) if n != registers.RSP]
# They overlap in several ways, and one is not aligned.
OFFSETS = {8: [-24, -21], 16: [-24, -18], 32: [-24, -20, -22], 64: [-24, -16], 128: [-24, -44]}


def run_on_cpu(toolchain, folder, snippets, layout, cases):
    """Runs snippet n on cases[n], which is [case, location]. Returns the states and the faults."""
    lines = [".text"]
    for number, body in enumerate(snippets):
        lines += [f"snippet{number}:", *body]
    lines += [".data", ".globl Snippets", "Snippets:"]
    lines += [f".quad snippet{number}" for number in range(len(snippets))]
    (folder / "snippets.s").write_text("\n".join([*lines, '.section .note.GNU-stack,""\n']))
    harness = Path(__file__).with_name("harness.c")
    subprocess.run([toolchain.clang, harness, "snippets.s"], cwd=folder, check=True)

    flat = cases.reshape(-1, cases.shape[-1])
    records = np.zeros((len(flat), 3 + FIRST_FLAG + 16), np.uint64)
    records[:, 0] = np.repeat(np.arange(len(snippets)), cases.shape[1])
    records[:, 2] = (flat[:, FIRST_FLAG:FIRST_CELL] << FLAG_BITS).sum(axis=1)
    records[:, 3 : 3 + FIRST_FLAG] = flat[:, :FIRST_FLAG]
    for location, (offset, bits) in enumerate(layout.cells, FIRST_CELL):
        as_bytes = flat[:, [location]].copy().view(np.uint8)
        records.view(np.uint8)[:, offset:][:, : bits // 8] = as_bytes[:, : bits // 8]
    run = subprocess.run(folder / "a.out", input=records.tobytes(), capture_output=True, check=True)

    records = np.frombuffer(run.stdout, np.uint64).reshape(records.shape)
    after = np.zeros_like(flat)
    after[:, :FIRST_FLAG] = records[:, 3 : 3 + FIRST_FLAG]
    after[:, FIRST_FLAG:FIRST_CELL] = records[:, [2]] >> FLAG_BITS & np.uint64(1)
    for location, (offset, bits) in enumerate(layout.cells, FIRST_CELL):
        cell = records.view(np.uint8)[:, offset:][:, : bits // 8]
        after.view(np.uint8)[:, 8 * location :][:, : bits // 8] = cell
    return after.reshape(cases.shape), records[:, 1].reshape(cases.shape[:2]) != 0


def run_in_z3(layout, program, case):
    """Returns each location's value, or None where the model leaves it open, and the fault."""
    words = [_constant(int(value), bits) for value, bits in zip(case, layout.bits, strict=True)]
    machine = SymbolicMachine(layout, words, Arithmetic(opaque=False)).run(program)
    values = case.tolist()
    for location, (old, new) in enumerate(zip(words, machine.words, strict=True)):
        if new is not old:
            new = z3.simplify(new)
            values[location] = new.as_long() if z3.is_bv_value(new) else None
    return values, z3.is_true(z3.simplify(machine.faulted))


_CONSTANTS = {}


def _constant(value, bits):
    if (value, bits) not in _CONSTANTS:
        _CONSTANTS[value, bits] = z3.BitVecVal(value, bits)
    return _CONSTANTS[value, bits]


def engine_with_every_slot(toolchain):
    loads = {8: "movb", 16: "movw", 32: "movl", 64: "movq", 128: "movdqu"}
    program = tuple(
        Instruction(
            isa.form_named(loads[bits]),
            (Slot(offset), Register(0, Kind.XMM if bits == 128 else Kind.REGISTER)),
        )
        for bits, offsets in OFFSETS.items()
        for offset in offsets
    )
    everything = tuple(map(registers.part_at, [*GENERAL, *range(16, FIRST_CELL)]))
    return Engine(toolchain, Target("all", program, everything, everything), parse_cost("size"))


def random_states(layout, rng, count):
    """Words are awkward as one number, as several, or equal to another word."""
    shape = (count, len(layout.bits))
    choices = []
    for bits in (8, 16, 32, 64):
        parts = awkward_values(rng, count * shape[1] * 64 // bits, bits)
        choices.append(parts.astype(f"u{bits // 8}").view(np.uint64).reshape(shape))
    states = np.choose(rng.integers(0, 4, (count, 1)), choices)
    states = np.where(rng.random((count, 1)) < 0.1, states[:, :1], states)
    states[:, FIRST_FLAG:FIRST_CELL] = rng.integers(0, 2, (count, 5))
    return states & np.array([2**bits - 1 for bits in layout.bits], np.uint64)


def random_instruction(form, rng, kinds=None):
    """May be one that cannot be encoded. `kinds` fixes what each operand is."""
    # Few registers, so that operands often coincide.
    pool = [0, *rng.choice(GENERAL, 2).tolist()]
    kinds = kinds or [rng.choice(kinds_of(parameter)) for parameter in form.parameters]
    operands = []
    for parameter, kind in zip(form.parameters, map(Kind, map(int, kinds)), strict=True):
        number = int(rng.choice(pool))
        if kind == Kind.SLOT:
            operands.append(Slot(int(rng.choice(OFFSETS[parameter.bits]))))
        elif kind == Kind.IMMEDIATE:
            bits = parameter.bits if form.encoding == "mov" else min(parameter.bits, 32)
            byte = rng.choice([0, 1, *rng.integers(0, [form.bits, form.bits, 20, 256])])
            operands.append(
                Immediate(int(byte) if parameter.byte_immediate else _signed(rng, bits))
            )
        elif kind == Kind.ADDRESS:
            base, index = (int(rng.choice(GENERAL)) if rng.random() < 0.7 else None for _ in "bi")
            base = number if base is None and index is None else base
            scale = 1 if index is None else 1 << int(rng.integers(4))
            operands.append(Address(base, index, scale, _signed(rng, 32)))
        elif parameter.fixed is not None:
            operands.append(Register(parameter.fixed, kind))
        else:
            operands.append(Register(number % 4 if kind == Kind.HIGH_BYTE else number, kind))
    return Instruction(form, tuple(operands))


def kinds_of(parameter):
    kinds = [kind for kind in Kind if kind and kind & parameter.kinds]
    return [k for k in kinds if k != Kind.HIGH_BYTE or parameter.fixed in (None, 0)]


def _signed(rng, bits):
    value = int(awkward_values(rng, 1, bits)[0])
    return value - (value >> (bits - 1) << bits)
