"""Reads sizes from ELF files in process.

Training measures hundreds of functions per compile, for which starting llvm-size, or a general
ELF library in pure Python, would cost more than the compile does.
"""

from __future__ import annotations

import collections
import os
import struct
import typing
from collections.abc import Iterable

import numpy as np

from compiler_opt.core.errors import FormatError

MAGIC = b"\x7fELF"

_WRITE, _ALLOC, _EXECUTE = 1, 2, 4
_LITTLE_ENDIAN_MIPS = b"\x08\0"
_SYMTAB, _RELA, _NOBITS, _DYNSYM = 2, 4, 8, 11
_RISCV = 243
_RISCV_CALLS, _RISCV_RELAX = (18, 19), 51
# The linker turns a call of two instructions into one.
_RELAXED_BYTES = 4
# Neighbours with this entry in .ARM.exidx share one.
_CANNOT_UNWIND = (b"\1\0\0\0", b"\0\0\0\1")
_FUNC = 2
_WEAK = 2
_SYMTAB_SHNDX = 18
_RESERVED_INDEX, _EXTENDED_INDEX = 0xFF00, 0xFFFF
# Each function with an unwind entry also gets a row in the linker's .eh_frame_hdr.
_UNWIND_INDEX_BYTES = 8
_SHORTEST_UNWIND_ENTRY = 20
_SECTION_PREFIXES = (
    b".gcc_except_table.",
    b".rodata..Lswitch.table.",
    b".rodata.",
    b".ARM.exidx.text.",
    b".ARM.extab.text.",
)


class Function(typing.NamedTuple):
    """A function and its aliases.

    `size` is what it adds to a binary: code, unwind entry and, if it was compiled with
    -ffunction-sections, its own tables, less what the linker will shorten.
    Of weak functions the linker keeps the first.
    """

    names: list[bytes]
    size: int
    is_weak: bool

    @property
    def symbols(self) -> list[str]:
        return [os.fsdecode(name) for name in self.names]


