"""Compares what two linked ELF binaries store, section by section."""

from __future__ import annotations

import collections
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler.elf_layout import Layout
from compiler_opt.core.errors import FormatError

_ALLOC, _NOBITS, _DYNSYM = 2, 8, 11


class Difference(NamedTuple):
    """A section's bytes in each binary, None if it has none, and the first symbol to differ."""

    section: str
    theirs: int | None
    ours: int | None
    symbol: str


class _Stored(Layout):
    def contents(self) -> dict[str, bytes]:
        found: dict[str, bytes] = collections.defaultdict(bytes)
        rows = self._sections[["name", "type", "flags", "size"]].tolist()
        for index, (at, kind, flags, size) in enumerate(rows):
            if flags & _ALLOC and kind != _NOBITS and size:
                name = self._section_names[at:].partition(b"\0")[0].decode(errors="replace")
                # strip numbers the sections anew, and symbols hold those numbers.
                found[name] += bytes(size) if kind == _DYNSYM else self._bytes(index)
        return dict(found)

    def symbol_at(self, section: str, offset: int) -> str:
        for piece in self.pieces():
            offset -= piece.size if piece.section == section else 0
            if offset < 0:
                return piece.symbols[0].name if piece.symbols else ""
        return ""


def differences(theirs: bytes, ours: bytes) -> list[Difference]:
    """Returns those in size first. The symbols are those of `ours`, as `theirs` may be stripped."""
    layout = _Stored(ours, "The linked binary")
    try:
        first, second = _Stored(theirs, "The built binary").contents(), layout.contents()
    except ValueError as error:
        raise FormatError(f"The built binary is damaged ({error}). Build it again.") from error
    if second and not first:
        raise FormatError("The built binary has no sections. Do not strip their headers.")
    found = []
    for name in first | second:
        a, b = first.get(name, b""), second.get(name, b"")
        if a != b:
            shared = min(len(a), len(b))
            unequal = np.flatnonzero(
                np.frombuffer(a, "u1", shared) != np.frombuffer(b, "u1", shared)
            )
            symbol = layout.symbol_at(name, int(unequal[0])) if len(unequal) else ""
            found.append(Difference(name, len(a) or None, len(b) or None, symbol))
    return sorted(found, key=lambda each: each.theirs == each.ours)
