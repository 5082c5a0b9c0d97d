"""Checks that the dynamic linker is asked for nothing more, and is offered all that it was."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler.elf_image import DYNAMIC, DYNSYM, FUNC, REL, RELA, Image, text_at
from compiler_opt.evaluation.link_checks.violation import Violation

_LOCAL, _WEAK = 0, 2
_VERDEF, _VERNEED, _VERSYM = 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_HIDDEN_VERSION = 0x8000
_JMPREL, _BIND_NOW, _FLAGS, _FLAGS_1 = 23, 24, 30, 0x6FFFFFFB
_DF_BIND_NOW, _DF_1_NOW = 8, 1
_TEXT_TAGS = {1: "DT_NEEDED", 14: "DT_SONAME", 15: "DT_RPATH", 29: "DT_RUNPATH"}
_FLAG_TAGS = {
    16: "DT_SYMBOLIC",
    22: "DT_TEXTREL",
    _BIND_NOW: "DT_BIND_NOW",
    _FLAGS: "DT_FLAGS",
    _FLAGS_1: "DT_FLAGS_1",
}
# The compiler may call these for code that does not name them, and every C library has them.
_ALWAYS_THERE = re.compile(r"mem(cpy|move|set|cmp|chr)|bcmp|strlen|__aeabi_mem\w+")
# Operators new and delete.
_REPLACEABLE = re.compile(r"_Z(nw|na|dl|da)")


class _Symbol(NamedTuple):
    """`library` is the one that a versioned import comes from. `size` is a variable's."""

    is_export: bool
    type: int
    binding: int
    visibility: int
    size: int
    library: str
    is_default_version: bool


class _Interface:
    """What a binary says to the dynamic linker. Symbols go by their name and version."""

    def __init__(self, image: Image) -> None:
        self.tags: dict[str, list[str]] = {}
        self.symbols: dict[tuple[str, str], _Symbol] = {}
        self.lazy: set[tuple[str, str]] = set()
        self.eager: set[tuple[str, str]] = set()
        values = self._read_tags(image)
        is_all_eager = (
            _BIND_NOW in values
            or values.get(_FLAGS, 0) & _DF_BIND_NOW
            or values.get(_FLAGS_1, 0) & _DF_1_NOW
        )
        keys = self._read_symbols(image)
        for table in image.of_kind(REL, RELA):
            if table.is_loaded and keys:
                used = {keys[row] for row in np.unique(image.relocations(table).symbols).tolist()}
                is_lazy = table.address == values.get(_JMPREL) and not is_all_eager
                (self.lazy if is_lazy else self.eager).update(used)
        self.lazy -= self.eager

    def _read_tags(self, image: Image) -> dict[int, int]:
        values = {}
        for section in image.of_kind(DYNAMIC):
            strings = image.content(image.sections[section.link])
            for tag, value in image.words(section, image.word_size).reshape(-1, 2).tolist():
                values[tag] = value
                if tag in _TEXT_TAGS:
                    self.tags.setdefault(_TEXT_TAGS[tag], []).append(text_at(strings, value))
                elif tag in _FLAG_TAGS:
                    self.tags[_FLAG_TAGS[tag]] = [hex(value)]
        return values

    def _read_symbols(self, image: Image) -> list[tuple[str, str]]:
        keys = []
        for section in image.of_kind(DYNSYM):
            table, versions = image.symbol_table(section), _versions(image)
            indices = [image.words(each, 2).tolist() for each in image.of_kind(_VERSYM)]
            sizes = np.where(table.kinds == FUNC, 0, table.sizes)
            columns = table.is_defined, table.kinds, table.bindings, table.visibilities, sizes
            for name, index, is_defined, kind, binding, visibility, size in zip(
                table.names,
                indices[0] if indices else [0] * len(table.names),
                *(column.tolist() for column in columns),
                strict=True,
            ):
                version, library = versions.get(index & ~_HIDDEN_VERSION, ("", ""))
                keys.append((name, version))
                if binding != _LOCAL:
                    # A program holds a copy of a library's variable, and is still its importer.
                    is_export, is_default = is_defined and not library, index < _HIDDEN_VERSION
                    facts = kind, binding, visibility, size, library, is_default
                    self.symbols[name, version] = _Symbol(is_export, *facts)
        return keys


