"""Packs a job for a worker that shares no files with us, and unpacks it there.

A job is any picklable object. Each Module, Toolchain, Deadline and Path of a file within it is
taken out, and is made again on the worker from that machine's cache, compiler and clock. Where
the outcome holds one of them, the original takes its place again.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiler_opt.compiler import plugin_build
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.core.executor import Failure
from compiler_opt.corpus import options
from compiler_opt.corpus.corpus import Module
from compiler_opt.executors import pickling
from compiler_opt.executors.file_cache import FileCache, name_for
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain

CLANG_VARIABLE = "COMPILER_OPT_CLANG"


@dataclasses.dataclass(frozen=True)
class Parcel:
    """What travels: a pickled call, and the things that were taken out of it.

    Attributes:
      files: For each path that the things name, its name in a worker's cache.
      commands: Each Module's command line, which is in a file that stays here.
      compilers: For each Toolchain, its banner and our build of the plugin, which spares workers
        LLVM's headers.
    """

    call: bytes
    things: list[Any]
    files: dict[str, str]
    commands: dict[Module, Sequence[str]]
    compilers: dict[Toolchain, tuple[str, Path | None]]

    def run(self, cache: FileCache, clock_offset: float) -> bytes:
        """Runs the call on a worker whose clock is that far ahead. The outcome is for `read`."""
        copies = {path: str(cache.path(name)) for path, name in self.files.items()}
        arrived = [self._unpack(thing, copies, clock_offset) for thing in self.things]
        numbers = {id(thing): index for index, thing in enumerate(_returnable(arrived))}
        return pickling.run_pickled(self.call, arrived, lambda value: numbers.get(id(value)))

    def read(self, content: bytes, folder: Path) -> Any:
        """Reads the outcome from a worker whose cache is in `folder`."""
        outcome = pickling.loads(content, _returnable(self.things))
        if isinstance(outcome, Failure):
            # The command that reproduces a failure should name the user's files.
            for path, name in self.files.items():
                outcome.error.args = (outcome.message.replace(str(folder / name), path),)
        return outcome

    def _unpack(self, thing: Any, copies: dict[str, str], clock_offset: float) -> Any:
        if isinstance(thing, Path):
            return Path(copies[str(thing)])
        if isinstance(thing, Deadline):
            return thing.earlier_by(-clock_offset)
        if isinstance(thing, Module):
            return _moved(thing, self.commands[thing], copies)
        banner, built = self.compilers[thing]
        llvm_size = thing.llvm_size and shutil.which(thing.llvm_size)
        ours = dataclasses.replace(thing, clang=_find_clang(thing, banner), llvm_size=llvm_size)
        if built:
            plugin_build.TRAINING_PLUGINS[ours] = Path(copies[str(built)])
        return ours


def pack(call: Any) -> Parcel:
    things: list[Any] = []

    def take_out(value: Any) -> int | None:
        is_file = isinstance(value, Path) and os.path.isfile(value)
        if not (is_file or isinstance(value, Module | Toolchain | Deadline)):
            return None
        things.append(value)
        return len(things) - 1

    content = pickling.dumps(call, take_out)
    modules = [thing for thing in things if isinstance(thing, Module)]
    commands = {module: module.stored_command() for module in modules}
    compilers = {
        thing: (
            _banner(thing.clang, _version_of(thing.clang)),
            plugin_build.TRAINING_PLUGINS.get(thing),
        )
        for thing in things
        if isinstance(thing, Toolchain)
    }
    paths = [path for module in modules for path in _paths_in(module)]
    paths += [str(thing) for thing in things if isinstance(thing, Path)]
    paths += [str(built) for _, built in compilers.values() if built]
    files = {path: _name_of(path, _version_of(path)) for path in paths}
    return Parcel(content, things, files, commands, compilers)


def _returnable(things: list[Any]) -> list[Any]:
    """Returns what an outcome may refer to. It may hold a module's path without the module."""
    return [*things, *(thing.bitcode for thing in things if isinstance(thing, Module))]


def _version_of(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


@functools.cache
def _name_of(path: str, version: tuple[int, int]) -> str:
    return name_for(Path(path).read_bytes(), Path(path).suffix)


@functools.cache
def _banner(clang: str, version: tuple[int, int]) -> str:
    """Describes a clang by its vendor, version, revision and default target."""
    lines = process.run([clang, "--version"]).text.splitlines()
    named = next((line for line in lines if "clang version" in line), "not clang")
    return f"{named.strip()} for {find_toolchain(clang).target}"


def _find_clang(theirs: Toolchain, wanted: str) -> str:
    named = os.environ.get(CLANG_VARIABLE)
    usual = [theirs.clang, f"clang-{theirs.major}", "clang"]
    others = []
    for path in filter(None, map(shutil.which, [named] if named else usual)):
        try:
            banner = _banner(path, _version_of(path))
        except (ProcessError, ToolchainError):
            banner = "not a working clang"
        if banner == wanted:
            return os.path.abspath(path)
        others.append(f"{path} is {banner}")
    raise ToolchainError(
        f"The job needs {wanted}, but "
        f"{others[0] if others else f'there is no {named or usual[1]}'}. "
        f"Install that clang there, or set {CLANG_VARIABLE} to its path."
    )


def _moved(module: Module, command: Sequence[str], copies: dict[str, str]) -> Module:
    def moved(word: str) -> str:
        for path, copy in copies.items():
            if word == path or word.endswith(f"={path}"):
                return word.removesuffix(path) + copy
        return word

    return dataclasses.replace(
        module,
        bitcode=Path(moved(str(module.bitcode))),
        thinlto_index=module.thinlto_index and Path(moved(str(module.thinlto_index))),
        side_files=tuple(Path(moved(str(path))) for path in module.side_files),
        command=tuple(map(moved, command)),
        edits=dataclasses.replace(
            module.edits,
            add=tuple(map(moved, module.edits.add)),
            replace=tuple((flag, moved(value)) for flag, value in module.edits.replace),
        ),
    )


def _paths_in(module: Module) -> list[str]:
    """Returns the files that compiling reads, with profiles that are outside the corpus."""
    replaced = [f"{flag.rstrip('=')}={value}" for flag, value in module.edits.replace]
    parsed = options.parse([*module.stored_command(), *module.edits.add, *replaced])
    named = [option.value for option in parsed if option.role is options.Role.SIDE_FILE]
    profiles = list(filter(os.path.isfile, [*map(str, module.side_files), *named]))
    return [str(path) for path in (module.bitcode, module.thinlto_index, *profiles) if path]
