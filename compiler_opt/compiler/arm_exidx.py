"""Reads .ARM.exidx, in which 32-bit Arm keeps one way to unwind for each function."""

from __future__ import annotations

import bisect
import struct
from collections.abc import Iterator

from compiler_opt.compiler.elf_image import ARM, Image

EXIDX = 0x70000001

_CANNOT_UNWIND, _COMPACT = 1, 0x80000000
_FINISH, _ADD_LARGE = 0xB0, 0xB2
_WITH_OPERAND = (0xB1, 0xB3, 0xC6, 0xC7, 0xC8, 0xC9)


class ExceptionIndex:
    def __init__(self, image: Image) -> None:
        self._image = image
        self._rows = sorted(
            (_relative(section.address + 8 * index, first), section.address + 8 * index + 4, second)
            for section in (image.of_kind(EXIDX) if image.machine == ARM else ())
            for index, (first, second) in enumerate(image.words(section, 4).reshape(-1, 2).tolist())
        )
        self._starts = [row[0] for row in self._rows]
        self._loaded = [(each, image.content(each)) for each in image.sections if each.is_loaded]

    def pops_return_address(self, address: int) -> bool | None:
        """Returns None if the code there cannot be unwound."""
        index = bisect.bisect_right(self._starts, address)
        if not index or self._rows[index - 1][2] == _CANNOT_UNWIND:
            return None
        codes = self._opcodes(*self._rows[index - 1][1:])
        for code in codes:
            if code == _FINISH:
                break
            # These pop a mask that has r14 or r15, or a range and then r14.
            if (code & 0xF0 == 0x80 and code & 0x0C) or code & 0xF8 == 0xA8:
                return True
            if code & 0xF0 == 0x80 or code in _WITH_OPERAND:
                next(codes, 0)
            while code == _ADD_LARGE and next(codes, 0) & 0x80:
                pass
        return False

    def _opcodes(self, place: int, word: int) -> Iterator[int]:
        skipped, more = 1, 0
        if not word & _COMPACT:
            word = self._word(place := _relative(place, word))
            if not word & _COMPACT:
                # After a personality routine's address, as GCC's and LLVM's have it.
                word = self._word(place := place + 4)
                more = word >> 24
            elif word >> 24 & 15:
                skipped, more = 2, word >> 16 & 0xFF
        yield from word.to_bytes(4, "big")[skipped:]
        for index in range(more):
            yield from self._word(place + 4 + 4 * index).to_bytes(4, "big")

    def _word(self, address: int) -> int:
        for section, content in self._loaded:
            if 0 <= (at := address - section.address) <= len(content) - 4:
                return struct.unpack_from(self._image.byte_order + "I", content, at)[0]
        return 0


def _relative(place: int, word: int) -> int:
    """Follows an offset of 31 bits."""
    return (place + (word & 0x3FFFFFFF) - (word & 0x40000000)) & 0xFFFFFFFF
