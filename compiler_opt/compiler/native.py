"""Builds the package's C++ on first use, into the user's cache."""

from __future__ import annotations

import hashlib
import logging
import platform
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import filelock

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER
from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, install_hint

_LOG = logging.getLogger(__name__)
_BUILD_LIMITS = process.Limits(seconds=1200)


def llvm_flags(toolchain: Toolchain) -> list[str]:
    """Returns the flags for code that includes this LLVM's headers."""
    if toolchain.include_dir() is None:
        raise ToolchainError(
            f"The C++ headers of LLVM {toolchain.major} are not installed. "
            + install_hint(toolchain.major)
        )
    return toolchain.llvm_config("--cxxflags")


def compile_cxx(toolchain: Toolchain, arguments: process.Command, cwd: Path | None = None) -> None:
    """Runs a C++ compiler for this machine: the toolchain's, or the system's if that one fails."""
    try:
        process.run(
            [toolchain.clang, "--driver-mode=g++", *arguments], limits=_BUILD_LIMITS, cwd=cwd
        )
    except ProcessError as error:
        # A cross toolchain's clang may lack the host's C++ library.
        system = shutil.which("c++")
        command = [system or "c++", *arguments]
        if not system or process.run(command, check=False, limits=_BUILD_LIMITS, cwd=cwd).status:
            raise ToolchainError(
                "Cannot build compiler-opt's C++. It needs a working C++17 compiler and library "
                f"(on Debian: apt-get install g++).\n{error}"
            ) from error


def build(
    toolchain: Toolchain,
    name: str,
    source_dirs: Path | Sequence[Path],
    flags: Sequence[str],
    libraries: Sequence[str] = (),
) -> Path:
    """Returns the file `name`, built from every .cpp file in `source_dirs`.

    The files are compiled as one unit, because parsing LLVM's headers is most of the cost.
    `flags` choose the kind of output, such as `-shared` or `-c`.
    """
    folders = [source_dirs] if isinstance(source_dirs, Path) else source_dirs
    sources = [path for each in folders for path in sorted(each.iterdir()) if path.is_file()]
    identity = [toolchain.version, str(Path(toolchain.clang).resolve()), platform.machine()]
    digest = hashlib.sha256(repr([identity, list(flags), list(libraries)]).encode())
    for source in sources:
        digest.update(source.name.encode() + b"\0" + source.read_bytes())
    folder = Path("native", f"llvm{toolchain.major}-{digest.hexdigest()[:16]}")
    output = files.cached_file(folder / name)
    if output.exists():
        return output
    with filelock.FileLock(output.with_name("lock")), NEVER.applied():
        if not output.exists():
            _LOG.info("Building %s for LLVM %s; this happens once.", name, toolchain.version)
            with tempfile.TemporaryDirectory() as scratch, files.replacing(output) as partial:
                Path(scratch, "unit.cpp").write_text(
                    "".join(f'#include "{s.name}"\n' for s in sources if s.suffix == ".cpp")
                )
                includes = [f"-I{each}" for each in folders]
                arguments = [*flags, *includes, "unit.cpp", "-o", str(partial), *libraries]
                compile_cxx(toolchain, arguments, cwd=Path(scratch))
    return output
