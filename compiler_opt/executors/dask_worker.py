"""The functions that run on a Dask worker."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.metadata
import pickle
import queue
import time
import uuid
from pathlib import Path
from typing import Any

from compiler_opt.core import files, lifetime
from compiler_opt.core.errors import ToolchainError
from compiler_opt.executors.file_cache import FileCache
from compiler_opt.executors.pickling import outcome_of
from compiler_opt.executors.shipping import Parcel

_VERSION = importlib.metadata.version("compiler-opt")
_INBOXES: dict[str, queue.SimpleQueue[Any]] = {}


@dataclasses.dataclass(frozen=True)
class Settings:
    """A command's terms. Only its own workers are given a `folder` to keep their cache in."""

    cache_bytes: int = 4 << 30
    folder: Path | None = None
    version: str = _VERSION
    topic: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex, compare=False)


@dataclasses.dataclass(frozen=True)
class Job:
    """Runs as it is unpickled, so a worker without compiler-opt fails one task and lives on."""

    settings: Settings
    parcel: Parcel

    def __reduce__(self) -> tuple[Any, ...]:
        return _run, (self.settings, self.parcel)


@functools.cache
def _open(settings: Settings) -> FileCache:
    if settings.version != _VERSION:
        raise ToolchainError(f"It has compiler-opt {_VERSION}. Install {settings.version} there.")
    lifetime.guard_process()
    return FileCache(settings.folder or files.cache_folder("modules"), settings.cache_bytes)


def describe_cache(settings: Settings) -> tuple[str, list[str]]:
    return _open(settings).identity(), _open(settings).names()


def deliver(key: str, answer: Any) -> None:
    if inbox := _INBOXES.get(key):
        inbox.put(answer)


def _run(settings: Settings, parcel: Parcel) -> tuple[str, Path, bytes, float]:
    """Returns the worker's address, its cache's folder, a pickled outcome and the time taken."""
    from distributed import get_worker

    worker = get_worker()
    try:
        cache = _open(settings)
        with cache.holding(list(parcel.files.values()), {}) as missing:
            arrived, their_time = _call_for(missing, worker, settings.topic)
            started = time.time()
            with cache.holding(missing, arrived):
                outcome = parcel.run(cache, started - their_time)
        return worker.address, cache.path(""), outcome, time.time() - started
    except Exception as error:
        return worker.address, Path(), pickle.dumps(outcome_of(error)), 0.0


def _call_for(missing: list[str], worker: Any, topic: str) -> Any:
    """Tells the command that this task starts, and waits for the files and the command's time."""
    key = worker.get_current_task()
    inbox = _INBOXES[key] = queue.SimpleQueue()
    try:
        worker.log_event(topic, [key, worker.address, missing])
        # Dask cancels a task that the command has taken back, or has left behind.
        while worker.state.tasks[key].state == "executing":
            with contextlib.suppress(queue.Empty):
                return inbox.get(timeout=0.05)
        raise TimeoutError("The command no longer wants this job.")
    finally:
        del _INBOXES[key]
