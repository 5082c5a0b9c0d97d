"""Finds the calls and unconditional jumps of a linked binary, without a disassembler.

Starting llvm-objdump would take longer than many links do.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler import elf_image
from compiler_opt.compiler.elf_image import Image, Section

INDIRECT = -1


class Branches(NamedTuple):
    """A call overwrites the register or the slot of the return address. A return is no jump."""

    addresses: np.ndarray
    targets: np.ndarray
    is_call: np.ndarray


def find_branches(image: Image) -> Branches:
    """Returns them by address. For an unknown or big-endian machine there are none."""
    decode = _DECODERS.get(image.machine) if image.byte_order == "<" else None
    code = [s for s in image.sections if s.is_code and s.is_loaded and image.content(s)]
    parts = [part for section in code for part in decode(image, section)] if decode else []
    if not parts:
        return Branches(np.zeros(0, int), np.zeros(0, int), np.zeros(0, bool))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return Branches(*(column[order] for column in columns))


def _some(chosen: np.ndarray, at: np.ndarray, to: np.ndarray | int, is_call: bool) -> Branches:
    targets = np.broadcast_to(to, at.shape)[chosen]
    return Branches(at[chosen], targets, np.full(len(targets), is_call))


def _signed(value: np.ndarray, bits: int) -> np.ndarray:
    return (value & ((1 << bits) - 1)) - ((value >> (bits - 1) & 1) << bits)


def _modes(image: Image, section: Section, at: np.ndarray, default: str) -> np.ndarray:
    """Returns the letter of the mapping symbol that covers each address: "d" is for data."""
    table = image.symbols
    rows = np.flatnonzero(
        (table.section_numbers == section.number) & (table.kinds == elf_image.NOTYPE)
    )
    marks = sorted(
        (address, table.names[row][1:2])
        for row, address in zip(rows.tolist(), table.addresses[rows].tolist(), strict=True)
        if table.names[row].startswith("$")
    )
    letters = np.array([default, *(letter for _, letter in marks)])
    return letters[np.searchsorted([address for address, _ in marks], at, "right")]


def _instructions(
    section: Section, halves: np.ndarray, is_long: np.ndarray, is_code: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the address and both halves of each instruction of two or four bytes.

    An instruction starts after any halfword that could not start a long one. From there, in a
    run of those that could, every other one does.
    """
    index = np.arange(len(halves))
    is_sure = np.concatenate([[True], ~(is_long & is_code)[:-1]])
    since = index - np.maximum.accumulate(index * is_sure)
    starts = np.flatnonzero((since & 1 == 0) & is_code)
    return section.address + 2 * starts, halves[starts], np.append(halves, 0)[starts + 1]


def _aarch64(image: Image, section: Section) -> list[Branches]:
    words = image.words(section, 4)
    at = section.address + 4 * np.arange(len(words))
    words = words * (_modes(image, section, at, "x") != "d")
    to = at + 4 * _signed(words, 26)
    # With pointer authentication or without.
    by_register = words & 0xFEFFF000
    return [
        _some(words >> 26 == 0x25, at, to, True),
        _some(words >> 26 == 0x05, at, to, False),
        _some(by_register == 0xD63F0000, at, INDIRECT, True),
        _some(by_register == 0xD61F0000, at, INDIRECT, False),
    ]


def _riscv(image: Image, section: Section) -> list[Branches]:
    halves = image.words(section, 2)
    is_code = _modes(image, section, section.address + 2 * np.arange(len(halves)), "x") != "d"
    at, low, high = _instructions(section, halves, halves & 3 == 3, is_code)
    word = low | high << 16
    rd, rs1, ra, t0 = word >> 7 & 31, word >> 15 & 31, 1, 5
    is_jal, is_jalr = low & 0x7F == 0x6F, low & 0x707F == 0x67
    far = word >> 11 & 0x100000 | word & 0xFF000 | word >> 9 & 0x800 | word >> 20 & 0x7FE
    before = np.roll(word, 1)
    follows_auipc = (before & 0x7F == 0x17) & (before >> 7 & 31 == rs1)
    paired = at - 4 + _signed(before & ~0xFFF, 32) + _signed(word >> 20, 12)
    to = np.where(is_jal, at + _signed(far, 21), np.where(follows_auipc, paired, INDIRECT))
    near = (low >> 1 & 0xB40) | (low >> 7 & 0x10) | (low << 2 & 0x400) | (low << 1 & 0x80)
    near = at + _signed(near | (low >> 2 & 0xE) | (low << 3 & 0x20), 12)
    # Outlined functions and the routines that save registers return through t0.
    is_return = is_jalr & ~follows_auipc & np.isin(rs1, (ra, t0))
    return [
        _some((is_jal | is_jalr) & (rd == ra), at, to, True),
        _some((is_jal | is_jalr) & (rd == 0) & ~is_return, at, to, False),
        _some((low & 0xE003 == 0x2001) & (image.word_size == 4), at, near, True),
        _some(low & 0xE003 == 0xA001, at, near, False),
        _some((low & 0xF07F == 0x9002) & (rd != 0), at, INDIRECT, True),
        _some((low & 0xF07F == 0x8002) & ~np.isin(rd, (0, ra, t0)), at, INDIRECT, False),
    ]


