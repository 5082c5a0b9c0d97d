"""Links a project's objects, to learn what its binary would weigh."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.llvm import elf, process
from compiler_opt.llvm.toolchain import Toolchain

_NOT_POSITION_INDEPENDENT = re.compile(r"recompile with -fPIC|cannot be used (with|against)")


def link_objects(toolchain: Toolchain, objects: Sequence[bytes]) -> bytes:
    """Returns the binary that lld makes of `objects`, with every symbol local.

    Position-independent objects become a shared library. Others link statically, with unresolved
    symbols ignored. Either way nothing else is needed, and shared functions are kept once.
    """
    if not all(content.startswith(elf.MAGIC) for content in objects):
        raise ToolchainError(
            "Linked size needs ELF objects, and this corpus is for another format. "
            "Capture it for an ELF target."
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for index, content in enumerate(objects):
            (folder / f"{index}.o").write_bytes(content)
        (folder / "inputs").write_text("".join(f"{index}.o\n" for index in range(len(objects))))
        (folder / "local.map").write_text("{ local: *; };\n")
        common = [toolchain.tool("ld.lld"), "--eh-frame-hdr", "--allow-multiple-definition"]
        common += ["--threads=1", "@inputs", "-o", "linked"]
        try:
            process.run([*common, "-shared", "--version-script=local.map"], cwd=folder)
        except ProcessError as error:
            # A subset of a project may also leave hidden symbols undefined.
            if not (_NOT_POSITION_INDEPENDENT.search(str(error)) or "undefined" in str(error)):
                raise
            static = ["-static", "--unresolved-symbols=ignore-all", "--noinhibit-exec", "-e0"]
            process.run([*common, *static], cwd=folder)
        return (folder / "linked").read_bytes()
