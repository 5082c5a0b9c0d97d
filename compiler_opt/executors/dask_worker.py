"""The functions that run on a Dask worker. They take and return plain values and bytes."""

from __future__ import annotations

import dataclasses
import functools
import importlib.metadata
import pickle
import time
from pathlib import Path
from typing import Any

from compiler_opt.core import files, lifetime
from compiler_opt.executors.file_cache import FileCache
from compiler_opt.executors.pickling import outcome_of
from compiler_opt.executors.shipping import Parcel


@dataclasses.dataclass(frozen=True)
class CacheSettings:
    """With no `folder`, a worker's cache is in that machine's user cache."""

    limit_bytes: int = 4 << 30
    folder: Path | None = None


@dataclasses.dataclass(frozen=True)
class Request:
    """`names` are the files that the parcel needs, and `files` those of them that come along."""

    parcel: Parcel
    cache: CacheSettings
    names: list[str]
    files: dict[str, bytes]


@dataclasses.dataclass(frozen=True)
class Reply:
    """A pickled outcome, or else the files for lack of which nothing was run."""

    outcome: bytes = b""
    seconds: float | None = None
    missing: list[str] = dataclasses.field(default_factory=list)


@functools.cache
def _open(settings: CacheSettings) -> FileCache:
    return FileCache(settings.folder or files.cache_dir() / "modules", settings.limit_bytes)


@functools.cache
def package_version() -> str:
    return importlib.metadata.version("compiler-opt")


def greet(settings: CacheSettings, dask_worker: Any) -> dict[str, Any]:
    """Readies a worker and describes it. Dask fills in `dask_worker`."""
    lifetime.guard_process()
    return {
        "name": str(dask_worker.name),
        "version": package_version(),
        "cache": _open(settings).identity(),
        "folder": str(_open(settings).path("")),
        "time": time.time(),
    }


def list_cache(settings: CacheSettings) -> list[str]:
    return _open(settings).names()


def compile_job(content: bytes) -> bytes:
    """Answers a pickled Request with a pickled Reply, so that the scheduler opens neither."""
    try:
        reply = _answer(pickle.loads(content))
    except Exception as error:
        reply = Reply(pickle.dumps(outcome_of(error)))
    return pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)


def _answer(request: Request) -> Reply:
    cache = _open(request.cache)
    with cache.holding(request.names, request.files) as missing:
        if missing:
            return Reply(missing=missing)
        started = time.monotonic()
        outcome = request.parcel.run(cache.path)
        return Reply(outcome, time.monotonic() - started)
