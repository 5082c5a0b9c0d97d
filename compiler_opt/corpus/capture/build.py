"""What a build consists of, however it was described to us."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from compiler_opt.corpus import words

_LONGEST_NAME_PART = 200


@dataclasses.dataclass(frozen=True)
class SourceEntry:
    """One source file's compile.

    Attributes:
      output: The absolute path of its object, which need not exist.
      flags: The compiler's arguments, less the inputs, `-o` and `-x`.
      language: The value of `-x`, if there was one.
      headers: Pairs of a precompiled header that it uses and the text behind that.
      wrapper: The unknown program in front of the compiler, with its arguments.
    """

    output: str
    directory: Path
    compiler: str
    flags: tuple[str, ...]
    source: str
    language: str | None = None
    environment: tuple[tuple[str, str], ...] = ()
    headers: tuple[tuple[str, str], ...] = ()
    wrapper: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return os.path.normpath(self.directory / self.source)

    @property
    def is_thinlto_back_end(self) -> bool:
        return any(flag.startswith("-fthinlto-index=") for flag in self.flags)


@dataclasses.dataclass(frozen=True)
class ObjectEntry:
    """A file, or a part of an archive, that is bitcode or may hold some.

    Attributes:
      output: The absolute path that the module is named after.
      directory: What the paths on its command line are relative to.
      span: The offset and size of an archive's member, or of a linked file's module.
      command: That module's embedded command.
    """

    output: str
    directory: Path
    path: Path
    span: tuple[int, int] | None = None
    thinlto_index: Path | None = None
    command: bytes = b""

    @property
    def label(self) -> str:
        return f"{self.path}({os.path.basename(self.output)})" if self.span else str(self.path)

    def read(self) -> bytes:
        return words.read_bytes(self.path, span=self.span)


@dataclasses.dataclass(frozen=True)
class Skipped:
    """An entry of the build that is not in the corpus."""

    entry: str
    reason: str


Entry = SourceEntry | ObjectEntry


@dataclasses.dataclass(frozen=True)
class Build:
    """The entries by module name, in link order, and those that cannot become modules."""

    entries: dict[str, Entry]
    skipped: tuple[Skipped, ...]

    @classmethod
    def of(cls, found: Iterable[Entry | Skipped], base: Path | None = None) -> Build:
        """Names each entry after its object's path from `base`, else the entries' common folder."""
        entries: dict[Entry, None] = {}
        skipped = []
        for item in found:
            if isinstance(item, Skipped):
                skipped.append(item)
            elif item in entries:
                skipped.append(Skipped(item.label, "It repeats an earlier entry."))
            else:
                entries[item] = None
        folders = [os.path.abspath(folder) for folder in {entry.directory for entry in entries}]
        start = str(base or os.path.commonpath(folders or ["/"]))
        named: dict[str, Entry] = {}
        uses: collections.Counter[str] = collections.Counter()
        for entry in entries:
            name = wanted = _name(entry.output, start)
            while name in named:
                uses[wanted] += 1
                name = f"{wanted}~{uses[wanted] + 1}"
            named[name] = entry
        return cls(named, tuple(skipped))


def _name(output: str, start: str) -> str:
    """Returns a relative path that stays inside the corpus and fits in a file system."""
    parts = []
    for part in os.path.relpath(output, start).split(os.sep):
        encoded = os.fsencode(part)
        if len(encoded) > _LONGEST_NAME_PART:
            part = f"{part[:40]}-{hashlib.sha256(encoded).hexdigest()[:16]}"
        parts.append(part if part.strip(".") else "__")
    return "/".join(parts)
