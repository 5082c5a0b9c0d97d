"""Measures a file as llvm-size does."""

from __future__ import annotations

import tempfile

from compiler_opt.compiler import elf
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain


def native_size(toolchain: Toolchain, content: bytes) -> int:
    """Returns llvm-size's first column. ELF is read in process, and the rest by the tool."""
    if content.startswith(elf.MAGIC):
        return elf.ElfFile(content).text_size()
    return berkeley_sizes(toolchain, content)[0]


def berkeley_sizes(toolchain: Toolchain, content: bytes) -> list[int]:
    """Returns llvm-size's text and data."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        table = process.run([toolchain.tool("llvm-size"), "--format=berkeley", file.name]).text
    return [int(column) for column in table.splitlines()[1].split()[:2]]
