"""Gives a corpus of library code, for any target, a link that stands in for a program's.

It keeps the functions that no other module uses, and leaves undefined whatever is not in the
corpus. The binaries do not run.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from shipped_programs import targets
from shipped_programs.commands import run
from shipped_programs.targets import Build, Target

from compiler_opt.core import files
from compiler_opt.evaluation.stored_link import StoredLink
from compiler_opt.llvm.toolchain import Toolchain

_NEWLIB, _ARM_LINUX = "libnewlib-dev", "libstdc++-12-dev-armhf-cross"
# Nothing runs, so Linux's headers let code that was written for it be compiled for a Cortex-M.
_LINUX_HEADERS = "-isystem /usr/arm-linux-gnueabihf/include -D__linux__ -D__unix__ -D__ARM_PCS_VFP"
TARGETS = {
    "x86": targets.X86_64,
    "i386": dataclasses.replace(targets.I386, packages="libstdc++-12-dev-i386-cross"),
    "aarch64": dataclasses.replace(targets.AARCH64, packages="libstdc++-12-dev-arm64-cross"),
    "thumb": dataclasses.replace(targets.CORTEX_M4, packages=_NEWLIB),
    "m4": dataclasses.replace(targets.CORTEX_M4, compile_flags=_LINUX_HEADERS, packages=_ARM_LINUX),
    "m0": dataclasses.replace(targets.CORTEX_M0, compile_flags=_LINUX_HEADERS, packages=_ARM_LINUX),
    # Thumb-2 for C++, whose library newlib does not have.
    "armv7": Target(
        "Armv7", "--target=arm-linux-gnueabihf -march=armv7-a -mthumb", packages=_ARM_LINUX
    ),
    "riscv": dataclasses.replace(targets.RISCV64, packages="libstdc++-12-dev-riscv64-cross"),
    "riscv32": Target(
        "RV32IMAC",
        "--target=riscv32-unknown-elf -march=rv32imac -mabi=ilp32",
        compile_flags="-isystem /usr/include/newlib",
        packages=_NEWLIB,
    ),
}
_PLAIN = targets.BUILDS["plain"]
BUILDS = {
    **targets.BUILDS,
    "shared": Build(f"{_PLAIN.compile_flags} -fPIC", f"{_PLAIN.link_flags} -shared"),
}
_ROOTS = "roots.ld"
# The last option is for the undefined symbols that are hidden.
_LINK = "-nostdlib -Wl,--entry=0,--unresolved-symbols=ignore-all,--noinhibit-exec {objects}"


class Symbol(NamedTuple):
    """`kind` is llvm-nm's letter. In bitcode, every size is 0."""

    name: str
    kind: str
    size: int


def symbols_of(toolchain: Toolchain, path: Path) -> list[Symbol]:
    listing = run(path.parent, toolchain.tool("llvm-nm"), "--portability", "--quiet", path.name)
    rows = map(str.split, listing.splitlines())
    return [Symbol(name, kind, int(size, 16)) for name, kind, _, size in rows]


def write_link(
    toolchain: Toolchain, corpus: Path, symbols: Iterable[Symbol], target: Target, build: Build
) -> None:
    symbols = list(symbols)
    used = {symbol.name for symbol in symbols if symbol.kind == "U"}
    roots = sorted({symbol.name for symbol in symbols if symbol.kind == "T"} - used)
    files.write_text(corpus / _ROOTS, "".join(f'EXTERN("{name}")\n' for name in roots))
    flags = f"{target.flags} {build.link_flags} {_LINK} {_ROOTS}".split()
    StoredLink((toolchain.clang, *flags), corpus).write(corpus)
