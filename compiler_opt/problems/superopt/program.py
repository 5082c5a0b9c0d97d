"""Programs, and how they are printed in AT&T syntax.

A program never moves %rsp, only jumps forwards, and returns when it runs off its end.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import ClassVar

from compiler_opt.problems.superopt import registers
from compiler_opt.problems.superopt.isa import Form, Kind

MAX_LENGTH, MAX_LABELS = 512, 64
RED_ZONE_BYTES = 128


@dataclasses.dataclass(frozen=True)
class Register:
    """A register, a high byte or an xmm register. The instruction's form gives the width."""

    number: int
    kind: Kind = Kind.REGISTER


@dataclasses.dataclass(frozen=True)
class Immediate:
    value: int
    kind: ClassVar[Kind] = Kind.IMMEDIATE


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stack memory, at `offset` from %rsp on entry."""

    offset: int
    kind: ClassVar[Kind] = Kind.SLOT


@dataclasses.dataclass(frozen=True)
class Address:
    base: int | None
    index: int | None
    scale: int
    displacement: int
    kind: ClassVar[Kind] = Kind.ADDRESS


@dataclasses.dataclass(frozen=True)
class Label:
    number: int
    kind: ClassVar[Kind] = Kind.LABEL


Operand = Register | Immediate | Slot | Address | Label


@dataclasses.dataclass(frozen=True)
class Instruction:
    """A form with an operand for each parameter, implied ones too. `line` is where it was read."""

    form: Form
    operands: tuple[Operand, ...] = ()
    line: int = dataclasses.field(default=0, compare=False)


Program = tuple[Instruction, ...]


def slots_of(program: Sequence[Instruction], only_written: bool = False) -> set[tuple[int, int]]:
    """Returns the offset and the bits of each stack slot that `program` names."""
    return {
        (operand.offset, parameter.bits)
        for instruction in program
        for operand, parameter in zip(
            instruction.operands, instruction.form.parameters, strict=True
        )
        if isinstance(operand, Slot) and (parameter.written or not only_written)
    }


def format_instruction(instruction: Instruction, label_prefix: str = ".L", frame: int = 0) -> str:
    """Returns one line, for when %rsp is `frame` bytes below where it was on entry."""
    form, mnemonic = instruction.form, instruction.form.mnemonic
    words = []
    for operand, parameter in zip(instruction.operands, form.parameters, strict=True):
        match operand:
            case _ if parameter.implied:
                pass
            case Register(number, kind):
                words.append(str(registers.part_of(kind, number, parameter.bits)))
            case Immediate(value):
                words.append(f"${value}")
                mnemonic = mnemonic if -(2**31) <= value < 2**31 else "movabsq"
            case Slot(offset):
                words.append(f"{offset + frame or ''}(%rsp)")
            case Address():
                words.append(_format_address(operand))
            case Label(number):
                words.append(f"{label_prefix}{number}")
    if form.operation == "Label":
        return f"{words[0]}:"
    return f"\t{mnemonic}\t{', '.join(words)}".rstrip()


def _format_address(address: Address) -> str:
    def name(number: int | None) -> str:
        return "" if number is None else str(registers.part_of(Kind.REGISTER, number))

    if address.base is None and address.index is None:
        return str(address.displacement)
    index = "" if address.index is None else f",{name(address.index)}"
    scale = f",{address.scale}" if index and (address.scale > 1 or address.base is None) else ""
    return f"{address.displacement or ''}({name(address.base)}{index}{scale})"


def format_body(
    program: Program, label_prefix: str = ".L", *, red_zone: bool = True, unwind: bool = False
) -> list[str]:
    """Returns the lines of a function's body, without nops and with its closing `ret`.

    Slots that no red zone covers get a frame, which `unwind` describes with CFI directives.
    """
    depth = -min((offset for offset, _ in slots_of(program)), default=0)
    frame = max(0, depth - RED_ZONE_BYTES * red_zone)

    def move_stack(down: int) -> list[str]:
        cfi = [f"\t.cfi_adjust_cfa_offset {down}"] if unwind else []
        return [f"\tleaq\t{-down}(%rsp), %rsp", *cfi] if down else []

    lines = move_stack(frame)
    leaves_early = False
    for instruction in program:
        if frame and instruction.form.operation == "Return":
            lines.append(f"\tjmp\t{label_prefix}exit")
            leaves_early = True
        elif instruction.form.operation != "Nop":
            lines.append(format_instruction(instruction, label_prefix, frame))
    return [*lines, *[f"{label_prefix}exit:"] * leaves_early, *move_stack(-frame), "\tret"]


def format_program(program: Program) -> str:
    return "\n".join(line.strip().replace("\t", " ") for line in format_body(program))
