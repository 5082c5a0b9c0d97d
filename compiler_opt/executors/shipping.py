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
from collections.abc import Callable
from pathlib import Path
from typing import Any

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.corpus import options
from compiler_opt.corpus.corpus import Module
from compiler_opt.executors import pickling
from compiler_opt.executors.file_cache import name_for
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.plugin import build as plugin

CLANG_VARIABLE = "COMPILER_OPT_CLANG"

Locate = Callable[[str], Path]


@dataclasses.dataclass(frozen=True)
class _PackedFile:
    name: str

    def unpack(self, locate: Locate) -> Path:
        return locate(self.name)


@dataclasses.dataclass(frozen=True)
class _PackedModule:
    """`module` holds its own command line. `files` names, for the cache, each path in it."""

    module: Module
    files: dict[str, str]

    def unpack(self, locate: Locate) -> Module:
        def moved(word: str) -> str:
            for path, name in self.files.items():
                if word == path or word.endswith(f"={path}"):
                    return word.removesuffix(path) + str(locate(name))
            return word

        module, edits = self.module, self.module.edits
        return dataclasses.replace(
            module,
            bitcode=Path(moved(str(module.bitcode))),
            thinlto_index=module.thinlto_index and Path(moved(str(module.thinlto_index))),
            side_files=tuple(Path(moved(str(path))) for path in module.side_files),
            command=tuple(map(moved, module.stored_command())),
            edits=dataclasses.replace(
                edits,
                add=tuple(map(moved, edits.add)),
                replace=tuple((flag, moved(value)) for flag, value in edits.replace),
            ),
        )


@dataclasses.dataclass(frozen=True)
class _PackedToolchain:
    """`plugin` names our build of the plugin, which spares workers LLVM's headers."""

    toolchain: Toolchain
    banner: str
    plugin: str | None

    def unpack(self, locate: Locate) -> Toolchain:
        theirs = self.toolchain
        llvm_size = theirs.llvm_size and shutil.which(theirs.llvm_size)
        ours = dataclasses.replace(theirs, clang=self._find_clang(), llvm_size=llvm_size)
        if self.plugin is not None:
            plugin.TRAINING_PLUGINS[ours] = locate(self.plugin)
        return ours

    def _find_clang(self) -> str:
        named = os.environ.get(CLANG_VARIABLE)
        usual = [self.toolchain.clang, f"clang-{self.toolchain.major}", "clang"]
        others = []
        for path in filter(None, map(shutil.which, [named] if named else usual)):
            try:
                banner = _banner(path)
            except (ProcessError, ToolchainError):
                banner = "not a working clang"
            if banner == self.banner:
                return os.path.abspath(path)
            others.append(f"{path} is {banner}")
        raise ToolchainError(
            f"The job needs {self.banner}, but "
            f"{others[0] if others else f'there is no {named or usual[1]}'}. "
            f"Install that clang there, or set {CLANG_VARIABLE} to its path."
        )


def _version_of(path: str | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size


def _banner(clang: str) -> str:
    """Describes a clang by its vendor, version, revision and default target."""
    return _read_banner(clang, _version_of(clang))


@functools.cache
def _read_banner(clang: str, version: tuple[int, int]) -> str:
    lines = process.run([clang, "--version"]).text.splitlines()
    named = next((line for line in lines if "clang version" in line), "not clang")
    return f"{named.strip()} for {find_toolchain(clang).target}"


_Packed = _PackedFile | _PackedModule | _PackedToolchain | Deadline


def _returnable(things: list[Any]) -> list[Any]:
    """Returns what an outcome may refer to. It may hold a module's path without the module."""
    return [*things, *(thing.bitcode for thing in things if isinstance(thing, Module))]


@dataclasses.dataclass(frozen=True)
class Parcel:
    """What travels: a pickled call, and the things that were taken out of it."""

    call: bytes
    packed: list[_Packed]

    def run(self, locate: Locate) -> bytes:
        """Runs the call on a worker. The outcome is for `Shipment.read`."""
        arrived = [p if isinstance(p, Deadline) else p.unpack(locate) for p in self.packed]
        numbers = {id(thing): index for index, thing in enumerate(_returnable(arrived))}
        return pickling.run_pickled(self.call, arrived, lambda value: numbers.get(id(value)))


@dataclasses.dataclass(frozen=True)
class Shipment:
    """A parcel, the things that it stands for here, and the path of each file that it needs."""

    parcel: Parcel
    originals: list[Any]
    files: dict[str, Path]

    def read(self, outcome: bytes) -> Any:
        return pickling.loads(outcome, _returnable(self.originals))


class Packer:
    """Packs calls. A file is hashed once, and again only if it changes."""

    def __init__(self) -> None:
        self._names: dict[str, tuple[tuple[int, int], str]] = {}

    def name_of(self, path: str | Path) -> str:
        """Returns the name that the file has in a worker's cache."""
        try:
            version, known = _version_of(path), self._names.get(str(path))
            if known is None or known[0] != version:
                known = version, name_for(Path(path).read_bytes(), Path(path).suffix)
                self._names[str(path)] = known
        except OSError as error:
            # A compiler fails on such a file, and its module is set aside.
            raise ProcessError(f"Cannot read {path}: {error.strerror}.") from error
        return known[1]

    def last_name_of(self, path: Path) -> str | None:
        """Is `name_of`, but quick and possibly out of date."""
        if known := self._names.get(str(path)):
            return known[1]
        try:
            return self.name_of(path)
        except ProcessError:
            return None

    def pack(self, call: Any, clock_offset: float) -> Shipment:
        """`clock_offset` is how far the worker's clock is ahead of ours."""
        originals: list[Any] = []
        files: dict[str, Path] = {}

        def take_out(value: Any) -> int | None:
            is_file = isinstance(value, Path) and os.path.isfile(value)
            if not (is_file or isinstance(value, Module | Toolchain | Deadline)):
                return None
            originals.append(value)
            return len(originals) - 1

        def ship(path: str | Path) -> str:
            name = self.name_of(path)
            files[name] = Path(path)
            return name

        content = pickling.dumps(call, take_out)
        packed: list[_Packed] = []
        for thing in originals:
            if isinstance(thing, Path):
                packed.append(_PackedFile(ship(thing)))
            elif isinstance(thing, Module):
                module = dataclasses.replace(thing, command=tuple(thing.stored_command()))
                packed.append(_PackedModule(module, {p: ship(p) for p in _paths_in(module)}))
            elif isinstance(thing, Toolchain):
                built = plugin.TRAINING_PLUGINS.get(thing)
                name = ship(built) if built else None
                packed.append(_PackedToolchain(thing, _banner(thing.clang), name))
            else:
                packed.append(thing.earlier_by(-clock_offset))
        return Shipment(Parcel(content, packed), originals, files)


def _paths_in(module: Module) -> list[str]:
    """Returns the files that compiling reads, with profiles that are outside the corpus."""
    replaced = [f"{flag.rstrip('=')}={value}" for flag, value in module.edits.replace]
    parsed = options.parse([*module.stored_command(), *module.edits.add, *replaced])
    named = [option.value for option in parsed if option.role is options.Role.SIDE_FILE]
    profiles = list(filter(os.path.isfile, [*map(str, module.side_files), *named]))
    return [str(path) for path in (module.bitcode, module.thinlto_index, *profiles) if path]
