"""Submits a backlog to Dask, which chooses when and where each job runs.

A job that starts calls for the files that its machine lacks. Scattered data would instead fill the
workers' memory, be lost with them, and be unknown to the next command.
"""

from __future__ import annotations

import asyncio
import dataclasses
import pickle
import time
import uuid
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.core.executor import Failure
from compiler_opt.executors import dask_worker, shipping
from compiler_opt.executors.backlog import MAX_TRIES, OUT_OF_TIME, WORKER_DIED, Backlog, Task
from compiler_opt.executors.dask_roster import PATIENCE_SECONDS, ClusterError, Roster
from compiler_opt.executors.pickling import Raised, outcome_of

# Enough for Dask to balance. With all the jobs, the scheduler's memory would grow with the corpus.
_JOBS_A_THREAD = 16
_SECONDS_BETWEEN_SUBMISSIONS = 0.02
_SECONDS_BETWEEN_UPDATES = 0.5
# How long after its deadline a job is given up, with no word from its worker.
_OVERDUE_SECONDS = 3.0


@dataclasses.dataclass
class Traffic:
    """What has been sent to workers."""

    tasks: int = 0
    files: int = 0
    bytes: int = 0


@dataclasses.dataclass
class _Submitted:
    task: Task
    parcel: shipping.Parcel
    future: Any
    started_on: str | None = None


