"""Chooses a worker's next task: the slowest whose module it has, or that no worker has."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from compiler_opt.executors.backlog import Batch, Task

_LOOK_AHEAD = 256


@dataclasses.dataclass(eq=False)
class Worker:
    """What we know of a Dask worker.

    Attributes:
      cache: The identity of its cache, which the other workers of its machine share.
      folder: Where that cache keeps its files.
      clock_offset: How far its clock is ahead of ours.
      running: The tasks that were sent to it, and Dask's future for each.
      arriving: The files that travel with each of those.
    """

    address: str
    name: str
    threads: int
    cache: str
    folder: str = ""
    clock_offset: float = 0.0
    running: dict[Task, Any] = dataclasses.field(default_factory=dict)
    arriving: dict[Task, set[str]] = dataclasses.field(default_factory=dict)


class Placement:
    """Remembers which caches have which files. A worker corrects it when it has evicted one."""

    def __init__(self, name_of: Callable[[Path], str | None]) -> None:
        self._name_of = name_of
        self._homes: dict[str, frozenset[str]] = {}

    def note(self, cache: str, names: Iterable[str]) -> None:
        # Most files have one home, and can share one set.
        alone = frozenset([cache])
        for name in names:
            homes = self._homes.get(name)
            self._homes[name] = homes | alone if homes else alone

    def forget(self, cache: str, names: Iterable[str] | None = None) -> None:
        """Forgets that `cache` has `names`; by default, that it has anything."""
        for name in list(self._homes) if names is None else names:
            if cache in self._homes.get(name, ()):
                self._homes[name] -= {cache}

    def has(self, worker: Worker, name: str) -> bool:
        at_hand = worker.cache in self._homes.get(name, ())
        return at_hand or any(name in names for names in worker.arriving.values())

    def choose(self, worker: Worker, total_threads: int, steal: bool, batch: Batch) -> Task | None:
        """Picks from `batch` for a free thread, or to wait behind a busy one.

        With `steal`, a free thread may take a task whose module is elsewhere.
        """
        # Of two tasks that die together, only one is to blame, so keep them apart.
        has_suspect = any(task.deaths for task in worker.running)
        nearest = itertools.islice(batch.waiting, _LOOK_AHEAD)
        allowed = (task for task in nearest if not (has_suspect and task.deaths))
        first = next(allowed, None)
        if first is None:
            return None
        task = next((t for t in itertools.chain([first], allowed) if self._suits(worker, t)), None)
        if len(worker.running) < worker.threads:
            return task or (first if steal else None)
        if task is None or task.deaths or has_suspect:
            return None
        # A task in waiting hides the trip to the worker, but near the end it would be late.
        done_in = min(other.seconds for other in worker.running) + task.seconds
        return task if done_in <= batch.seconds / total_threads else None

    def _suits(self, worker: Worker, task: Task) -> bool:
        if not task.work.bitcode:
            return True
        homes = self._homes.get(self._name_of(task.work.bitcode[0]) or "")
        return not homes or worker.cache in homes