class ElfFile:
    """An object file or a linked binary, of either width and byte order."""

    def __init__(self, content: bytes, name: str = "The object") -> None:
        self._content = content
        self._name = name
        try:
            self._read_sections()
        except (ValueError, IndexError, OverflowError, struct.error) as error:
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> FormatError:
        return FormatError(f"{self._name} is not a whole ELF file ({error}). Build it again.")

    def _record(self, fields: str) -> np.dtype:
        """Makes a record type of "name:kind" fields; kind W is the file's word."""
        pairs = (field.replace("W", "u8" if self._wide else "u4") for field in fields.split())
        return np.dtype([(p.partition(":")[0], self._order + p.partition(":")[2]) for p in pairs])

    def _read_sections(self) -> None:
        if self._content[:4] != MAGIC:
            raise ValueError("no ELF header")
        self._wide = self._content[4] == 2
        self._order = ">" if self._content[5] == 2 else "<"
        header_type = self._record(
            "entry:W phoff:W shoff:W flags:u4 ehsize:u2 phentsize:u2 phnum:u2 shentsize:u2 "
            "shnum:u2 shstrndx:u2"
        )
        header = np.frombuffer(self._content, header_type, 1, 24)[0]
        section_type = self._record(
            "name:u4 type:u4 flags:W addr:W offset:W size:W link:u4 info:u4 align:W entsize:W"
        )
        start = int(header["shoff"])
        # Counts too large for the header are kept in the first section's.
        first = np.frombuffer(self._content, section_type, 1, start)[0]
        count = int(header["shnum"] or first["size"])
        self._sections = np.frombuffer(self._content, section_type, count, start)
        index = header["shstrndx"]
        self._section_names = self._bytes(first["link"] if index == _EXTENDED_INDEX else index)

    def _bytes(self, index: int) -> bytes:
        start, size = int(self._sections[index]["offset"]), int(self._sections[index]["size"])
        if start + size > len(self._content):
            raise ValueError("a section is cut short")
        return self._content[start : start + size]

    def section_span(self, name: bytes) -> tuple[int, int] | None:
        """Returns the offset and size of the first section with this name."""
        for section in self._sections:
            if self._section_names.startswith(name + b"\0", int(section["name"])):
                return int(section["offset"]), int(section["size"])
        return None

    def text_size(self) -> int:
        """Returns llvm-size's first column: code, read-only data and unwind tables."""
        flags = self._sections["flags"]
        counted = (flags & _ALLOC != 0) & ((flags & _EXECUTE != 0) | (flags & _WRITE == 0))
        return int(self._sections["size"][counted].sum())

    def stored_size(self) -> int:
        """Returns llvm-size's text and data: what the device has to store."""
        flags, kinds = self._sections["flags"], self._sections["type"]
        is_data = (flags & (_ALLOC | _EXECUTE | _WRITE) == _ALLOC | _WRITE) & (kinds != _NOBITS)
        return self.text_size() + int(self._sections["size"][is_data].sum())

    def section_sizes(self) -> collections.Counter[str]:
        """Returns the bytes of the sections that are loaded, by name."""
        sizes: collections.Counter[str] = collections.Counter()
        for at, flags, size in self._sections[["name", "flags", "size"]].tolist():
            if flags & _ALLOC:
                sizes[os.fsdecode(_string(self._section_names, at))] += size
        return sizes

    def exported_symbols(self) -> set[str]:
        """Returns what a linked binary defines for others to use."""
        exported = set()
        for table in np.flatnonzero(self._sections["type"] == _DYNSYM):
            symbols, section_numbers = self._symbols(table)
            strings = self._bytes(self._sections[table]["link"])
            exported |= {
                _string(strings, at) for at in symbols["name"][section_numbers != 0].tolist()
            }
        return set(map(os.fsdecode, exported))

    def undefined_symbols(self) -> set[str]:
        """Returns what an object needs from others."""
        undefined = set()
        for table in np.flatnonzero(self._sections["type"] == _SYMTAB):
            symbols = self._symbols(table)[0]
            strings = self._bytes(self._sections[table]["link"])
            undefined |= {_string(strings, at) for at in symbols["name"][symbols["home"] == 0]}
        return set(map(os.fsdecode, undefined - {b""}))

    def code_size(self) -> int:
        """Returns the size of the executable sections."""
        return int(self._sections["size"][self._sections["flags"] & _EXECUTE != 0].sum())

    def functions(self) -> list[Function]:
        """Returns the functions that an object defines."""
        try:
            return self._functions()
        except (ValueError, IndexError, OverflowError, struct.error) as error:
            raise self._damaged(error) from error

    def _functions(self) -> list[Function]:
        tables = np.flatnonzero(self._sections["type"] == _SYMTAB)
        if not len(tables):
            return []
        symbols, section_numbers = self._symbols(tables[0])
        strings = self._bytes(self._sections[tables[0]]["link"])
        names = [_string(self._section_names, at) for at in self._sections["name"].tolist()]
        extras = self._unwind_sizes(names, symbols, section_numbers)

        chosen = (symbols["info"] & 0xF == _FUNC) & (section_numbers != 0)
        places = {}
        found: dict[tuple[int, int], tuple[list[bytes], int, bool]] = {}
        for at, info, home, value, size in zip(
            symbols["name"][chosen].tolist(),
            symbols["info"][chosen].tolist(),
            section_numbers[chosen].tolist(),
            symbols["value"][chosen].tolist(),
            symbols["size"][chosen].tolist(),
            strict=True,
        ):
            name = _string(strings, at)
            # The low bit marks Thumb code.
            places[name] = (home, value & ~1)
            found.setdefault(places[name], ([], size, info >> 4 == _WEAK))[0].append(name)
        extras.subtract(self._relaxed_sizes(found))
        for index, (size, flags) in enumerate(self._sections[["size", "flags"]].tolist()):
            name = names[index]
            if flags & (_ALLOC | _WRITE) == _ALLOC and name.startswith(_SECTION_PREFIXES):
                if name.startswith(b".ARM.exidx") and self._bytes(index)[4:] in _CANNOT_UNWIND:
                    continue
                owner = next(name[len(p) :] for p in _SECTION_PREFIXES if name.startswith(p))
                if place := places.get(owner) or places.get(owner.rpartition(b".")[0]):
                    extras[place] += size
        return [
            Function(aliases, size + extras[place], weak)
            for place, (aliases, size, weak) in found.items()
        ]

    def _relaxed_sizes(self, places: Iterable[tuple[int, int]]) -> dict[tuple[int, int], int]:
        """Returns what RISC-V's linker will take out of each function that has a section."""
        if struct.unpack_from(self._order + "H", self._content, 18)[0] != _RISCV:
            return {}
        counts = collections.Counter(home for home, _ in places)
        sizes, layout = {}, self._record("at:W info:W add:W")
        for index in np.flatnonzero(self._sections["type"] == _RELA).tolist():
            home = int(self._sections[index]["info"])
            if counts[home] == 1:
                kinds = np.frombuffer(self._bytes(index), layout)["info"] & 0xFF
                calls = np.isin(kinds[:-1], _RISCV_CALLS) & (kinds[1:] == _RISCV_RELAX)
                sizes[home, 0] = _RELAXED_BYTES * int(calls.sum())
        return sizes

    def _symbols(self, table: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the symbols, and the index of each one's section; 0 for none."""
        layout = (
            "name:u4 info:u1 other:u1 home:u2 value:W size:W"
            if self._wide
            else "name:u4 value:W size:W info:u1 other:u1 home:u2"
        )
        symbols = np.frombuffer(self._bytes(table), self._record(layout))
        section_numbers = np.where(symbols["home"] < _RESERVED_INDEX, symbols["home"], 0).astype(
            np.int64
        )
        for extension in np.flatnonzero(self._sections["type"] == _SYMTAB_SHNDX):
            large = np.frombuffer(self._bytes(extension), self._order + "u4")
            section_numbers = np.where(symbols["home"] == _EXTENDED_INDEX, large, section_numbers)
        return symbols, section_numbers

    def _unwind_sizes(
        self, names: list[bytes], symbols: np.ndarray, section_numbers: np.ndarray
    ) -> collections.Counter[tuple[int, int]]:
        """Returns the bytes of .eh_frame for each (section, offset) at which a function starts."""
        sizes: collections.Counter[tuple[int, int]] = collections.Counter()
        for name, layout in (
            (b".rela.eh_frame", "at:W info:W add:W"),
            (b".rel.eh_frame", "at:W info:W"),
        ):
            if name not in names:
                continue
            index = names.index(name)
            frames = self._bytes(self._sections[index]["info"])
            # Reversed, so that of two relocations at one place the first is kept.
            rows = np.frombuffer(self._bytes(index), self._record(layout))[::-1].tolist()
            relocations = {row[0]: row[1:] for row in rows}
            start = 0
            while start + 12 <= len(frames):
                length, parent, stored = struct.unpack_from(self._order + "III", frames, start)
                if parent and start + 8 in relocations:
                    info, *addend = relocations[start + 8]
                    symbol = info >> (32 if self._wide else 8)
                    # MIPS64 puts the symbol first in either byte order.
                    if self._wide and self._content[18:20] == _LITTLE_ENDIAN_MIPS:
                        symbol = info & 0xFFFFFFFF
                    offset = int(symbols["value"][symbol]) + (addend[0] if addend else stored)
                    # The last entry also holds the section's padding, so no padding is counted.
                    used = len(frames[start : start + 4 + length].rstrip(b"\0"))
                    padded = max(-(-used // 4) * 4, _SHORTEST_UNWIND_ENTRY)
                    sizes[int(section_numbers[symbol]), offset & ~1] += padded + _UNWIND_INDEX_BYTES
                start += 4 + length
        return sizes


def _string(table: bytes, start: int) -> bytes:
    return table[start : table.index(b"\0", start)]
