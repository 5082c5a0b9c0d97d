"""Reads the references into and out of what is placed, from a link made with --emit-relocs."""

from __future__ import annotations

import collections
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler import elf_image
from compiler_opt.compiler.arm_exidx import EXIDX
from compiler_opt.compiler.elf_image import REL, RELA, Image, Section
from compiler_opt.evaluation.link_checks.symbols import Entities, Entity
from compiler_opt.evaluation.placement import Placement

_ARM_ABS32 = 2
_UNWIND_TABLES = (".eh_frame", ".gcc_except_table", ".ARM.extab")
# R_X86_64_PC32 and R_X86_64_PLT32 count from the end of an instruction.
_X86_RELATIVE, _X86_OPERAND_BYTES = (2, 4), 4


class End(NamedTuple):
    """One end of a reference. An import has no `section`; a string has the name ""."""

    names: tuple[str, ...]
    section: str
    is_function: bool
    is_placed: bool
    is_writable: bool


def has_relocations(image: Image) -> bool:
    return any(_tables(image))


def references(
    image: Image, entities: Entities, placement: Placement
) -> collections.Counter[tuple[End, End]]:
    """Counts those between output sections that have a placed end.

    Each call counts. Data counts once for each function that uses it, however often its address
    is made.
    """
    symbols = image.symbols
    is_special = np.array([s.is_loaded and not placement.is_ordinary(s) for s in image.sections])
    for each in entities.all:
        is_special[each.section.number] |= not placement.is_ordinary(each.section, each.is_function)

    def end(section: Section, entity: Entity | None, label: str = "") -> End:
        is_function = bool(entity and entity.is_function)
        names = entity.names if entity else (label,)
        is_placed = bool(section.number) and not placement.is_ordinary(section, is_function)
        return End(names, section.name, is_function, is_placed, section.is_writable)

    counts: collections.Counter[tuple[End, End]] = collections.Counter()
    seen = set()
    for table in _tables(image):
        home, rows = image.sections[table.info], image.relocations(table)
        section_numbers = symbols.section_numbers[rows.symbols]
        crosses = (rows.symbols != 0) & (section_numbers != home.number)
        content = image.content(home)
        for row in np.flatnonzero(
            crosses & (is_special[section_numbers] | is_special[home.number])
        ).tolist():
            place, symbol, kind = int(rows.places[row]), rows.symbols[row], rows.kinds[row]
            section, label = image.sections[section_numbers[row]], symbols.names[symbol]
            address = int(symbols.addresses[symbol])
            if symbols.kinds[symbol] == elf_image.SECTION:
                label = ""
                if rows.addends is not None:
                    is_x86 = image.machine == elf_image.X86_64 and kind in _X86_RELATIVE
                    address += int(rows.addends[row]) + _X86_OPERAND_BYTES * is_x86 * home.is_code
                elif image.machine == elf_image.ARM and kind == _ARM_ABS32:
                    at = place - home.address
                    (address,) = struct.unpack_from(image.byte_order + "I", content, at)
                else:
                    address = -1
            label = "" if label.startswith(".L") else label
            owner, entity = entities.at(home, place), entities.at(section, address)
            source, target = end(home, owner), end(section, entity, label)
            is_data = source.is_function and section.number and not target.is_function
            use = owner, section.number, entity or address
            if (source.is_placed or target.is_placed) and not (is_data and use in seen):
                seen.add(use)
                counts[source, target] += 1
    return counts


def _tables(image: Image) -> Iterator[Section]:
    for table in image.of_kind(REL, RELA):
        home = image.sections[table.info]
        is_unwinding = home.kind == EXIDX or home.name in _UNWIND_TABLES
        if home.is_loaded and not (table.is_loaded or is_unwinding):
            yield table
