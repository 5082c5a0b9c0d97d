"""Reads .eh_frame: how the unwinder finds the caller's frame from each address."""

from __future__ import annotations

import bisect
import functools
import struct
from collections.abc import Iterator
from typing import NamedTuple

from compiler_opt.compiler.elf_image import Image

# DW_EH_PE's formats of a fixed size.
_FORMATS = {2: "H", 3: "I", 4: "Q", 10: "h", 11: "i", 12: "q"}
_APPLICATION, _PC_RELATIVE = 0x70, 0x10
# Each DW_CFA instruction's operands: unsigned, signed, a block, or a number of so many bytes.
_OPERANDS = {
    **{0x00: "", 0x02: "1", 0x03: "2", 0x04: "4", 0x05: "uu", 0x06: "u", 0x07: "u", 0x08: "u"},
    **{0x09: "uu", 0x0A: "", 0x0B: "", 0x0C: "uu", 0x0D: "u", 0x0E: "u", 0x0F: "b", 0x10: "ub"},
    **{0x11: "us", 0x12: "us", 0x13: "s", 0x14: "uu", 0x15: "us", 0x16: "ub"},
    **{0x2C: "", 0x2D: "", 0x2E: "u"},
}


class Row(NamedTuple):
    """The frame's address, the CFA, is `register` plus `offset`, unless an expression gives it.

    Attributes:
      saved: Registers that have a rule, each with its slot's offset from the CFA if it has a slot.
    """

    register: int | None
    offset: int
    saved: frozenset[tuple[int, int | None]]
    has_return_address: bool


class _Common(NamedTuple):
    """A CIE."""

    order: str
    code_factor: int
    data_factor: int
    return_register: int
    encoding: int
    is_augmented: bool
    instructions: bytes


class Entry(NamedTuple):
    """An FDE."""

    start: int
    end: int
    common: _Common
    instructions: bytes

    def row_at(self, address: int) -> Row | None:
        """Returns None after an instruction that is not known."""
        offsets, rows = _rows(self.common, self.instructions)
        return rows[bisect.bisect_right(offsets, address - self.start) - 1]


class _Reader:
    def __init__(self, content: bytes, order: str, at: int = 0) -> None:
        self.content, self.order, self.at = content, order, at

    def fixed(self, code: str) -> int:
        (value,) = struct.unpack_from(self.order + code, self.content, self.at)
        self.at += struct.calcsize(code)
        return value

    def leb(self, is_signed: bool = False) -> int:
        value, shift, byte = 0, 0, 0x80
        while byte & 0x80:
            byte = self.content[self.at]
            value, shift, self.at = value | (byte & 0x7F) << shift, shift + 7, self.at + 1
        return value - (1 << shift) if is_signed and byte & 0x40 else value

    def operand(self, kind: str) -> int:
        if kind in "124":
            return self.fixed({"1": "B", "2": "H", "4": "I"}[kind])
        value = self.leb(kind == "s")
        self.at += value if kind == "b" else 0
        return value

    def pointer(self, encoding: int, word_size: int) -> int:
        if encoding & 7 == 1:
            return self.leb(bool(encoding & 8))
        return self.fixed(_FORMATS.get(encoding & 15, "q" if word_size == 8 else "I"))


class EhFrame:
    def __init__(self, image: Image) -> None:
        self._entries = sorted(_entries(image), key=lambda entry: entry.start)
        self._starts = [entry.start for entry in self._entries]

    def entry_at(self, address: int) -> Entry | None:
        index = bisect.bisect_right(self._starts, address)
        entry = self._entries[index - 1] if index else None
        return entry if entry and address < entry.end else None


