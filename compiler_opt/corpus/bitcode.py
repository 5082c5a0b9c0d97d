"""Tells who wrote a piece of bitcode, and how it was meant to be compiled."""

from __future__ import annotations

import collections
import dataclasses
import re
import string
from pathlib import Path

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import words
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, install_hint

MAGIC = b"BC\xc0\xde"
_WRAPPER_MAGIC = b"\xde\xc0\x17\x0b"
_IDENTIFICATION_BLOCK = 13
_CHAR6 = string.ascii_lowercase + string.ascii_uppercase + string.digits + "._"
_HEADER_BYTES = 256


def is_bitcode(content: bytes) -> bool:
    return content.startswith((MAGIC, _WRAPPER_MAGIC))


class _Bits:
    """Reads LLVM's bitstream, which fills each byte from its low end. Past the end it is zeros."""

    def __init__(self, content: bytes) -> None:
        self._rest = int.from_bytes(content, "little")

    def fixed(self, width: int) -> int:
        self._rest, value = divmod(self._rest, 1 << width)
        return value

    def variable(self, width: int) -> int:
        more, value = divmod(self.fixed(width), 1 << (width - 1))
        return value | (self.variable(width) << (width - 1)) if more else value


def producer_major(content: bytes) -> int | None:
    """Returns the LLVM version that wrote the first bitcode in `content`, if it says.

    No LLVM tool can be asked, because the bitcode may be newer than all of them.
    """
    start = content.find(MAGIC)
    header = _Bits(content[start + 4 : start + 8])
    if start < 0 or (header.fixed(2), header.variable(8)) != (1, _IDENTIFICATION_BLOCK):
        return None
    width = min(header.variable(4), 32)
    bits = _Bits(content[start + 12 : start + _HEADER_BYTES])
    # First comes a definition of three operands: the record's code, "array of" and "char6".
    definition = bits.fixed(width), bits.variable(5)
    bits.fixed(9 + 4 + 4)
    abbreviated = bits.fixed(width) == 4
    if definition != (2, 3) or not (abbreviated or bits.variable(6) == 1):
        return None
    producer = "".join(
        _CHAR6[bits.fixed(6)] if abbreviated else chr(bits.variable(6) % 128)
        for _ in range(min(bits.variable(6), 16))
    )
    version = re.match(r"LLVM(\d+)\.", producer)
    return int(version[1]) if version else None


def module_spans(content: bytes) -> list[tuple[int, int]]:
    """Returns the offset and size of each module, where a linker has joined several."""
    spans = []
    end = 0
    while (start := content.find(MAGIC, end)) >= 0:
        end = start + len(MAGIC)
        # A block's first two bits are 01, which the magic's and padding's are not. Its second
        # word is its length in words.
        while end + 8 <= len(content) and content[end] & 3 == 1:
            end += 8 + 4 * int.from_bytes(content[end + 4 : end + 8], "little")
        spans.append((start, min(end, len(content)) - start))
    return spans


def file_major(path: Path) -> int | None:
    try:
        return producer_major(words.read_bytes(path, span=(0, 2 * _HEADER_BYTES)))
    except CorpusError:
        return None


def check_readable(major: int | None, toolchain: Toolchain, holder: str) -> None:
    if major is not None and major > toolchain.major:
        raise CorpusError(
            f"{holder} holds bitcode from LLVM {major}, which is newer than the compiler, clang "
            f"{toolchain.version}. Pass clang {major} or later as --clang_path. "
            + install_hint(major)
        )


@dataclasses.dataclass(frozen=True)
class Traits:
    """The driver flags that a module implies, and the kind of LTO it was built for."""

    flags: tuple[str, ...]
    lto: str | None


def inspect(path: Path, toolchain: Toolchain, limits: process.Limits) -> Traits:
    """Reads a module's target and attributes, but not its functions' bodies."""
    command = [toolchain.tool("llvm-dis"), "--materialize-metadata", "-o", "-", "-"]
    with path.open("rb") as stream:
        listing = process.run(command, check=False, limits=limits, stdin=stream)
    if listing.status:
        cause = listing.stderr.strip().partition("\n")[0].rpartition("error: ")[2]
        raise CorpusError(
            f"LLVM {toolchain.major} cannot read its bitcode as one module ({cause}). Build it "
            "again, or capture the build's compile_commands.json."
        )
    text = listing.text
    triple = re.search(r'^target triple = "(.+)"', text, re.MULTILINE)
    module_flags = dict(re.findall(r'^!\d+ = !\{i32 \d+, !"([^"]+)", (.*)\}$', text, re.MULTILINE))
    flags = [f"--target={triple[1] if triple else toolchain.target}", _opt_level(text)]
    if "PIE Level" in module_flags:
        flags.append("-fPIE")
    else:
        flags.append("-fPIC" if "PIC Level" in module_flags else "-fno-pic")
    if "target-abi" in module_flags:
        flags.append("-mabi=" + module_flags["target-abi"].strip('!"'))
    if "riscv-isa" in module_flags and (isa := re.search(r'!\{!"(rv(32|64)\w+)"', text)):
        flags.append(f"-march={isa[1]}")
    lto = None
    if "EnableSplitLTOUnit" in module_flags:
        lto = "full" if module_flags.get("ThinLTO") == "i32 0" else "thin"
    return Traits((*flags, "-ffunction-sections", "-fdata-sections"), lto)


def _opt_level(text: str) -> str:
    """Goes by most functions, since single ones may be marked cold or `optnone`."""
    marks = {"optnone": "-O0", "minsize": "-Oz", "optsize": "-Os"}
    levels = collections.Counter(
        next((level for mark, level in marks.items() if mark in attributes.split()), "-O2")
        for attributes in re.findall(r"^(?:; Function Attrs: (.*)\n)?define ", text, re.MULTILINE)
    )
    return levels.most_common(1)[0][0] if levels else "-Oz"