class Jobs:
    """The jobs that Dask has been given, by key. Everything here runs in one event loop."""

    def __init__(self, client: Any, backlog: Backlog, roster: Roster, traffic: Traffic) -> None:
        self._client = client
        self._backlog = backlog
        self._roster = roster
        self._traffic = traffic
        self._jobs: dict[str, _Submitted] = {}
        self._chores: set[asyncio.Task[None]] = set()

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Runs until the backlog stops. It is ready once the first workers have been greeted."""
        roster = self._roster
        self._client.subscribe_topic(roster.settings.topic, self._on_start)
        joined, _ = await roster.update()
        if joined:
            greetings = [self._start(roster.greet(address)) for address in joined]
            await asyncio.wait(greetings, timeout=PATIENCE_SECONDS)
        on_ready()
        self._start(self._watch())
        while self._backlog.error is None:
            room = _JOBS_A_THREAD * roster.threads if roster.usable else 0
            while len(self._jobs) < room and (task := self._backlog.take(wait=False)):
                self._submit(task)
            await asyncio.sleep(_SECONDS_BETWEEN_SUBMISSIONS)
        for chore in self._chores:
            chore.cancel()

    async def _watch(self) -> None:
        """Takes back the jobs that Dask would leave waiting for ever."""
        roster, before = self._roster, self._roster.usable
        while self._backlog.error is None:
            await asyncio.sleep(_SECONDS_BETWEEN_UPDATES if before else 0.05)
            joined, left = await roster.update()
            for address in joined:
                self._start(roster.greet(address))
            # Other workers steal some of a paused worker's jobs, but never the last.
            held = await self._client.processing() if roster.paused else {}
            stuck = {key for address in roster.paused for key in held.get(address, ())}
            # After a refusal, each job names the workers that may run it.
            if left or (roster.refusals and before != roster.usable):
                stuck = set(self._jobs)
            for key, job in reversed(list(self._jobs.items())):
                if job.task.batch.deadline.earlier_by(-_OVERDUE_SECONDS).passed():
                    self._backlog.finish(self._withdraw(key), OUT_OF_TIME)
                elif job.started_on in left or (key in stuck and not job.started_on):
                    self._retry(key)
            before = roster.usable
            roster.report_stall(self._backlog.has_work() or bool(self._jobs))

    def _submit(self, task: Task) -> None:
        roster = self._roster
        try:
            parcel = shipping.pack(task.call)
            content = pickle.dumps(dask_worker.Job(roster.settings, parcel))
        except Exception as error:
            self._backlog.finish(task, _packing_failure(error))
            return
        # One job at a time gets the hint, so that many on the same file spread out.
        home = roster.file_caches.pop(next(iter(parcel.files.values()), ""), None)
        near = [address for address in roster.usable if home and roster.caches.get(address) == home]
        where: dict[str, Any] = {"workers": near, "allow_other_workers": True}
        if roster.refusals:
            where = {"workers": list(roster.usable)}
        elif len(near) in (0, len(roster.usable)):
            where = {}
        key = f"job-{uuid.uuid4().hex}"
        future = self._client.submit(
            pickle.loads, content, key=key, priority=task.batch.priority, fifo_timeout=0, **where
        )
        self._traffic.tasks += 1
        self._traffic.bytes += len(content)
        self._jobs[key] = _Submitted(task, parcel, future)
        self._start(self._collect(key, self._jobs[key]))

    def _on_start(self, event: tuple[float, Any]) -> None:
        self._start(self._supply(*event[1]))

    async def _supply(self, key: str, address: str, missing: list[str]) -> None:
        """Answers a job that is starting. If it has started before, its worker died."""
        if not (job := self._jobs.get(key)):
            return
        if job.started_on and job.task.deaths + 1 == MAX_TRIES:
            self._retry(key)
            return
        job.task.deaths += bool(job.started_on)
        job.started_on = address
        try:
            files = {n: Path(p).read_bytes() for p, n in job.parcel.files.items() if n in missing}
        except OSError as error:
            self._backlog.finish(self._withdraw(key), _packing_failure(error))
            return
        self._traffic.files += len(files)
        self._traffic.bytes += sum(map(len, files.values()))
        answer = files, time.time()
        try:
            await self._client.run(dask_worker.deliver, key, answer, workers=[address])
        except Exception:
            if key in self._jobs and job.started_on == address:
                self._retry(key)

    async def _collect(self, key: str, job: _Submitted) -> None:
        from distributed import KilledWorker

        try:
            reply = await self._client.gather(job.future, direct=False)
        except (Exception, asyncio.CancelledError) as error:
            reply = error
        if key not in self._jobs or self._backlog.error:
            return
        if isinstance(reply, KilledWorker):
            self._retry(key)
            return
        task, roster = self._withdraw(key), self._roster
        if isinstance(reply, BaseException):
            # It may have gone to an unfit worker that has only just joined.
            await asyncio.sleep(4 * _SECONDS_BETWEEN_UPDATES)
            if job.started_on or not roster.refusals:
                raise ClusterError(
                    f"Dask could not run a job: {reply!r}\n"
                    "Check the scheduler's log, then run this again to resume."
                )
            self._backlog.put_first(task)
        else:
            address, folder, content, seconds = reply
            outcome = job.parcel.read(content, folder)
            cause = outcome.error if isinstance(outcome, Failure | Raised) else None
            # Workers that we started are all alike, so there the fault is the job's.
            if isinstance(cause, ToolchainError | OSError) and not roster.settings.folder:
                roster.refuse(address, str(cause))
                self._backlog.put_first(task)
            else:
                roster.file_caches |= dict.fromkeys(
                    job.parcel.files.values(), roster.caches.get(address)
                )
                self._backlog.finish(task, outcome, seconds)

    def _retry(self, key: str) -> None:
        """Dask blames every job that a dead worker held. We blame only those that had started."""
        if self._jobs[key].started_on:
            self._backlog.finish(self._withdraw(key), WORKER_DIED)
        else:
            self._backlog.put_first(self._withdraw(key))

    def _withdraw(self, key: str) -> Task:
        job = self._jobs.pop(key)
        job.future.release()
        return job.task

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        chore = asyncio.ensure_future(coroutine)
        self._chores.add(chore)
        chore.add_done_callback(self._ended)
        return chore

    def _ended(self, chore: asyncio.Task[None]) -> None:
        self._chores.remove(chore)
        if not chore.cancelled() and (error := chore.exception()):
            self._backlog.stop(error)


def _packing_failure(error: Exception) -> Failure | Raised:
    if isinstance(error, OSError):
        # A compiler fails on such a file, and its module is set aside.
        return Failure(ProcessError(f"Cannot read {error.filename}: {error.strerror}."))
    return outcome_of(error)
