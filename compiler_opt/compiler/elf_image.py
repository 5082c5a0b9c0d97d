"""Reads a linked ELF file's sections, symbols and relocations by address."""

from __future__ import annotations

import functools
import os
import struct
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler import elf

I386, MIPS, ARM, X86_64, AARCH64, RISCV = 3, 8, 40, 62, 183, 243
SYMTAB, RELA, DYNAMIC, NOTE, NOBITS, REL, DYNSYM = 2, 4, 6, 7, 8, 9, 11
NOTYPE, OBJECT, FUNC, SECTION, TLS = 0, 1, 2, 3, 6

_WRITE, _ALLOC, _EXECUTE = 1, 2, 4


class Section(NamedTuple):
    number: int
    name: str
    kind: int
    flags: int
    address: int
    size: int
    link: int
    info: int

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & _ALLOC)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _EXECUTE)

    @property
    def is_writable(self) -> bool:
        return bool(self.flags & _WRITE)


class Symbols(NamedTuple):
    """A symbol table, by column. `section_numbers` is 0 for none."""

    names: list[str]
    kinds: np.ndarray
    bindings: np.ndarray
    visibilities: np.ndarray
    is_defined: np.ndarray
    section_numbers: np.ndarray
    addresses: np.ndarray
    sizes: np.ndarray


class Relocations(NamedTuple):
    """`addends` is None if they are stored in the places."""

    places: np.ndarray
    kinds: np.ndarray
    symbols: np.ndarray
    addends: np.ndarray | None


class Definition(NamedTuple):
    """A function or a variable."""

    name: str
    section: Section
    address: int
    size: int
    is_function: bool


class Image(elf.ElfFile):
    """Addresses are signed 64-bit numbers, so that arrays of them can be subtracted."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content, "The linked binary")
        self.byte_order = self._order
        self.word_size = 8 if self._wide else 4
        self.machine: int = struct.unpack_from(self._order + "H", content, 18)[0]
        fields = ("name", "type", "flags", "addr", "size", "link", "info")
        columns = [self._sections[field].astype(np.int64).tolist() for field in fields]
        self.sections = [
            Section(number, text_at(self._section_names, at), *rest)
            for number, (at, *rest) in enumerate(zip(*columns, strict=True))
        ]

    def content(self, section: Section) -> bytes:
        return b"" if section.kind == NOBITS else self._bytes(section.number)

    def of_kind(self, *kinds: int) -> list[Section]:
        return [section for section in self.sections if section.kind in kinds]

    def named(self, *names: str) -> list[Section]:
        return [section for section in self.sections if section.name in names]

    def words(self, section: Section, size: int) -> np.ndarray:
        """Returns a section as unsigned numbers of `size` bytes."""
        content = self.content(section)
        return np.frombuffer(content, f"{self._order}u{size}", len(content) // size).astype("i8")

    def symbol_table(self, table: Section) -> Symbols:
        rows, section_numbers = self._symbols(table.number)
        strings = self._bytes(table.link)
        kinds, addresses = rows["info"] & 0xF, rows["value"].astype(np.int64)
        if self.machine in (ARM, MIPS):
            # The low bit of a function's address names its instruction set.
            addresses &= ~(kinds == FUNC).astype(np.int64)
        names = [text_at(strings, at) for at in rows["name"].tolist()]
        facts = rows["info"] >> 4, rows["other"] & 3, rows["home"] != 0
        return Symbols(
            names, kinds, *facts, section_numbers, addresses, rows["size"].astype(np.int64)
        )

    @functools.cached_property
    def symbols(self) -> Symbols:
        """A stripped binary still names what it exports."""
        tables = self.of_kind(SYMTAB) or self.of_kind(DYNSYM) or self.sections[:1]
        return self.symbol_table(tables[0])

    @functools.cached_property
    def definitions(self) -> list[Definition]:
        """Leaves out the compiler's private labels, whose names mean nothing, and empty markers."""
        table = self.symbols
        is_variable = np.isin(table.kinds, (OBJECT, TLS)) & (table.sizes > 0)
        rows = np.flatnonzero((is_variable | (table.kinds == FUNC)) & (table.section_numbers != 0))
        columns = table.section_numbers, table.addresses, table.sizes, table.kinds == FUNC
        return [
            Definition(table.names[row], self.sections[home], *rest)
            for row, home, *rest in zip(
                rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
            )
            if self.sections[home].is_loaded and not table.names[row].startswith(".L")
        ]

    def relocations(self, table: Section) -> Relocations:
        has_addends = table.kind == RELA
        layout = self._record("at:W info:W add:W" if has_addends else "at:W info:W")
        rows = np.frombuffer(self.content(table), layout)
        symbols, kinds = np.divmod(rows["info"].astype(np.int64), 1 << (32 if self._wide else 8))
        if self.machine == MIPS and self._wide and self._order == "<":
            symbols, kinds = kinds, symbols
        addends = rows["add"].astype(f"i{self.word_size}").astype(np.int64) if has_addends else None
        return Relocations(rows["at"].astype(np.int64), kinds, symbols, addends)


def text_at(table: bytes, start: int) -> str:
    return os.fsdecode(table[start : table.index(b"\0", start)]) if table else ""
