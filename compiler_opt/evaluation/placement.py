"""Tells what a section attribute or a linker script has placed from what lies where it fell."""

from __future__ import annotations

import collections
import re

from compiler_opt.compiler.elf_image import NOBITS, NOTE, Definition, Image, Section

_TEXT = ".text"
# What linkers make with no script.
_USUAL_CODE = re.compile(r"\.(text(\.(hot|unlikely|startup|exit|split))?|ltext|init|fini|i?plt.*)")
_USUAL_DATA = re.compile(
    r"""\.( [sl]?(rodata|data|bss)[12]? | t(data|bss) | (data|bss)\.rel\.ro | dynbss | relro_padding
    | (preinit|init|fini)_array | [cd]tors | jcr | tm_clone_table | i?got(\.plt)? | toc | dynamic
    | interp | eh_frame(_hdr)? | gcc_except_table | ARM(\.ex(idx|tab))? )""",
    re.VERBOSE,
)


class Placement:
    """A binary's ordinary output sections. All that lies outside them has been placed.

    With a `.text`, they go by their usual names, however much lies elsewhere: a small program may
    have more code in RAM than in flash. With none, the fullest section of each class joins them.
    """

    def __init__(self, image: Image) -> None:
        self._fullest: dict[str, str] = {}
        if not any(each.is_function and each.section.name == _TEXT for each in image.definitions):
            held: collections.Counter[tuple[str, str]] = collections.Counter()
            for each in image.definitions:
                held[_class_of(each), each.section.name] += each.size
            for (kind, name), _ in held.most_common():
                self._fullest.setdefault(kind, name)

    def is_ordinary(self, section: Section, for_function: bool = False) -> bool:
        """Scripts often put constants with the code. A function among the data has been placed."""
        if _USUAL_CODE.fullmatch(section.name) or section.name == self._fullest.get("code"):
            return True
        is_usual = _USUAL_DATA.fullmatch(section.name) or section.kind == NOTE
        return not for_function and bool(is_usual or section.name in self._fullest.values())

    def is_placed(self, definition: Definition) -> bool:
        return not self.is_ordinary(definition.section, definition.is_function)


def placed_symbols(binary: bytes) -> frozenset[str]:
    """Returns the functions and variables of a linked ELF file that have been placed."""
    image = Image(binary)
    placement = Placement(image)
    return frozenset(each.name for each in image.definitions if placement.is_placed(each))


def _class_of(definition: Definition) -> str:
    if definition.is_function:
        return "code"
    if not definition.section.is_writable:
        return "constants"
    return "zeros" if definition.section.kind == NOBITS else "data"
