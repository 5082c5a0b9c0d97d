"""Cuts the stack into cells, so that every slot is a whole number of them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from compiler_opt.problems.superopt.program import Program, slots_of
from compiler_opt.problems.superopt.registers import (
    FIRST_CELL,
    FIRST_FLAG,
    MAX_LOCATIONS,
    part_at,
)
from compiler_opt.problems.superopt.source import AssemblyError

_MAX_SLOTS = 250


class Layout:
    """The locations of a machine state that can run any of `programs`, the target first.

    Attributes:
      slots: The offset and bits of each stack slot.
      writable: Those of the slots that a rewrite may store to.
      cells: The offset and bits of each location from FIRST_CELL on; none is over 64 bits.
      bits: The width of each location.
    """

    def __init__(self, programs: Sequence[Program]) -> None:
        self.slots = sorted({slot for program in programs for slot in slots_of(program)})
        # A stack argument belongs to the callee, but a slot that is only read may not be one.
        own = {slot for slot in self.slots if slot[0] < 0}
        self.writable = own | slots_of(programs[0], only_written=True)
        spans = [(offset, offset + bits // 8) for offset, bits in self.slots]
        cuts = sorted({cut for start, end in spans for cut in (*range(start, end, 8), end)})
        self.cells = [
            (low, 8 * (high - low))
            for low, high in itertools.pairwise(cuts)
            if any(start <= low < end for start, end in spans)
        ]
        flags = [1] * (FIRST_CELL - FIRST_FLAG)
        self.bits = [64] * FIRST_FLAG + flags + [bits for _, bits in self.cells]
        if len(self.bits) > MAX_LOCATIONS or len(self.slots) > _MAX_SLOTS:
            raise AssemblyError(
                f"The function uses more than {MAX_LOCATIONS - FIRST_CELL} words of stack. "
                "Split it, or compile it with -O1."
            )

    def cells_of(self, offset: int, bits: int) -> list[int]:
        """Returns the locations that make up a slot, lowest first."""
        return [
            FIRST_CELL + index
            for index, (start, _) in enumerate(self.cells)
            if offset <= start < offset + bits // 8
        ]

    def stack_arguments(self) -> list[int]:
        return [FIRST_CELL + index for index, (start, _) in enumerate(self.cells) if start > 0]

    def name_of(self, location: int) -> str:
        if location < FIRST_CELL:
            return str(part_at(location))
        return f"the stack at {self.cells[location - FIRST_CELL][0]}(%rsp)"
