"""Knows which of a Dask cluster's workers can do our jobs, and says so when none can."""

from __future__ import annotations

import logging
import time
from typing import Any

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.executors import dask_worker

_LOG = logging.getLogger(__name__)
# How long jobs may wait with no worker to run them before that is reported.
PATIENCE_SECONDS = 10.0


class ClusterError(CompilerOptError):
    """The Dask cluster cannot be reached, or cannot do our work."""


class Roster:
    """Workers go by their addresses. `file_caches` maps a file's name to a cache that has it."""

    def __init__(self, client: Any, settings: dask_worker.Settings) -> None:
        self._client = client
        self._workers: dict[str, dict[str, Any]] = {}
        self._stalled_since: float | None = None
        self._complaint = ""
        self.settings = settings
        self.refusals: dict[str, str] = {}
        self.caches: dict[str, str] = {}
        self.file_caches: dict[str, str | None] = {}

    @property
    def usable(self) -> set[str]:
        running = {address for address, w in self._workers.items() if w["status"] == "running"}
        return running - self.refusals.keys()

    @property
    def threads(self) -> int:
        return sum(w["nthreads"] for a, w in self._workers.items() if a not in self.refusals)

    @property
    def paused(self) -> list[str]:
        return [address for address, w in self._workers.items() if w["status"] == "paused"]

    async def update(self) -> tuple[set[str], set[str]]:
        """Asks the scheduler for its workers. Returns those that have joined, and have left."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            present = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        except OSError as error:
            raise ClusterError(
                "The Dask scheduler has gone. Start it, and run this again to resume."
            ) from error
        before, self._workers = self._workers, present
        for address in (left := before.keys() - present.keys()):
            if not self.refusals.pop(address, None):
                name = before[address]["name"]
                _LOG.warning("Dask worker %s has left; its jobs will run again.", name)
        return present.keys() - before.keys(), left

    async def greet(self, address: str) -> None:
        try:
            said = await self._client.run(
                dask_worker.describe_cache, self.settings, workers=[address]
            )
            self.caches[address], names = said[address]
            self.file_caches.update(dict.fromkeys(names, self.caches[address]))
        except Exception as error:
            # A worker that left in mid-answer needs no refusing.
            if address in await self._client.nthreads():
                remedy = "It needs compiler-opt, and a cache folder that it can write to."
                self.refuse(address, f"{error!r}. {remedy}")

    def refuse(self, address: str, reason: str) -> None:
        if address in self._workers and address not in self.refusals:
            name = self._workers[address]["name"]
            who = address if name == address else f"{name} ({address})"
            self.refusals[address] = f"{who}: {reason}"
            _LOG.warning("Refusing Dask worker %s", self.refusals[address])

    def report_stall(self, jobs_wait: bool) -> None:
        if self.usable or not jobs_wait:
            self._stalled_since, self._complaint = None, ""
            return
        self._stalled_since = self._stalled_since or time.monotonic()
        if time.monotonic() - self._stalled_since < PATIENCE_SECONDS:
            return
        if self.refusals and len(self.refusals) == len(self._workers):
            reasons = "".join(f"\n  {reason}" for reason in list(self.refusals.values())[:5])
            raise ClusterError(f"Every Dask worker was refused:{reasons}")
        complaint = f"Waiting for a worker to join {self._client.scheduler.address}."
        if self.paused:
            complaint = (
                "Every Dask worker that can do the jobs is paused, for lack of memory. Waiting; "
                "add a worker, or restart them with a higher --memory-limit."
            )
        if complaint != self._complaint:
            self._complaint = complaint
            _LOG.warning("%s", complaint)
