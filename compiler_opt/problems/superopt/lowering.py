"""Turns a function into a program: jumps go forwards, and the stack frame becomes fixed slots."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection

from compiler_opt.problems.superopt import isa, parse, registers
from compiler_opt.problems.superopt.blocks import RETURNS, Block, ordered_blocks
from compiler_opt.problems.superopt.parse import BadInstruction, Written
from compiler_opt.problems.superopt.program import (
    MAX_LABELS,
    MAX_LENGTH,
    Address,
    Immediate,
    Instruction,
    Label,
    Program,
    Slot,
)
from compiler_opt.problems.superopt.registers import RBP, RSP, Part
from compiler_opt.problems.superopt.source import AssemblyError, Function, Source

_FRAME_POINTER = registers.BY_NAME["rbp"]
_NOPS = ("nop", "nopw", "nopl", "endbr64")
_LONGEST_INPUT = MAX_LENGTH - 32


@dataclasses.dataclass(frozen=True)
class _Frame:
    """Where %rsp points, and %rbp while it is the frame pointer, from %rsp on entry."""

    rsp: int = 0
    rbp: int | None = None

    def offset_in(self, register: int | None) -> int | None:
        return self.rsp if register == RSP else self.rbp if register == RBP else None


@dataclasses.dataclass(frozen=True)
class Lowered:
    program: Program
    uses_red_zone: bool


def parse_program(text: str, features: Collection[str] = ("BMI",)) -> Program:
    """Reads the only function in `text`, which may be a bare list of instructions."""
    return lower(Source(text, "the code").function(), features).program


def lower(function: Function, features: Collection[str]) -> Lowered:
    """`features` decide what `rep bsf` means: it is `tzcnt` only where there is BMI."""
    if len(function.instructions) > _LONGEST_INPUT:
        raise _too_large(function, f"{_LONGEST_INPUT} instructions")
    blocks = ordered_blocks(function)
    following = dict(itertools.pairwise(blocks))
    detours = {b: b.falls_to for b in blocks if b.falls_to not in (None, following.get(b))}
    targets = {block.jumps_to for block in blocks} | set(detours.values())
    labels = {b: Label(n) for n, b in enumerate(block for block in blocks if block in targets)}
    frames = {blocks[0]: _Frame()}
    program: list[Instruction] = []
    uses_red_zone = False
    for block in blocks:
        if block in labels:
            program.append(Instruction(isa.form_named(".label"), (labels[block],)))
        lowerer = _Lowerer(frames[block], features, labels.get(block.jumps_to or block))
        _lower_block(function, block, lowerer, frames)
        program += lowerer.output
        uses_red_zone |= lowerer.uses_red_zone
        if detour := detours.get(block):
            program.append(Instruction(isa.form_named("jmp"), (labels[detour],)))
    if len(labels) > MAX_LABELS or len(program) > _LONGEST_INPUT:
        raise _too_large(function, f"{MAX_LABELS} jump targets or {_LONGEST_INPUT} instructions")
    # The last block has no successor, so it ends in the closing `ret`.
    return Lowered(tuple(program[:-1]), uses_red_zone)


def _too_large(function: Function, limit: str) -> AssemblyError:
    return function.source.error(
        function.instructions[0].line,
        f"This function has more than {limit}. Split it, or compile it with -O1.",
    )


def _lower_block(
    function: Function, block: Block, lowerer: _Lowerer, frames: dict[Block, _Frame]
) -> None:
    try:
        for statement in block.statements:
            lowerer.line = statement.line
            lowerer.lower(*parse.split(statement.text))
        if not block.successors:
            lowerer.finish()
        for successor in block.successors:
            if frames.setdefault(successor, lowerer.frame) != lowerer.frame:
                raise BadInstruction("Paths meet after this with %rsp in different places.")
    except BadInstruction as error:
        line = lowerer.line or function.instructions[-1].line
        raise function.source.error(line, str(error)) from None


class _Lowerer:
    """Lowers the instructions of one block, following the stack pointer as it goes."""

    def __init__(self, frame: _Frame, features: Collection[str], jump_label: Label | None) -> None:
        self.frame = frame
        self.line = 0
        self.uses_red_zone = False
        self.output: list[Instruction] = []
        self._features = features
        self._jump_label = jump_label

    def finish(self) -> None:
        if self.frame != _Frame():
            raise BadInstruction("%rsp or %rbp is not restored here. Undo the frame before `ret`.")
        self._emit("ret")

    def lower(self, mnemonic: str, words: list[str]) -> None:
        if mnemonic in _NOPS or (mnemonic in RETURNS and not words):
            return
        if mnemonic.startswith("call"):
            raise BadInstruction(
                "Calls are not supported. Inline the callee, for example with -O1 or "
                "__attribute__((always_inline))."
            )
        if mnemonic.startswith(("j", "loop")):
            assert self._jump_label
            self._emit("jmp" if mnemonic == "jmpq" else mnemonic, self._jump_label)
            return
        if mnemonic.startswith("rep bsf"):
            meaning = "tzcnt" if "BMI" in self._features else "bsf"
            mnemonic = mnemonic.replace("rep bsf", meaning)
        stem = mnemonic.removesuffix("q")
        if stem not in ("push", "pop", "leave"):
            parse.require_known(mnemonic)
        operands = [parse.parse_operand(word) for word in words]
        if not self._lower_frame_change(stem, operands):
            self._emit(mnemonic, *operands)

    def _lower_frame_change(self, stem: str, operands: list[Written]) -> bool:
        rsp, rbp = self.frame.rsp, self.frame.rbp
        match stem, operands:
            case "push", [value]:
                self._emit("movq", value, Slot(rsp - 8))
                self.frame = _Frame(rsp - 8, rbp)
            case "pop", [place]:
                self.frame = _Frame(rsp + 8, None if place == _FRAME_POINTER else rbp)
                self._emit("movq", Slot(rsp), place)
            case "leave", [] if rbp is not None:
                self.frame = _Frame(rbp + 8)
                self._emit("movq", Slot(rbp), _FRAME_POINTER)
            case "mov", [Part(name="rsp"), Part(name="rbp")]:
                self.frame = _Frame(rsp, rsp)
            case "mov", [Part(name="rbp"), Part(name="rsp")] if rbp is not None:
                self.frame = _Frame(rbp, rbp)
            case (("add" | "sub"), [Immediate(amount), Part(name="rsp")]):
                self.frame = _Frame(rsp + (amount if stem == "add" else -amount), rbp)
                self.output.append(Instruction(isa.form_named(".frame"), (), self.line))
            case "lea", [Address(base, None, _, offset), Part(name="rsp")] if (
                start := self.frame.offset_in(base)
            ) is not None:
                self.frame = _Frame(start + offset, rbp)
            case _:
                return False
        return True

    def _emit(self, mnemonic: str, *operands: Written) -> None:
        resolved = [self._resolve(operand, mnemonic.startswith("lea")) for operand in operands]
        instruction = parse.match_form(mnemonic, resolved, self.line)
        for operand, parameter in zip(
            instruction.operands, instruction.form.parameters, strict=True
        ):
            if not isinstance(operand, Slot):
                continue
            if abs(operand.offset) > 2**20:
                raise BadInstruction("This stack slot is more than 1 MB away. Check its offset.")
            if -parameter.bits // 8 < operand.offset < 8:
                raise BadInstruction("This touches the return address. Check its offset.")
        self.output.append(instruction)

    def _resolve(self, operand: Written, address_only: bool) -> Written:
        named: tuple[int | None, ...] = ()
        if isinstance(operand, Address):
            start = self.frame.offset_in(operand.base)
            if start is not None and operand.index is None and not address_only:
                self.uses_red_zone |= start + operand.displacement < self.frame.rsp
                return Slot(start + operand.displacement)
            named = (operand.base, operand.index)
        elif isinstance(operand, Part) and operand.kind == isa.Kind.REGISTER:
            named = (operand.number,)
        if any(self.frame.offset_in(number) is not None for number in named):
            raise BadInstruction(
                "This takes a stack address, indexes the stack or realigns it, and only slots at "
                "fixed offsets are supported. Avoid local arrays and `&`, or compile with -O1."
            )
        return operand
