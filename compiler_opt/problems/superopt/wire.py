"""Builds and loads the C++ in native/, and lays out data as it expects."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import platform
import re
from collections.abc import Sequence
from ctypes import c_char_p, c_double, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from compiler_opt.compiler import native
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt import isa
from compiler_opt.problems.superopt.cost import OPERATORS, TERMS, Cost
from compiler_opt.problems.superopt.isa import Form, Kind
from compiler_opt.problems.superopt.layout import Layout
from compiler_opt.problems.superopt.program import (
    Address,
    Immediate,
    Instruction,
    Label,
    Operand,
    Program,
    Register,
    Slot,
)

LANES = 8
_NO_REGISTER = 255
_ENCODINGS = ("plain", "mov", "alu", "test", "shift", "imul", "xchg", "jump", "sse", "vex2", "vex3")

ENCODED = np.dtype([("constant", "i8"), ("form", "u8"), ("operands", "u1", (4, 4))])
SLOT = np.dtype("i4, u1, u1, u1, u1")
OUTPUT = np.dtype("u8, u4, u4")


class Architecture(ctypes.Structure):
    _fields_ = (
        ("forms", c_void_p),
        ("slots", c_void_p),
        ("num_slots", c_int32),
        ("location_bits", c_void_p),
        ("num_locations", c_int32),
    )


class Goal(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("outputs", "expression", "nongoal_hashes")),
        *((name, c_int32) for name in ("num_outputs", "num_tokens", "num_nongoals", "monotone")),
        *((name, c_uint64 * 2) for name in ("defined_in", "target_writes")),
    )


class Cases(ctypes.Structure):
    _fields_ = (("inputs", c_void_p), ("expected", c_void_p), ("count", c_int64))


class Settings(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("forms", "constants", "mixture")),
        *((name, c_int32) for name in ("num_forms", "num_constants", "num_mixture")),
        ("registers", c_uint32),
        *((name, c_int32) for name in ("max_length", "nop_form")),
        ("beta", c_double),
        *((name, c_int64) for name in ("strictness", "shortcuts", "best_cost", "tie_break")),
    )


class Progress(ctypes.Structure):
    _fields_ = (
        ("random_state", c_uint64),
        *((name, c_int64) for name in ("cost", "correctness", "best_cost", "tie_break")),
        *((name, c_int64) for name in ("possible", "length")),
        *((name, c_int64) for name in ("proposals", "valid", "accepted", "blocks_run")),
    )


class Description(ctypes.Structure):
    _fields_ = (
        ("terms", c_int64 * len(TERMS)),
        *((name, c_int64) for name in ("cost", "failed_case", "culprit")),
        ("hash", c_uint64),
        *((name, c_uint64 * 2) for name in ("live_in", "reads", "writes")),
    )


# The result, then the arguments: p is a pointer, i and u are 64-bit integers.
_SIGNATURES = {
    "operationNames": "s",
    "createChain": "ppp",
    "destroyChain": "-p",
    "setCases": "-ppp",
    "restart": "ippipu",
    "advance": "ipiip",
    "fetch": "ipiip",
    "describe": "ippip",
    "costOf": "ipp",
    "inspect": "-ppip",
    "execute": "ippippi",
}


def _host_flags() -> list[str]:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() and platform.machine() == "x86_64" else ""
    features = re.search(r"^flags.*", text, re.MULTILINE)
    if not features:
        return []
    # Machines that share a cache may differ, so the flags must name this CPU.
    host = hashlib.sha256(features[0].encode()).hexdigest()[:12]
    return ["-march=native", "-mprefer-vector-width=512", f"-DHOST_CPU_{host}"]


@functools.cache
def library(toolchain: Toolchain) -> ctypes.CDLL:
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-exceptions"]
    flags += ["-Wno-psabi", *_host_flags()]
    path = native.build(toolchain, "superopt.so", Path(__file__).with_name("native"), flags)
    loaded = ctypes.CDLL(str(path))
    types = {"p": c_void_p, "i": c_int64, "u": c_uint64}
    for name, signature in _SIGNATURES.items():
        result, arguments = signature[0], signature[1:]
        function = getattr(loaded, name)
        function.restype = c_char_p if result == "s" else types.get(result)
        function.argtypes = [types[letter] for letter in arguments]
    return loaded


@functools.cache
def form_table(loaded: ctypes.CDLL) -> np.ndarray:
    operations = loaded.operationNames().decode().split()
    return np.array([_form_row(form, operations) for form in isa.forms()], np.uint8)


def _form_row(form: Form, operations: list[str]) -> list[int]:
    def flag_bits(flags: frozenset[str]) -> int:
        return sum(1 << isa.FLAGS.index(flag) for flag in flags)

    parameters = form.parameters
    wide = any(p.bits == 64 and p.kinds & Kind.REGISTER for p in parameters)
    # ModRM's r/m field holds the operand that may be memory, or else the first register.
    may_be_memory = [n for n, p in enumerate(parameters) if p.kinds & Kind.SLOT]
    registers = [n for n, p in enumerate(parameters) if p.kinds != Kind.IMMEDIATE]
    if form.operation == "VMov" and parameters[1].kinds == Kind.REGISTER:
        registers.reverse()
    row = [operations.index(form.operation), form.variant, form.bits, len(parameters)]
    row += map(flag_bits, (form.flags_read, form.flags_written, form.flags_undefined))
    row += [form.latency, _ENCODINGS.index(form.encoding), form.fixed_bytes, wide]
    row.append([*may_be_memory, *registers, 0][0])
    for p in parameters:
        fixed = _NO_REGISTER if p.fixed is None else p.fixed
        row += [p.kinds, p.bits, p.read, p.written, fixed, p.implied, p.byte_immediate, p.aligned]
    return row + [0] * 8 * (4 - len(parameters))


def slot_table(layout: Layout) -> np.ndarray:
    rows = []
    for offset, bits in layout.slots:
        cells = layout.cells_of(offset, bits)
        rows.append((offset, bits, cells[0], len(cells), (offset, bits) in layout.writable))
    return np.array(rows, SLOT)


def token_table(cost: Cost) -> np.ndarray:
    def row(token: int | str) -> tuple[int, int]:
        if isinstance(token, int):
            return 0, token
        return (1, TERMS.index(token)) if token in TERMS else (2 + OPERATORS.index(token), 0)

    return np.array([row(token) for token in cost.postfix], np.int64)


def split_set(locations: int) -> ctypes.Array[c_uint64]:
    return (c_uint64 * 2)(locations % 2**64, locations >> 64)


def join_set(halves: Sequence[int]) -> frozenset[int]:
    locations = halves[1] << 64 | halves[0]
    return frozenset(n for n in range(locations.bit_length()) if locations >> n & 1)


def to_blocks(cases: np.ndarray) -> np.ndarray:
    """Turns [case, word] into [block, word, lane], padded with zeros and aligned to 64 bytes."""
    count, words = cases.shape
    blocks = -(-count // LANES)
    padded = np.zeros((blocks * LANES, words), np.uint64)
    padded[:count] = cases
    spare = np.empty(padded.size + LANES, np.uint64)
    start = -spare.ctypes.data % 64 // 8
    aligned = spare[start : start + padded.size].reshape(blocks, words, LANES)
    aligned[:] = padded.reshape(blocks, LANES, words).swapaxes(1, 2)
    return aligned


def from_blocks(blocks: np.ndarray, count: int) -> np.ndarray:
    return blocks.swapaxes(1, 2).reshape(-1, blocks.shape[1])[:count]


def encode(program: Sequence[Instruction], layout: Layout) -> np.ndarray:
    rows = []
    for instruction in program:
        constant, fields = 0, [(0, 0, 0, 0)] * 4
        for n, operand in enumerate(instruction.operands):
            number, index, scale = 0, 0, 0
            match operand:
                case Register() | Label():
                    number = operand.number
                case Immediate():
                    constant = operand.value
                case Slot():
                    bits = instruction.form.parameters[n].bits
                    number = layout.slots.index((operand.offset, bits))
                case Address():
                    number = _NO_REGISTER if operand.base is None else operand.base
                    index = _NO_REGISTER if operand.index is None else operand.index
                    scale, constant = operand.scale, operand.displacement
            fields[n] = (operand.kind, number, index, scale)
        rows.append((constant, isa.index_of(instruction.form), fields))
    return np.array(rows, ENCODED)


def decode(code: np.ndarray, layout: Layout) -> Program:
    def operand(constant: int, kind: int, number: int, index: int, scale: int) -> Operand:
        if kind == Kind.IMMEDIATE:
            return Immediate(constant)
        if kind == Kind.SLOT:
            return Slot(layout.slots[number][0])
        if kind == Kind.ADDRESS:
            base, scaled = (None if n == _NO_REGISTER else n for n in (number, index))
            return Address(base, scaled, scale, constant)
        return Label(number) if kind == Kind.LABEL else Register(number, Kind(kind))

    forms = isa.forms()
    return tuple(
        Instruction(forms[form], tuple(operand(constant, *f) for f in fields if f[0]))
        for constant, form, fields in zip(
            *(code[name].tolist() for name in ("constant", "form", "operands")), strict=True
        )
    )
