"""Estimates how long jobs will take, so that the slow ones can start first."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compiler_opt.corpus.corpus import Module
from compiler_opt.executors import pickling

# Starting a compiler costs about as much as compiling this much bitcode.
_START_UP_BYTES = 40_000
# Until a job has been timed, this stands in for one.
_FIRST_SECONDS, _FIRST_BYTES = 0.1, 100_000


class Workload(NamedTuple):
    """What a job does: the name of its function, and its modules' files and their size."""

    kind: str
    bitcode: tuple[Path, ...]
    size: int


def workload_of(fn: Callable[[Any], Any], job: Any) -> Workload:
    """Finds the modules anywhere inside `job`."""
    paths = []

    def note(value: Any) -> int | None:
        if isinstance(value, Module):
            paths.append(value.bitcode)
        elif isinstance(value, Path) and value.suffix == ".bc":
            paths.append(value)
        # Numbering arrays saves copying them.
        return 0 if isinstance(value, Module | np.ndarray) else None

    pickling.dumps(job, note)
    size = _START_UP_BYTES
    for path in paths:
        with contextlib.suppress(OSError):
            size += os.stat(path).st_size
    return Workload(getattr(fn, "__qualname__", type(fn).__name__), tuple(paths), size)


class Estimates:
    """A job takes as long as it did last time, or else as long as its size suggests."""

    def __init__(self) -> None:
        self._last: dict[int, float] = {}
        self._seconds: dict[str, float] = collections.defaultdict(lambda: _FIRST_SECONDS)
        self._bytes: dict[str, int] = collections.defaultdict(lambda: _FIRST_BYTES)

    def seconds(self, work: Workload) -> float:
        by_size = work.size * self._seconds[work.kind] / self._bytes[work.kind]
        return self._last.get(hash(work), by_size)

    def record(self, work: Workload, seconds: float) -> None:
        self._seconds[work.kind] += seconds
        self._bytes[work.kind] += work.size
        if work.bitcode:
            self._last[hash(work)] = seconds
