"""Writes files whole or not at all, and reads our versioned formats."""

from __future__ import annotations

import contextlib
import fcntl
import fnmatch
import json
import os
import stat
import tempfile
import threading
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.core.errors import (
    NO_ROOM,
    CompilerOptError,
    ConfigError,
    FormatError,
    LaterFormatError,
)
from compiler_opt.core.lifetime import tied_path

PARTIAL_SUFFIX = ".partial"


def cache_dir() -> Path:
    """Returns the per-user cache, which is always safe to delete."""
    if override := os.environ.get("COMPILER_OPT_CACHE"):
        return Path(override).absolute()
    # A user whom the system does not list, as in a container, may have no home.
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "compiler-opt") if os.path.isabs(base) else _spare_cache()


def cache_folder(name: str | Path) -> Path:
    """Returns a folder that can be written: in the cache, or else among temporary files."""
    folder = cache_dir() / name
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            return folder
    folder = _spare_cache() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached_file(name: Path) -> Path:
    """Returns the cache's file if it can be read, or else a place where it can be written."""
    path = cache_dir() / name
    return path if os.access(path, os.R_OK) else cache_folder(name.parent) / name.name


def _spare_cache() -> Path:
    folder = Path(tempfile.gettempdir(), f"compiler-opt-cache-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    # Compilers load code from here, so no one else may have put it there.
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o022:
        raise ConfigError(
            f"The cache cannot be written, and {folder} is not yours alone. "
            "Set COMPILER_OPT_CACHE to a folder that you can write."
        )
    return folder


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Linux numbers threads and processes alike, so no other writer has this name.
    partial = path.with_name(f".{path.name}.{threading.get_native_id()}{PARTIAL_SUFFIX}")
    with tied_path(partial):
        try:
            yield partial
            partial.replace(path)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise OSError(error.errno, error.strerror, str(path)) from error
            raise
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def claim(folder: Path, work: str, flag: str, error: type[CompilerOptError]) -> Iterator[None]:
    """Makes `folder` and locks it. A `lock` of the user's serves too, and is not changed."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        raise error(f"{folder} is not a folder. Correct {flag}.") from None
    path = folder / "lock"
    is_read_only = path.is_dir() or (path.exists() and not os.access(path, os.W_OK))
    lock = os.open(path, os.O_RDONLY if is_read_only else os.O_RDWR | os.O_CREAT, 0o666)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise error(
                f"Another {work} is using {folder}. Wait for it, or choose another {flag}."
            ) from None
        # A process that was forked meanwhile would keep the lock, were it only closed.
        stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)
        yield


def remove_partial(folder: Path, pattern: str) -> None:
    """Removes what `replacing` left in a power cut, of the files that match a glob pattern."""
    wanted = Path(pattern)
    for path in folder.glob(str(wanted.with_name(f".{wanted.name}.*{PARTIAL_SUFFIX}"))):
        name, _, writer = path.stem[1:].rpartition(".")
        if writer.isdigit() and fnmatch.fnmatchcase(name, wanted.name) and path.is_file():
            path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "surrogateescape"))


def write_json(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Writes `content` with the `format` and `format_version` that `read_json` checks."""
    document = {"format": kind, "format_version": version, **content}
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Reads a file of format `kind`, written at `version` or earlier."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and "\n<<<<<<< " in f"\n{error.doc}":
            raise FormatError(
                f"{path} has a merge conflict that is not resolved. Take one side's whole file."
            ) from error
        raise FormatError(f"Cannot read {path}: {error}. Restore it or make it again.") from error
    if not isinstance(document, dict) or document.get("format") != kind:
        raise FormatError(f"{path} is not a {kind} file. Check the path.")
    found = document.get("format_version")
    if not isinstance(found, int):
        raise FormatError(f"{path} is damaged: it has no format version. Restore or delete it.")
    require_version(path, found, version)
    return document


def require_version(source: object, found: int, known: int) -> None:
    """Refuses a file whose format version is later than the `known` one."""
    if found > known:
        raise LaterFormatError(
            f"{source} has format version {found}, and this release reads up to {known}. "
            "Upgrade compiler-opt."
        )


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes an .npz file, with no pickled objects in it, and waits until it is on the disk."""
    with replacing(path) as partial, partial.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                # A bare ZipInfo has a fixed date, so equal arrays give equal bytes.
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        file.flush()
        os.fsync(file.fileno())


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Reads an .npz file. Damage to its index can hide the last arrays, so check for those."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
            # NumPy stops where an array's header says, which may be short of the checksum.
            if archive.zip.testzip() or bytes in map(type, arrays.values()):
                raise ValueError("an array is damaged")
            return arrays
    except Exception as error:  # zipfile raises whatever the decompressor that a byte names does.
        raise FormatError(f"Cannot read {path}: {error}. Restore it or make it again.") from error
