"""Expands the rows of instructions.txt into forms: one for each width and condition."""

from __future__ import annotations

import dataclasses
import enum
import functools
import re
from collections.abc import Iterator
from pathlib import Path

FLAGS = ("cf", "pf", "zf", "sf", "of")
# Each one's spellings, in the order of their encoding, so that the lowest bit negates.
_SPELLINGS = "o no b/c/nae ae/nc/nb e/z ne/nz be/na a/nbe s ns p/pe np/po l/nge ge/nl le/ng g/nle"
CONDITIONS = tuple(names.split("/") for names in _SPELLINGS.split())
_CONDITION_FLAGS = ("of", "cf", "zf", "cf zf", "sf", "pf", "sf of", "zf sf of")
SUFFIX_BITS = {"b": 8, "w": 16, "l": 32, "d": 32, "q": 64}
CONTROL = ("Label", "Jump", "Branch", "Return")
RAX, RCX, RDX = 0, 1, 2


class Kind(enum.IntFlag):
    """What an operand is. The values are those of native/Program.h."""

    NONE = 0
    REGISTER = 1
    HIGH_BYTE = 2
    XMM = 4
    IMMEDIATE = 8
    SLOT = 16
    ADDRESS = 32
    LABEL = 64


_KINDS = {
    "r": Kind.REGISTER,
    "c": Kind.REGISTER,
    "x": Kind.XMM,
    "m": Kind.SLOT,
    "M": Kind.SLOT,
    "i": Kind.IMMEDIATE,
    "b": Kind.IMMEDIATE,
    "a": Kind.ADDRESS,
    "l": Kind.LABEL,
}


@dataclasses.dataclass(frozen=True)
class Parameter:
    """What may stand in one operand position.

    Attributes:
      fixed: The only register allowed, if there is just one.
      implied: Whether it is left out of the assembly text.
      byte_immediate: Whether an immediate is an unsigned byte, whatever `bits` is.
    """

    kinds: Kind
    bits: int
    read: bool
    written: bool
    fixed: int | None = None
    implied: bool = False
    byte_immediate: bool = False
    aligned: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Form:
    """One mnemonic with one shape of operands. `family` is its row's mnemonic."""

    mnemonic: str
    family: str
    operation: str
    variant: int
    bits: int
    parameters: tuple[Parameter, ...]
    flags_read: frozenset[str]
    flags_written: frozenset[str]
    flags_undefined: frozenset[str]
    feature: str | None
    latency: int
    encoding: str
    fixed_bytes: int

    @property
    def is_vector(self) -> bool:
        return self.operation.startswith("V")

    @property
    def is_avx(self) -> bool:
        return self.is_vector and self.encoding != "sse"

    @property
    def is_control(self) -> bool:
        return self.operation in CONTROL

    def __repr__(self) -> str:
        return f"<{self.mnemonic}/{len(self.parameters)}>"

    def __reduce__(self) -> tuple[object, ...]:
        # Forms compare by identity, so a copy must be the table's own.
        return _form_at, (index_of(self),)


@functools.cache
def forms() -> tuple[Form, ...]:
    lines = Path(__file__).with_name("instructions.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return tuple(form for row in rows for form in _expand(*row))


def form_named(mnemonic: str) -> Form:
    """Returns the first form that is printed as `mnemonic`."""
    return next(form for form in forms() if form.mnemonic == mnemonic)


def index_of(form: Form) -> int:
    return _indices()[form]


@functools.cache
def _indices() -> dict[Form, int]:
    return {form: index for index, form in enumerate(forms())}


def _form_at(index: int) -> Form:
    return forms()[index]


def _expand(
    family: str,
    widths: str,
    meaning: str,
    operands: str,
    flags: str,
    feature: str,
    latency: str,
    encoding: str,
) -> Iterator[Form]:
    operation, _, variant = meaning.partition("/")
    rule, _, fixed_bytes = encoding.partition(":")
    vector = operation.startswith("V")
    latencies = latency.split("/") if "/" in latency else [latency] * len(widths)

    def flags_marked(marks: str) -> frozenset[str]:
        return frozenset(flag for flag, mark in zip(FLAGS, flags, strict=True) if mark in marks)

    for suffix, cycles in zip(widths, latencies, strict=True):
        bits = SUFFIX_BITS[suffix]
        words = [] if operands == "-" else operands.split(",")
        form = Form(
            mnemonic=family.replace("*", suffix),
            family=family,
            operation=operation,
            variant=int(variant or 0),
            bits=bits,
            parameters=tuple(_parameter(word, 128 if vector else bits) for word in words),
            flags_read=flags_marked("m"),
            flags_written=flags_marked("wm"),
            flags_undefined=flags_marked("u"),
            feature=None if feature == "-" else feature,
            latency=int(cycles),
            encoding=rule,
            fixed_bytes=int(fixed_bytes) + (bits == 16 and not vector),
        )
        if "?" in family:
            yield from _for_each_condition(form)
        else:
            yield form
        if rule == "sse":
            yield _avx_twin(form)


def _parameter(word: str, bits: int) -> Parameter:
    match = re.fullmatch(r"([<>+])(?:\[([ad])\]|(\w+))(?::(\d+))?", word)
    assert match, word
    access, implied, letters, width = match.groups()
    bits = int(width or bits)
    read, written = access != ">", access != "<"
    if implied == "d" and bits == 8:
        return Parameter(Kind.HIGH_BYTE, bits, read, written, RAX, implied=True)
    if implied:
        register = RAX if implied == "a" else RDX
        return Parameter(Kind.REGISTER, bits, read, written, register, implied=True)
    kinds = Kind(sum(_KINDS[letter] for letter in letters))
    if letters in ("b", "bc"):
        bits = 8
    if "r" in letters and bits == 8:
        kinds |= Kind.HIGH_BYTE
    return Parameter(
        kinds,
        bits,
        read,
        written,
        fixed=RCX if "c" in letters else None,
        byte_immediate="b" in letters,
        aligned="M" in letters,
    )


def _for_each_condition(form: Form) -> Iterator[Form]:
    for code, (name, *_) in enumerate(CONDITIONS):
        yield dataclasses.replace(
            form,
            mnemonic=form.mnemonic.replace("?", name),
            variant=code,
            flags_read=frozenset(_CONDITION_FLAGS[code // 2].split()),
        )


def _avx_twin(form: Form) -> Form:
    parameters = []
    for parameter in form.parameters:
        if parameter.read and parameter.written:
            parameters.append(dataclasses.replace(parameter, written=False))
            parameters.append(dataclasses.replace(parameter, read=False))
        else:
            aligned = parameter.aligned and form.operation == "VMov"
            parameters.append(dataclasses.replace(parameter, aligned=aligned))
    return dataclasses.replace(
        form,
        mnemonic=f"v{form.mnemonic}",
        family=f"v{form.family}",
        parameters=tuple(parameters),
        feature="AVX",
        encoding="vex3" if form.fixed_bytes == 5 else "vex2",
        fixed_bytes=4,
    )
