"""Orders a function's basic blocks so that every jump goes forwards, or finds its loop."""

from __future__ import annotations

import dataclasses
import graphlib
import itertools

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
    reached, graph = [blocks[0]], graphlib.TopologicalSorter({blocks[0]: []})
    for block in reached:
        _link(function, blocks, block)
        for successor in block.successors:
            graph.add(successor, block)
            reached += [] if successor in reached else [successor]
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        edges = itertools.pairwise(error.args[1])
        raise function.source.error(
            next(a for a, b in edges if b.position <= a.position).statements[-1].line,
            "This jump makes a loop, and the superoptimizer takes only loop-free code. "
            "Unroll the loop, or move its body into a function.",
        ) from None
    ordered, ready = [], list[Block]()
    while ready := sorted([*ready[1:], *graph.get_ready()], key=lambda block: block.position):
        ordered.append(ready[0])
        graph.done(ready[0])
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
    if mnemonic in ("retl", "retw"):
        raise function.source.error(
            last.line,
            f"`{mnemonic}` ends 32-bit or 16-bit code, and only x86-64 is supported. Compile "
            "without -m32 or -m16.",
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