def _versions(image: Image) -> dict[int, tuple[str, str]]:
    """Returns each version's name by its index, with the library if it is another's."""
    versions, order = {}, image.byte_order
    for section in image.of_kind(_VERDEF, _VERNEED):
        content, strings = image.content(section), image.content(image.sections[section.link])
        start = 0
        for _ in range(section.info):
            if section.kind == _VERDEF:
                index, first, step = struct.unpack_from(order + "4xH6xII", content, start)
                (name,) = struct.unpack_from(order + "I", content, start + first)
                # The first is only the file's own name.
                versions[index] = text_at(strings, name) if index > 1 else "", ""
            else:
                count, file, at, step = struct.unpack_from(order + "2xHIII", content, start)
                for _ in range(count):
                    index, name, onward = struct.unpack_from(order + "6xHII", content, start + at)
                    versions[index] = text_at(strings, name), text_at(strings, file)
                    at += onward
            start += step
    return versions


class DynamicCheck:
    def __init__(self, baseline: Image) -> None:
        self._old = _Interface(baseline)
        self._is_program = bool(baseline.named(".interp"))
        self._needed = {(each.library, key[1]) for key, each in self._old.symbols.items()}

    def violations(self, image: Image) -> Iterator[Violation]:
        old, new = self._old, _Interface(image)
        for tag in sorted({*old.tags, *new.tags}):
            before, after = (", ".join(each.tags.get(tag, ["none"])) for each in (old, new))
            if before != after:
                yield Violation(f"{tag} changes from {before} to {after}")
        imports = {name for (name, _), each in old.symbols.items() if not each.is_export}
        for key in {**old.symbols, **new.symbols}:
            name, version = key
            change = self._change(key, old.symbols.get(key), new.symbols.get(key))
            if name in imports and key not in old.symbols and not new.symbols[key].is_export:
                change = "is imported in another version"
            if key in old.lazy and key in new.eager and not new.symbols[key].is_export:
                change = "is bound at start-up, and no longer when it is first called"
            if change:
                yield Violation(f"{name}{'@' * bool(version)}{version} {change}", frozenset([name]))

    def _change(self, key: tuple[str, str], old: _Symbol | None, new: _Symbol | None) -> str:
        """Says what is wrong with the change, if anything is."""
        name, version = key
        if old and new and old.is_export == new.is_export:
            pairs = zip(_Symbol._fields, old, new, strict=True)
            fields = [field.removeprefix("is_") for field, a, b in pairs if a != b]
            return f"changes its {' and '.join(fields).replace('_', ' ')}" if fields else ""
        if old and old.is_export and (new or not _is_inline(name, old)):
            return "is no longer exported"
        if new and new.is_export:
            return "" if _is_inline(name, new) else "is newly exported"
        if new and not self._is_provided(name, version, new):
            return "is newly imported, and a library that served before may lack it"
        return ""

    def _is_provided(self, name: str, version: str, symbol: _Symbol) -> bool:
        if symbol.binding == _WEAK and not version:
            return True
        if _ALWAYS_THERE.fullmatch(name) and "DT_NEEDED" in self._old.tags:
            return True
        if not version:
            # The linker has found a program's imports. A library's may be defined nowhere.
            return self._is_program
        family, numbers = _split(version)
        return any(
            library == symbol.library and _split(each)[0] == family and _split(each)[1] >= numbers
            for library, each in self._needed
        )


def _is_inline(name: str, symbol: _Symbol) -> bool:
    """Whoever uses a C++ inline function or template has a copy of their own."""
    return symbol.binding == _WEAK and name.startswith("_Z") and not _REPLACEABLE.match(name)


def _split(version: str) -> tuple[str, list[int]]:
    family = version.rstrip("0123456789.")
    return family, [int(number) for number in re.findall(r"\d+", version[len(family) :])]
