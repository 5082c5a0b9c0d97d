"""Register names, and sets of them written as `{ %rdi %esi }`."""

from __future__ import annotations

import dataclasses
import re

from compiler_opt.core.errors import ConfigError, did_you_mean
from compiler_opt.problems.superopt.isa import FLAGS, Kind

RSP, RBP = 4, 5
CALLEE_SAVED = (3, 5, 12, 13, 14, 15)
INTEGER_ARGUMENTS = (7, 6, 2, 1, 8, 9)

# A location is one 64-bit word of the machine's state, numbered as in native/Program.h.
FIRST_XMM, FIRST_FLAG, FIRST_CELL, MAX_LOCATIONS = 16, 48, 53, 128


@dataclasses.dataclass(frozen=True)
class Part:
    """A register, a named part of one, or a flag, whose kind is NONE."""

    name: str
    kind: Kind
    number: int
    bits: int

    @property
    def locations(self) -> tuple[int, ...]:
        if self.kind == Kind.XMM:
            return FIRST_XMM + 2 * self.number, FIRST_XMM + 2 * self.number + 1
        return (self.number if self.kind else FIRST_FLAG + self.number,)

    @property
    def mask(self) -> int:
        """The part's bits within each of its locations."""
        return 0xFF00 if self.kind == Kind.HIGH_BYTE else (1 << min(self.bits, 64)) - 1

    def __str__(self) -> str:
        return f"%{self.name}"


def _all_parts() -> list[Part]:
    parts = []
    for number, stem in enumerate(("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")):
        names = {64: f"r{stem}", 32: f"e{stem}", 16: stem, 8: f"{stem.removesuffix('x')}l"}
        parts += [Part(name, Kind.REGISTER, number, bits) for bits, name in names.items()]
        if number < 4:
            parts.append(Part(f"{stem[0]}h", Kind.HIGH_BYTE, number, 8))
    for number in range(8, 16):
        suffixes = {64: "", 32: "d", 16: "w", 8: "b"}
        parts += [Part(f"r{number}{s}", Kind.REGISTER, number, b) for b, s in suffixes.items()]
    parts += [Part(f"xmm{number}", Kind.XMM, number, 128) for number in range(16)]
    return parts + [Part(flag, Kind.NONE, number, 1) for number, flag in enumerate(FLAGS)]


BY_NAME = {part.name: part for part in _all_parts()}
_BY_SHAPE = {(part.kind, part.number, part.bits): part for part in BY_NAME.values()}


def part_of(kind: Kind, number: int, bits: int = 64) -> Part:
    return _BY_SHAPE[kind, number, 128 if kind == Kind.XMM else bits]


def part_at(location: int) -> Part:
    """Returns the whole register or the flag that `location` belongs to."""
    if location < FIRST_XMM:
        return part_of(Kind.REGISTER, location)
    if location < FIRST_FLAG:
        return part_of(Kind.XMM, (location - FIRST_XMM) // 2)
    return part_of(Kind.NONE, location - FIRST_FLAG, 1)


def parse_set(text: str, flag: str = "a register set") -> tuple[Part, ...]:
    """Reads `{ %rdi %esi }`. Braces and percent signs are optional, and commas allowed."""
    parts = []
    for word in re.findall(r"[^\s,{}]+", text):
        name = word.removeprefix("%").lower()
        if name not in BY_NAME:
            raise ConfigError(
                f"{word} in {flag} is not a general-purpose register, an xmm register or one of "
                f"the flags {' '.join(FLAGS)}.{did_you_mean(name, BY_NAME)} "
                "Write a set as '{ %rdi %esi }'."
            )
        # STOKE's users list %rsp, which is always defined and always restored.
        if BY_NAME[name].locations != (RSP,):
            parts.append(BY_NAME[name])
    return tuple(dict.fromkeys(parts))


def parse_optional(text: str | None, flag: str = "a register set") -> tuple[Part, ...] | None:
    return None if text is None else parse_set(text, flag)


def format_set(parts: tuple[Part, ...]) -> str:
    return " ".join(["{", *map(str, parts), "}"])
