"""Reads a build's files and splits its command lines into words, within stated limits."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import hjson
import webencodings

from compiler_opt.core.errors import CorpusError

MAX_FILE_BYTES = 2 << 30
MAX_COMMAND_BYTES = 32 << 20
MAX_RESPONSE_DEPTH = 32
MAX_RESPONSE_FILES = 2000

_MACH_O_PATHS = ("@rpath", "@loader_path", "@executable_path")
_FLAGS = re.ASCII | re.DOTALL
_SHELL_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_RESPONSE_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\\."""


def read_bytes(
    path: Path, limit: int = MAX_FILE_BYTES, span: tuple[int, int] | None = None
) -> bytes:
    """Reads a regular file, or the offset and size `span` of one, unless that is over `limit`."""
    try:
        status = path.stat()
        offset, size = span or (0, status.st_size)
        if not stat.S_ISREG(status.st_mode):
            raise CorpusError(f"{path} is not a regular file. Check the path.")
        if size > limit:
            raise CorpusError(
                f"{path} has {size:,} bytes, over the limit of {limit >> 20:,} MiB. "
                "Check that it is the right file, or split it."
            )
        with path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CorpusError(f"Cannot read {path}: {cause}. Check its path and mode.") from error


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Reads text so that, in any locale, its bytes reach a command line as they are."""
    try:
        text, _ = webencodings.decode(read_bytes(path, limit), "utf-8", "surrogateescape")
    except UnicodeError as error:
        raise CorpusError(f"{path} is not text: {error}. Save it as UTF-8.") from error
    return os.fsdecode(text.encode(errors="surrogateescape"))


def read_json(path: Path) -> Any:
    """Reads JSON with comments and trailing commas. Several values, as from -MJ, make a list."""
    text = read_text(path)
    try:
        values = hjson.loads(f"[{text}\n]", strict=False, object_pairs_hook=dict)
        return values if len(values) > 1 else values[0]
    except (ValueError, IndexError, RecursionError) as error:
        line = min(getattr(error, "lineno", 1), text.count("\n") + 1)
        raise CorpusError(
            f"{path} is not valid JSON, at line {line}. Correct it, or have it written again."
        ) from error


def split_shell(text: str) -> list[str]:
    """Splits as a POSIX shell does, with no expansion.

    shlex does this at about 1 MB/s, which is minutes for a large compilation database.
    """
    return _split(text, _SHELL_QUOTED, {'"': r'\\([$`"\\])|\\\n'})


def split_response(text: str) -> list[str]:
    """Splits as clang and gcc split a response file, where a backslash escapes anywhere."""
    return _split(text, _RESPONSE_QUOTED, dict.fromkeys("'\"", r"\\(.)"))


def _split(text: str, quoted: str, escapes: dict[str, str]) -> list[str]:
    def unquote(match: re.Match[str]) -> str:
        piece = match[0]
        if piece[0] == "\\":
            return piece[1].strip("\n")
        escape = escapes.get(piece[0])
        return re.sub(escape, r"\1", piece[1:-1], flags=_FLAGS) if escape else piece[1:-1]

    pieces = re.compile(quoted, _FLAGS)
    words = []
    for word, stray in re.findall(rf"""((?:[^\s'"\\]+|{quoted})+)|(\S)""", text, _FLAGS):
        if stray:
            raise CorpusError(f"The command has an unmatched {stray}. Correct its quoting.")
        if word != "\\\n":
            words.append(pieces.sub(unquote, word))
    return words


def response_file(path: Path, arguments: Iterable[str]) -> str:
    """Returns one word that stands for `arguments`, which may not fit on a command line."""
    escaped = (re.sub(r"""([\s\\'"])""", r"\\\1", text) for text in arguments)
    path.write_bytes(os.fsencode("\n".join(escaped)))
    return f"@{path}"


def expand_response_files(words: Iterable[str], directory: Path) -> list[str]:
    """Replaces each `@file` with its words. As in clang, all are relative to `directory`."""
    sizes: list[int] = []

    def expand(word: str, within: tuple[str, ...]) -> Iterator[str]:
        if not word.startswith("@") or word.startswith(_MACH_O_PATHS):
            yield word
        elif os.path.exists(path := directory / word[1:]):
            real = os.path.realpath(path)
            sizes.append(len(text := read_text(path, MAX_COMMAND_BYTES)))
            _check_nesting(real, within, sizes)
            for inner in split_response(text):
                yield from expand(inner, (*within, real))
        # CMake writes a module map only when it builds, and most of them are empty.
        elif path.suffix != ".modmap":
            raise CorpusError(
                f"Response file {path} is missing. Build the project first; "
                "Ninja keeps such files under `-d keeprsp`."
            )

    return [expanded for word in words for expanded in expand(word, ())]


def _check_nesting(path: str, open_files: tuple[str, ...], sizes: list[int]) -> None:
    if path in open_files:
        raise CorpusError(f"Response file {path} includes itself. Remove the loop.")
    if len(open_files) >= MAX_RESPONSE_DEPTH:
        raise CorpusError(
            f"Response files nest deeper than the limit of {MAX_RESPONSE_DEPTH} at {path}. "
            "Flatten them."
        )
    if len(sizes) > MAX_RESPONSE_FILES or sum(sizes) > MAX_COMMAND_BYTES:
        raise CorpusError(
            f"One command's response files pass the limit of {MAX_RESPONSE_FILES:,} files or "
            f"{MAX_COMMAND_BYTES >> 20} MiB at {path}. Remove the repeats."
        )
