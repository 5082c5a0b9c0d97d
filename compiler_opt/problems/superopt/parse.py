"""Reads one AT&T instruction, as gcc, clang or a person spells it."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Sequence

from compiler_opt.core.errors import did_you_mean
from compiler_opt.problems.superopt import isa, registers
from compiler_opt.problems.superopt.isa import Form, Kind, Parameter
from compiler_opt.problems.superopt.program import (
    Address,
    Immediate,
    Instruction,
    Label,
    Operand,
    Register,
    Slot,
)
from compiler_opt.problems.superopt.registers import Part

# An operand as it is written: a register still has its width.
Written = Part | Immediate | Address | Slot | Label

_OTHER_FAMILY_NAMES = {
    "shl*": "sal*",
    "mov*": "movabs*",
    "movzb*": "movzx",
    "movzw*": "movzx",
    "movsb*": "movsx",
    "movsw*": "movsx",
    "movsl*": "movsx movsxd",
    "cbtw": "cbw",
    "cwtl": "cwde",
    "cltq": "cdqe",
    "cwtd": "cwd",
    "cltd": "cdq",
    "cqto": "cqo",
    "movq": "movd",
    "movaps": "movapd",
    "vmovaps": "vmovapd",
}
_SUFFIXES = {8: "b", 16: "w", 32: "l", 64: "q"}
_MEMORY = re.compile(r"([^()]*)(?:\(([^,()]*)(?:,([^,()]*)(?:,([^,()]*))?)?\))?")
_ONLY_STACK = (
    "The only memory supported is stack slots at fixed offsets. "
    "Pass the value in a register, or pick a function without pointers, tables or globals."
)


class BadInstruction(Exception):
    """Says what is wrong with an instruction. The caller adds where it is."""


def split(text: str) -> tuple[str, list[str]]:
    """Returns the mnemonic, with any `rep` prefix, and the text of each operand."""
    match = re.fullmatch(r"(rep[ez]? )?(\S+) ?(.*)", " ".join(text.split()), re.IGNORECASE)
    assert match
    mnemonic = ("rep " if match[1] else "") + match[2].lower()
    words = re.split(r",(?![^()]*\))", match[3].replace(" ", "")) if match[3] else []
    return mnemonic, words


def parse_operand(text: str) -> Written:
    if text.startswith("%") and ":" not in text:
        return _register(text)
    if text.startswith("$"):
        return Immediate(_number(text[1:]))
    if text.lower() in registers.BY_NAME or "[" in text:
        raise BadInstruction("This looks like Intel syntax. Write AT&T, as in `addl %esi, %edi`.")
    match = _MEMORY.fullmatch(text)
    if not match or not text:
        raise BadInstruction(f"Cannot read the operand {text!r}. Correct it.")
    displacement, base, index, scale = match.groups()
    if ":" in text or "%rip" in text.lower() or re.match(r"[A-Za-z_.]", displacement):
        raise BadInstruction(_ONLY_STACK)
    base_number, index_number = (_address_register(name) for name in (base, index))
    if scale not in (None, "", "1", "2", "4", "8") or index_number == registers.RSP:
        raise BadInstruction(f"{text} is not an x86-64 address. Correct its index or scale.")
    offset = _number(displacement) if displacement else 0
    return Address(base_number, index_number, int(scale or 1) if index else 1, offset)


def _register(text: str) -> Part:
    part = registers.BY_NAME.get(text.removeprefix("%").lower())
    if part is None or part.kind == Kind.NONE:
        raise BadInstruction(
            f"The register {text} is not supported. Use general-purpose registers and %xmm0 to "
            "%xmm15."
        )
    return part


def _address_register(text: str | None) -> int | None:
    if not text:
        return None
    if _register(text).bits != 64:
        raise BadInstruction(f"Addresses made of {text} are not supported. Use 64-bit registers.")
    return _register(text).number


def _number(text: str) -> int:
    match = re.fullmatch(
        r"([-+~]?)(?:(0[0-7]+)|(0x[\da-f]+|0b[01]+|0|[1-9]\d{0,19}))", text.lower()
    )
    if not match:
        raise BadInstruction(f"{text!r} is not a plain number. Write its value.")
    value = int(match[2], 8) if match[2] else int(match[3], 0)
    value = {"-": -value, "~": ~value}.get(match[1], value)
    return value - 2**64 if 2**63 <= value < 2**64 else value


@functools.cache
def _forms_by_spelling() -> dict[str, list[Form]]:
    table = collections.defaultdict(list)
    for form in isa.forms():
        families = [form.family, *_OTHER_FAMILY_NAMES.get(form.family, "").split()]
        if "?" in form.family:
            families = [form.family.replace("?", name) for name in isa.CONDITIONS[form.variant]]
        spellings = {form.mnemonic}
        for family in families:
            if "*" not in family:
                spellings.add(family)
            elif not form.is_vector:
                spellings |= {family.replace("*", _SUFFIXES[form.bits]), family.replace("*", "")}
        for spelling in spellings:
            table[spelling].append(form)
    # A string instruction, and not `movsb*` without its suffix.
    for spelling in ("movsb", "movsw", "movsl", ".label", ".frame"):
        del table[spelling]
    return dict(table)


def require_known(mnemonic: str) -> None:
    known = _forms_by_spelling()
    if mnemonic not in known:
        raise BadInstruction(
            f"The instruction {mnemonic!r} is not supported.{did_you_mean(mnemonic, known)} "
            "The superoptimizer takes integer instructions; see docs/superoptimizer.md."
        )


def first_form(mnemonic: str) -> Form | None:
    return next(iter(_forms_by_spelling().get(mnemonic, ())), None)


def match_form(mnemonic: str, operands: Sequence[Written], line: int = 0) -> Instruction:
    """Returns the one instruction that this mnemonic with these operands can mean."""
    require_known(mnemonic)
    matches = [
        Instruction(form, bound, line)
        for form in _forms_by_spelling()[mnemonic]
        if (bound := _bind(form, operands)) is not None
    ]
    if len({(m.form.bits, m.form.parameters[:1]) for m in matches if not m.form.is_vector}) > 1:
        raise BadInstruction(f"The operand size of {mnemonic!r} is unclear. Add b, w, l or q.")
    if matches:
        return matches[0]
    if any(isinstance(operand, Address) for operand in operands) and "lea" not in mnemonic:
        raise BadInstruction(_ONLY_STACK)
    raise BadInstruction(
        f"{mnemonic!r} is not supported with these operands. Check their number, sizes and range."
    )


def _bind(form: Form, written: Sequence[Written]) -> tuple[Operand, ...] | None:
    explicit = sum(not parameter.implied for parameter in form.parameters)
    pending = list(written)
    if len(pending) == explicit - 1 and pending:
        if form.encoding == "shift":
            pending.insert(0, Immediate(1))
        elif form.operation in ("Shld", "Shrd"):
            pending.insert(0, registers.BY_NAME["cl"])
        elif form.encoding == "imul":
            pending.append(pending[-1])
    if len(pending) != explicit or sum(isinstance(o, Slot) for o in pending) > 1:
        return None
    operands = []
    for parameter in form.parameters:
        if parameter.implied:
            assert parameter.fixed is not None
            operand: Operand | None = Register(parameter.fixed, parameter.kinds)
        else:
            operand = _fit(pending.pop(0), parameter, form)
        if operand is None:
            return None
        operands.append(operand)
    return tuple(operands)


def _fit(written: Written, parameter: Parameter, form: Form) -> Operand | None:
    if not written.kind & parameter.kinds:
        return None
    if isinstance(written, Part):
        fits = written.kind == Kind.XMM or written.bits == parameter.bits
        allowed = parameter.fixed is None or written.name == "cl"
        return Register(written.number, written.kind) if fits and allowed else None
    if isinstance(written, Immediate):
        bits = 8 if parameter.byte_immediate else parameter.bits
        if not -(2 ** (bits - 1)) <= written.value < 2**bits:
            return None
        value = (
            written.value % 2**bits if parameter.byte_immediate else _signed(written.value, bits)
        )
        return Immediate(value) if value == _signed(value, 32) or form.encoding == "mov" else None
    if isinstance(written, Address):
        offset = written.displacement
        if offset != _signed(offset, 32) and (form.bits == 64 or not 0 <= offset < 2**32):
            return None
        return Address(written.base, written.index, written.scale, _signed(offset, 32))
    return written


def _signed(value: int, bits: int) -> int:
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