def _arm(image: Image, section: Section) -> list[Branches]:
    halves = image.words(section, 2)
    everywhere = section.address + 2 * np.arange(len(halves))
    modes = _modes(image, section, everywhere, "d")
    at, first, second = _instructions(section, halves, halves >> 11 >= 0x1D, modes == "t")
    sign = first >> 10 & 1
    upper = sign << 2 | (~(second >> 13 ^ sign) & 1) << 1 | ~(second >> 11 ^ sign) & 1
    to = at + 4 + _signed(upper << 22 | (first & 0x3FF) << 12 | (second & 0x7FF) << 1, 25)
    wide = (first >> 11 == 0x1E) * (second & 0xD000)
    thumb = [
        _some(wide == 0xD000, at, to, True),
        _some(wide == 0xC000, at, to & ~3, True),
        _some(wide == 0x9000, at, to, False),
        _some(first >> 11 == 0x1C, at, at + 4 + 2 * _signed(first, 11), False),
        _some(first & 0xFF87 == 0x4780, at, INDIRECT, True),
        _some((first & 0xFF87 == 0x4700) & (first != 0x4770), at, INDIRECT, False),
    ]
    starts = np.flatnonzero((modes == "a") & (everywhere & 3 == 0))
    at, word = everywhere[starts], halves[starts] | np.append(halves, 0)[starts + 1] << 16
    to, to_thumb = at + 8 + 4 * _signed(word, 24), word >> 25 == 0x7D
    return [
        *thumb,
        _some((word >> 24 & 15 == 11) & ~to_thumb, at, to, True),
        _some(to_thumb, at, to + (word >> 23 & 2), True),
        _some(word >> 24 == 0xEA, at, to, False),
        _some(word & 0x0FFFFFF0 == 0x012FFF30, at, INDIRECT, True),
        _some((word & ~15 == 0xE12FFF10) & (word & 15 != 14), at, INDIRECT, False),
    ]


def _x86(image: Image, section: Section) -> list[Branches]:
    """Knows a branch by its reaching a function, the PLT or the GOT, and so misses the others."""
    code = np.frombuffer(image.content(section), np.uint8)
    head = code[:-4]
    through_memory = (head == 0x15) & (np.roll(head, 1) == 0xFF) & (image.word_size == 8)
    starts = np.flatnonzero((head == 0xE8) | (head == 0xE9) | through_memory)
    operands = code[starts[:, None] + np.arange(1, 5)].view("<i4")[:, 0]
    at, opcodes = section.address + starts, code[starts]
    to = at + 5 + operands
    is_entry = np.isin(to, image.symbols.addresses[image.symbols.kinds == elf_image.FUNC])
    is_slot = np.zeros(len(to), bool)
    for table in image.named(".plt", ".plt.sec", ".plt.got", ".iplt", ".got"):
        is_in = (to >= table.address) & (to < table.address + table.size) & (to & 7 == 0)
        is_entry |= is_in & table.is_code
        is_slot |= is_in & (not table.is_code)
    return [
        _some((opcodes == 0xE8) & is_entry, at, to, True),
        _some((opcodes == 0xE9) & is_entry, at, to, False),
        _some((opcodes == 0x15) & is_slot, at - 1, INDIRECT, True),
    ]


_DECODERS: dict[int, Callable[[Image, Section], list[Branches]]] = {
    elf_image.AARCH64: _aarch64,
    elf_image.RISCV: _riscv,
    elf_image.ARM: _arm,
    elf_image.X86_64: _x86,
    elf_image.I386: _x86,
}
