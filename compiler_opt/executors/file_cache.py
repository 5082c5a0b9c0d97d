"""A Dask worker's files, named by their content. The workers of one machine share the folder."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from compiler_opt.core import files

# Evicting a little more than is needed keeps most additions from listing the folder.
_FILL_AFTER_EVICTION = 0.9


def name_for(content: bytes, suffix: str) -> str:
    """The suffix is kept because tools go by it."""
    return hashlib.sha256(content).hexdigest()[:32] + suffix


class FileCache:
    """Holds at most `limit` bytes, beyond what running jobs use. The least recently used go first.

    A file in use has a shared lock on it, which the kernel drops if its user is killed.
    """

    def __init__(self, root: Path, limit: int) -> None:
        self._root = root
        self._folder = root / "files"
        self._limit = limit
        self._checked: set[str] = set()

    def path(self, name: str) -> Path:
        return self._folder / name

    def identity(self) -> str:
        """Returns a text that is the same for all the workers that share this cache."""
        with self._locked():
            path = self._root / "identity"
            if not path.exists():
                files.write_text(path, os.urandom(16).hex())
            return path.read_text(errors="replace")

    def names(self) -> list[str]:
        with self._locked():
            return os.listdir(self._folder)

    @contextlib.contextmanager
    def holding(self, names: Sequence[str], arrived: Mapping[str, bytes]) -> Iterator[list[str]]:
        """Keeps `names` in the cache for the block, and yields those that it does not have."""
        with contextlib.ExitStack() as pins:
            missing = [name for name in names if not self._pin(name, pins)]
            if missing and all(name in arrived for name in missing):
                with self._locked():
                    self._make_room(sum(len(arrived[name]) for name in missing))
                    for name in missing:
                        # Another worker may have added it since, and be using it.
                        if not self._pin(name, pins):
                            files.write_bytes(self._root / "incoming", arrived[name])
                            os.replace(self._root / "incoming", self.path(name))
                            self._pin(name, pins)
                missing = []
            yield missing

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._root / "lock").open("ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def _pin(self, name: str, pins: contextlib.ExitStack) -> bool:
        try:
            file = pins.enter_context(self.path(name).open("rb"))
        except FileNotFoundError:
            return False
        fcntl.flock(file, fcntl.LOCK_SH)
        if not os.fstat(file.fileno()).st_nlink:
            return False
        # A file from before this process may have been damaged by a power cut.
        if name not in self._checked and name_for(file.read(), Path(name).suffix) != name:
            return False
        self._checked.add(name)
        os.utime(file.fileno())
        return True

    def _make_room(self, size: int) -> None:
        """Counts `size` more bytes. The count may run high, and listing the folder corrects it."""
        counter = self._root / "bytes"
        try:
            total = int(counter.read_bytes()) + size
        except (FileNotFoundError, ValueError):
            total = None
        if total is None or total > self._limit:
            entries = [(entry.stat(), entry.name) for entry in os.scandir(self._folder)]
            total = size + sum(status.st_size for status, _ in entries)
            for status, name in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
                if total <= _FILL_AFTER_EVICTION * self._limit:
                    break
                total -= status.st_size if self._evict(name) else 0
        counter.write_text(str(total))

    def _evict(self, name: str) -> bool:
        with self.path(name).open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            self.path(name).unlink()
        self._checked.discard(name)
        return True
