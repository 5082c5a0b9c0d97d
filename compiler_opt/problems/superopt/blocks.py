"""Orders a function's basic blocks so that every jump goes forwards, or finds its loop."""

from __future__ import annotations

import dataclasses

from compiler_opt.problems.superopt import parse
from compiler_opt.problems.superopt.source import Function, Statement

RETURNS = ("ret", "retq", "rep ret", "rep retq")
_JUMPS = ("jmp", "jmpq")
# Code may end in one of these. Lowering refuses each, with the true reason.
_MAY_NOT_RETURN = ("call", "ud", "int", "hlt")


@dataclasses.dataclass(eq=False)
class Block:
    """Instructions that run one after another. Only the last may jump or return."""

    position: int
    labels: list[str] = dataclasses.field(default_factory=list)
    statements: list[Statement] = dataclasses.field(default_factory=list)
    jumps_to: Block | None = None
    falls_to: Block | None = None

    @property
    def successors(self) -> list[Block]:
        return [block for block in (self.falls_to, self.jumps_to) if block]


def ordered_blocks(function: Function) -> list[Block]:
    """Returns the blocks that can be reached, in the file's order as far as jumps allow."""
    blocks = _split(function)
    reached: list[Block] = []
    pending = [blocks[0]]
    while pending:
        if (block := pending.pop()) not in reached:
            reached.append(block)
            _link(function, blocks, block)
            pending += block.successors
    remaining = sorted(reached, key=lambda block: block.position)
    ordered = []
    while remaining:
        entered = {successor for block in remaining for successor in block.successors}
        ready = next((block for block in remaining if block not in entered), None)
        if ready is None:
            raise function.source.error(
                _back_edge(remaining).line,
                "This jump makes a loop, and the superoptimizer takes only loop-free code. "
                "Unroll the loop, or move its body into a function.",
            )
        ordered.append(ready)
        remaining.remove(ready)
    return ordered


def _split(function: Function) -> list[Block]:
    blocks = [Block(0, [function.name])]
    for statement in function.body:
        if statement.label:
            if blocks[-1].statements:
                blocks.append(Block(len(blocks)))
            blocks[-1].labels.append(statement.label)
        elif statement.is_instruction:
            blocks[-1].statements.append(statement)
            mnemonic, _ = parse.split(statement.text)
            if mnemonic.startswith(("j", "loop")) or mnemonic in RETURNS:
                blocks.append(Block(len(blocks)))
    return blocks


def _link(function: Function, blocks: list[Block], block: Block) -> None:
    last = block.statements[-1] if block.statements else function.instructions[-1]
    mnemonic, words = parse.split(last.text) if block.statements else ("", [])
    if mnemonic.startswith(("j", "loop")):
        block.jumps_to = _find(blocks, block, words[0]) if len(words) == 1 else None
        if block.jumps_to is None:
            raise function.source.error(
                last.line,
                "This jump is a tail call, is indirect, or names no label in the function, and "
                "none of these is supported. Inline the callee, or compile with -fno-jump-tables.",
            )
    if mnemonic in RETURNS or mnemonic in _JUMPS:
        return
    if block is not blocks[-1]:
        block.falls_to = blocks[block.position + 1]
    elif function.name and not mnemonic.startswith(_MAY_NOT_RETURN):
        raise function.source.error(last.line, f"{function.name} runs off its end. Add a `ret`.")


def _find(blocks: list[Block], origin: Block, name: str) -> Block | None:
    if name[:-1].isdigit() and name[-1] in "fb":
        after = origin.position + 1
        blocks, name = blocks[after:] if name[-1] == "f" else blocks[:after][::-1], name[:-1]
    return next((block for block in blocks if name in block.labels), None)


def _back_edge(blocks: list[Block]) -> Statement:
    """Returns a backward jump from whose target the jump itself can be reached."""
    for block in blocks:
        if block.jumps_to and block.jumps_to.position <= block.position:
            reached = [block.jumps_to]
            for visited in reached:
                reached += [b for b in visited.successors if b not in reached]
            if block in reached:
                return block.statements[-1]
    raise AssertionError("Every cycle has a backward jump.")
