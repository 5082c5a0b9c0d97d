"""Reads command lines as shells and response files spell them, within stated limits."""

from __future__ import annotations

import codecs
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path

from compiler_opt.core.errors import CorpusError

MAX_FILE_BYTES = 2 << 30
MAX_COMMAND_BYTES = 32 << 20
MAX_RESPONSE_DEPTH = 32
MAX_RESPONSE_FILES = 2000

_FLAGS = re.ASCII | re.DOTALL
_SHELL_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\."""
_RESPONSE_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\\."""


def checked_size(path: Path, limit: int = MAX_FILE_BYTES) -> int:
    """Returns the size of a regular file of at most `limit` bytes, and refuses anything else."""
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise CorpusError(f"Cannot read {path}: {cause}. Check the path.") from error
    if not stat.S_ISREG(status.st_mode):
        raise CorpusError(f"{path} is not a regular file. Check the path.")
    if status.st_size > limit:
        raise CorpusError(
            f"{path} has {status.st_size:,} bytes, over the limit of {limit >> 20:,} MiB. "
            "Check that it is the right file, or split it."
        )
    return status.st_size


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    checked_size(path, limit)
    try:
        return path.read_bytes()
    except OSError as error:
        raise CorpusError(f"Cannot read {path}: {error.strerror}. Check its mode.") from error


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Reads text so that, in any locale, its bytes reach a command line as they are."""
    content = read_bytes(path, limit)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16", "replace").encode()
    return os.fsdecode(content.removeprefix(codecs.BOM_UTF8))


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


def expand_response_files(words: Iterable[str], directory: Path) -> list[str]:
    """Replaces each `@file` with its words. As in clang, all are relative to `directory`."""
    expanded: list[str] = []
    sizes: list[int] = []

    def add(some: Iterable[str], open_files: tuple[str, ...]) -> None:
        for word in some:
            path = directory / word[1:] if word.startswith("@") else None
            if path is None or word.startswith(("@rpath", "@loader_path", "@executable_path")):
                expanded.append(word)
            elif os.path.exists(path):
                real = os.path.realpath(path)
                sizes.append(checked_size(path, MAX_COMMAND_BYTES))
                _check_nesting(real, open_files, sizes)
                add(split_response(read_text(path)), (*open_files, real))
            # CMake writes a module map only when it builds, and most of them are empty.
            elif path.suffix != ".modmap":
                raise CorpusError(
                    f"Response file {path} is missing. Build the project first; "
                    "Ninja keeps such files under `-d keeprsp`."
                )

    add(words, ())
    return expanded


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
