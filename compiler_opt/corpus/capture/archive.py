"""Lists the members of GNU, BSD and thin archives.

llvm-ar would extract them by name, but names repeat, and each run reads the whole archive.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import words
from compiler_opt.corpus.capture.build import ObjectEntry

_THIN = b"!<thin>\n"
_HEADER_BYTES = 60
_NOT_OBJECTS = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED", b"__.SYMDEF_64", b"lib.rmeta")


def is_archive(path: Path) -> bool:
    return words.read_bytes(path, span=(0, len(_THIN))) in (b"!<arch>\n", _THIN)


def members(path: Path, directory: Path) -> list[ObjectEntry]:
    """Returns the archive's objects, each named ARCHIVE/MEMBER."""
    try:
        with path.open("rb") as stream:
            return [
                ObjectEntry(f"{path}/{os.path.basename(name)}", directory, path, span)
                if span
                else ObjectEntry(
                    os.path.normpath(path.parent / name), directory, path.parent / name
                )
                for name, span in _walk(stream, path.stat().st_size)
            ]
    except ValueError as error:
        raise CorpusError(f"The archive is damaged ({error}). Build it again.") from error


def _number(field: bytes) -> int:
    if not field.strip().isdigit():
        raise ValueError("a header has no number where one belongs")
    return int(field)


def _walk(stream: BinaryIO, end: int) -> Iterator[tuple[str, tuple[int, int] | None]]:
    thin = stream.read(len(_THIN)) == _THIN
    long_names = b""
    while header := stream.read(_HEADER_BYTES):
        if len(header) < _HEADER_BYTES or not header.endswith(b"`\n"):
            raise ValueError("a header is cut short")
        name, size = header[:16].rstrip(), _number(header[48:58])
        stored = not thin or name in (b"/", b"//", b"/SYM64/")
        following = stream.tell() + (size if stored else 0)
        if following > end:
            raise ValueError("a member is cut short")
        if name == b"//":
            long_names, name = stream.read(size), b"/"
        elif name.startswith(b"#1/"):
            name = stream.read(min(_number(name[3:]), size)).rstrip(b"\0")
        elif name[1:].isdigit():
            start = _number(name[1:])
            name = long_names[start : long_names.find(b"\n", start)].removesuffix(b"/")
        elif name not in _NOT_OBJECTS:
            name = name.removesuffix(b"/")
        if not name or b"\0" in name:
            raise ValueError("a member has no name")
        if name not in _NOT_OBJECTS:
            yield os.fsdecode(name), (stream.tell(), following - stream.tell()) if stored else None
        stream.seek(following + following % 2)
