"""Finds the function or variable at an address, under names that last from link to link."""

from __future__ import annotations

import bisect
import collections
import functools
import re
from typing import NamedTuple

from compiler_opt.compiler.elf_image import Image, Section
from compiler_opt.evaluation.names import source_name

# The outliner's functions, and the linkers' own.
_GENERATED = re.compile(r"OUTLINED_FUNCTION|__\w+Thunk_|__\w+_(veneer|from_arm|from_thumb)$")

lasting_name = functools.lru_cache(1 << 17)(source_name)


class Entity(NamedTuple):
    """A function or a variable. It has several names if it has aliases, or was folded."""

    names: tuple[str, ...]
    section: Section
    address: int
    size: int
    is_function: bool

    @property
    def is_generated(self) -> bool:
        """Whether no source has it, so that its name says nothing about which it is."""
        return all(map(_GENERATED.match, self.names))


class Entities:
    def __init__(self, image: Image) -> None:
        found: dict[tuple[int, int], Entity] = {}
        for name, section, address, size, is_function in image.definitions:
            names: tuple[str, ...] = (lasting_name(name),)
            if alias := found.get((section.number, address)):
                names, size = tuple(sorted({*names, *alias.names})), max(size, alias.size)
            found[section.number, address] = Entity(names, section, address, size, is_function)
        self._keys = sorted(found)
        self.all = [found[key] for key in self._keys]

    def at(self, section: Section, address: int) -> Entity | None:
        if index := bisect.bisect_right(self._keys, (section.number, address)):
            each = self.all[index - 1]
            if each.section is section and address < each.address + max(each.size, 1):
                return each
        return None

    @functools.cached_property
    def by_name(self) -> dict[str, list[Entity]]:
        named = collections.defaultdict(list)
        for each in self.all:
            for name in () if each.is_generated else each.names:
                named[name].append(each)
        return dict(named)