def _entries(image: Image) -> Iterator[Entry]:
    for section in image.named(".eh_frame"):
        content, commons, end = image.content(section), {}, 0
        reader = _Reader(content, image.byte_order)
        while (start := end) + 8 <= len(content):
            length, parent = struct.unpack_from(image.byte_order + "II", content, start)
            reader.at, end = start + 8, start + 4 + length
            if not length or end > len(content):
                break
            if not parent:
                commons[start] = _common(reader, end, image.word_size)
            elif common := commons.get(start + 4 - parent):
                is_relative = common.encoding & _APPLICATION == _PC_RELATIVE
                first = (section.address + reader.at) * is_relative
                first += reader.pointer(common.encoding, image.word_size)
                first %= 1 << 32 if image.word_size == 4 else 1 << 64
                size = reader.pointer(common.encoding, image.word_size)
                if common.is_augmented:
                    reader.operand("b")
                if size:
                    yield Entry(first, first + size, common, content[reader.at : end])


def _common(reader: _Reader, end: int, word_size: int) -> _Common:
    version = reader.fixed("B")
    letters = reader.content[reader.at : reader.content.index(b"\0", reader.at)]
    reader.at += len(letters) + 1 + 2 * (version >= 4)
    factors = reader.leb(), reader.leb(is_signed=True)
    return_register = reader.fixed("B") if version == 1 else reader.leb()
    encoding, is_augmented = 0, letters.startswith(b"z")
    if is_augmented:
        after = reader.leb() + reader.at
        for letter in letters.decode("latin-1"):
            value = reader.fixed("B") if letter in "LPR" else 0
            if letter == "P":
                reader.pointer(value, word_size)
            elif letter == "R":
                encoding = value
        reader.at = after
    instructions = reader.content[reader.at : end]
    return _Common(reader.order, *factors, return_register, encoding, is_augmented, instructions)


# Most functions' instructions are the same from one link to the next.
@functools.lru_cache(1 << 14)
def _rows(common: _Common, instructions: bytes) -> tuple[list[int], list[Row | None]]:
    """Returns each row, and the offset in the function at which it starts."""
    reader = _Reader(common.instructions + instructions + b"\0", common.order)
    offsets, rows = [0], list[Row | None]()
    register, offset, factor = None, 0, common.data_factor
    saved: dict[int, int | None] = {}
    initial, remembered = dict(saved), []

    def row() -> Row:
        return Row(register, offset, frozenset(saved.items()), common.return_register in saved)

    while reader.at < len(reader.content):
        if reader.at == len(common.instructions):
            initial = dict(saved)
        code = reader.fixed("B")
        if code >= 0x40:
            # The three commonest hold their first operand.
            code, values = (0x02, 0x05, 0x06)[(code >> 6) - 1], [code & 0x3F]
            values += [reader.leb()] if code == 0x05 else []
        elif code in _OPERANDS:
            values = [reader.operand(kind) for kind in _OPERANDS[code]]
        else:
            return offsets, [*rows, None]
        match code:
            case 0x02 | 0x03 | 0x04:  # advance_loc
                rows.append(row())
                offsets.append(offsets[-1] + values[0] * common.code_factor)
            case 0x05 | 0x11:  # offset
                saved[values[0]] = values[1] * factor
            case 0x06 if values[0] in initial:  # restore
                saved[values[0]] = initial[values[0]]
            case 0x06 | 0x08:  # restore, same_value
                saved.pop(values[0], None)
            case 0x07 | 0x09 | 0x10 | 0x14 | 0x15 | 0x16:  # undefined, register, and computed
                saved[values[0]] = None
            case 0x0A:  # remember_state
                remembered.append((register, offset, dict(saved)))
            case 0x0B if remembered:  # restore_state
                register, offset, saved = remembered.pop()
            case 0x0C | 0x12:  # def_cfa
                register, offset = values[0], values[1] * (factor if code == 0x12 else 1)
            case 0x0D:  # def_cfa_register
                register = values[0]
            case 0x0E | 0x13:  # def_cfa_offset
                offset = values[0] * (factor if code == 0x13 else 1)
            case 0x0F:  # def_cfa_expression
                register = None
    return offsets, [*rows, row()]
