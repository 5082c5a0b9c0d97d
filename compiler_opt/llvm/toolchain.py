"""Finds a clang and the LLVM tools that belong with it."""

from __future__ import annotations

import dataclasses
import functools
import glob
import logging
import os
import re
import shutil
from pathlib import Path

from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.llvm import process

OLDEST_LLVM = 19
# The newest that every command has been tested with.
REFERENCE_LLVM = 22

_LOG = logging.getLogger(__name__)


def install_hint(major: int = REFERENCE_LLVM) -> str:
    return (
        f"On Debian or Ubuntu: apt-get install clang-{major} llvm-{major} lld-{major} "
        f"llvm-{major}-dev. From conda-forge: clangxx={major} lld={major} llvmdev={major}."
    )


@dataclasses.dataclass(frozen=True)
class Toolchain:
    """One clang. Other tools are looked up when they are needed.

    Attributes:
      launcher: A program that each compile of a module is run through.
      llvm_size: The llvm-size to use in place of this LLVM's own.
    """

    clang: str
    version: str
    target: str
    launcher: str | None = None
    llvm_size: str | None = None

    @property
    def command(self) -> list[str]:
        """The words that start a compile."""
        return [self.launcher, self.clang] if self.launcher else [self.clang]

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def find_tool(self, name: str) -> str | None:
        """Returns this LLVM's `name`, such as "ld.lld", or None."""
        return (name == "llvm-size" and self.llvm_size) or _find_tool(self, name)

    def tool(self, name: str) -> str:
        """Returns this LLVM's `name`, or says how to install it."""
        path = self.find_tool(name)
        if path is None:
            raise ToolchainError(
                f"No {name} of LLVM {self.major} is beside {self.clang} or on PATH. "
                + install_hint(self.major)
            )
        return path

    def include_dir(self) -> Path | None:
        """Returns the folder of this LLVM's C++ headers, if they are installed."""
        return _include_dir(self)

    def llvm_config(self, *options: str) -> list[str]:
        return process.run([self.tool("llvm-config"), *options]).text.split()


@functools.cache
def _find_tool(toolchain: Toolchain, name: str) -> str | None:
    beside = shutil.which(name, path=str(Path(toolchain.clang).resolve().parent))
    found = beside or shutil.which(f"{name}-{toolchain.major}") or shutil.which(name)
    if found is None:
        return None
    # Distributions put tools of several versions in one folder.
    banner = process.run([found, "--version"], check=False).text
    version = re.search(r"(\d+)\.\d+\.\d+", banner)
    if version and int(version[1]) != toolchain.major:
        return shutil.which(f"{name}-{toolchain.major}")
    return found


@functools.cache
def _include_dir(toolchain: Toolchain) -> Path | None:
    config = toolchain.find_tool("llvm-config")
    if config is None:
        return None
    folder = Path(process.run([config, "--includedir"]).text.strip())
    return folder if (folder / "llvm/Analysis/InlineAdvisor.h").is_file() else None


@functools.cache
def _identify(clang: str) -> Toolchain:
    try:
        banner = process.run([clang, "--version"], limits=process.Limits(seconds=60)).text
    except ProcessError as error:
        raise ToolchainError(f"{clang} does not work. {install_hint()}\n{error}") from error
    version = re.search(r"clang version (\d+\.\d+\.\d+)", banner)
    target = re.search(r"^Target: (\S+)", banner, re.MULTILINE)
    if not version or not target:
        raise ToolchainError(f"{clang} is not clang. Pass a clang as --clang_path.")
    return Toolchain(clang, version[1], target[1])


def installed_toolchains() -> list[Toolchain]:
    """Returns each `clang` and `clang-N` on PATH that runs, the one to prefer first."""
    found: dict[Path, Toolchain] = {}
    for folder in os.get_exec_path():
        # Unlike Path.glob, this passes over a folder that the user may not read.
        for name in sorted(glob.glob("clang*", root_dir=folder or ".")):
            path = Path(folder, name)
            if re.fullmatch(r"clang(-\d+)?", name) and os.access(path, os.X_OK):
                try:
                    if path.resolve() not in found:
                        found[path.resolve()] = _identify(str(path.absolute()))
                except ToolchainError:
                    continue
    return sorted(found.values(), key=lambda toolchain: _preference(toolchain.major))


def _preference(major: int) -> tuple[bool, bool, int]:
    """Puts the tested ones first, then those that are newer, each nearest to the reference."""
    return major < OLDEST_LLVM, major > REFERENCE_LLVM, abs(major - REFERENCE_LLVM)


@functools.cache
def _warn_untested(toolchain: Toolchain) -> None:
    _LOG.warning(
        "%s is clang %s, and compiler-opt is tested with %d to %d. If something fails, pass one "
        "of those as --clang_path.",
        *(toolchain.clang, toolchain.version, OLDEST_LLVM, REFERENCE_LLVM),
    )


def find_toolchain(clang_path: str | None = None) -> Toolchain:
    """Returns the toolchain of `clang_path`, or else the newest tested one on PATH."""
    if clang_path:
        located = shutil.which(clang_path)
        if located is None:
            raise ToolchainError(
                f"There is no compiler at {clang_path}. Correct --clang_path, or install one. "
                + install_hint()
            )
        toolchain = _identify(os.path.abspath(located))
    else:
        installed = installed_toolchains()
        if not installed:
            raise ToolchainError(
                f"There is no clang on PATH. Pass --clang_path, or install one. {install_hint()}"
            )
        toolchain = installed[0]
    if toolchain.major < OLDEST_LLVM:
        raise ToolchainError(
            f"{toolchain.clang} is clang {toolchain.version}, which is too old: {OLDEST_LLVM} or "
            f"later is needed. {install_hint()}"
        )
    if toolchain.major > REFERENCE_LLVM:
        _warn_untested(toolchain)
    return toolchain
