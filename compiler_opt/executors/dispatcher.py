"""Feeds a backlog to the workers of a Dask cluster, from one event loop.

Dask carries the tasks and knows who has joined. Each task is pinned to a worker that is chosen
here, because Dask knows nothing of the workers' caches and compilers.
"""

from __future__ import annotations

import asyncio
import dataclasses
import functools
import itertools
import logging
import pickle
import time
import uuid
from collections.abc import Callable, Coroutine
from typing import Any

from compiler_opt.core.errors import CompilerOptError, ToolchainError
from compiler_opt.core.executor import Failure
from compiler_opt.executors import dask_worker
from compiler_opt.executors.backlog import OUT_OF_TIME, Backlog, Task
from compiler_opt.executors.dask_worker import CacheSettings, Reply, Request
from compiler_opt.executors.pickling import Raised, outcome_of
from compiler_opt.executors.placement import Placement, Worker
from compiler_opt.executors.shipping import Packer, Shipment

_LOG = logging.getLogger(__name__)
_SECONDS_BETWEEN_ROLL_CALLS = 0.5
_SECONDS_BETWEEN_CHECKS = 0.05
# How long a cluster may have only refused workers, or none, before that is reported.
PATIENCE_SECONDS = 10.0
# How long after its deadline a task is given up, with no word from its worker.
_OVERDUE_SECONDS = 3.0
# A smaller difference between clocks cannot be told from the time that the answer took.
_CLOCK_TOLERANCE_SECONDS = 1.0


class ClusterError(CompilerOptError):
    """The Dask cluster cannot be reached, or cannot do our work."""


@dataclasses.dataclass
class Traffic:
    """What has been sent to workers."""

    tasks: int = 0
    files: int = 0
    bytes: int = 0


class Dispatcher:
    """`own_workers` counts the workers if we started them. Being all alike, none is refused."""

    def __init__(
        self, client: Any, backlog: Backlog, cache: CacheSettings, own_workers: int
    ) -> None:
        self._client = client
        self._backlog = backlog
        self._cache = cache
        self._own_workers = own_workers
        self._packer = Packer()
        self._placement = Placement(self._packer.last_name_of)
        self._workers: dict[str, Worker] = {}
        self._seen: set[str] = set()
        self._refusals: dict[str, str] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._priorities = itertools.count(-1, -1)
        self._staffed_at = time.monotonic()
        self._said_waiting = False
        self.threads = 0
        self.traffic = Traffic()

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Dispatches until the backlog stops. It is ready once the first workers are counted."""
        self._take_roll(await self._client.nthreads())
        if self._chores:
            await asyncio.wait(self._chores, timeout=PATIENCE_SECONDS)
        on_ready()
        self._start(self._keep_roll())
        while self._backlog.error is None:
            self._give_up_overdue()
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
        for worker in list(self._workers.values()):
            self._drop(worker)

    async def _keep_roll(self) -> None:
        while self._backlog.error is None:
            try:
                if self._client.status != "running":
                    raise ConnectionError
                present = await self._client.nthreads()
            except OSError as error:
                raise ClusterError(
                    "The Dask scheduler has gone. Start it, and run this again to resume."
                ) from error
            self._take_roll(present)
            settled = self._workers and len(present) >= self._own_workers
            await asyncio.sleep(_SECONDS_BETWEEN_ROLL_CALLS if settled else _SECONDS_BETWEEN_CHECKS)

    def _take_roll(self, present: dict[str, int]) -> None:
        """`present` gives the threads of each worker that the scheduler has."""
        for address in self._seen - present.keys():
            self._seen.remove(address)
            self._refusals.pop(address, None)
            if worker := self._workers.get(address):
                _LOG.warning("Dask worker %s has left; its jobs will run again.", worker.name)
                for task in self._drop(worker):
                    self._backlog.lose(task)
        for address in present.keys() - self._seen:
            self._seen.add(address)
            self._start(self._greet(address, present[address]))
        self._check_staff()
        self.fill()

    def _give_up_overdue(self) -> None:
        """Keeps to deadlines even if a worker is frozen, or there is none."""
        self._backlog.expire()
        for worker in self._workers.values():
            for task in list(worker.running):
                if task.batch.deadline.earlier_by(-_OVERDUE_SECONDS).passed():
                    self._recall(worker, task)
                    self._backlog.finish(task, OUT_OF_TIME)

    def fill(self, *workers: Worker) -> None:
        """Sends tasks to `workers`, by default all: one for each thread, then one in waiting."""
        # Sending a module again costs less than standing idle, but its holders choose first.
        for depth, steal in ((1, False), (1, True), (2, False)):
            hungry = list(workers or self._workers.values())
            while hungry:
                with_room = [w for w in hungry if len(w.running) < depth * w.threads]
                hungry = [worker for worker in with_room if self._feed(worker, steal)]

    def _feed(self, worker: Worker, steal: bool) -> bool:
        choose = functools.partial(self._placement.choose, worker, self.threads, steal)
        task = self._backlog.take(choose)
        if task is not None:
            self._send(worker, task)
        return task is not None

    def _send(self, worker: Worker, task: Task, every_file: bool = False) -> None:
        try:
            shipment = self._packer.pack(task.call, worker.clock_offset)
            files = {
                name: path.read_bytes()
                for name, path in shipment.files.items()
                if every_file or not self._placement.has(worker, name)
            }
            request = Request(shipment.parcel, self._cache, list(shipment.files), files)
            content = pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            self._backlog.finish(task, outcome_of(error))
            return
        self.traffic.tasks += 1
        self.traffic.files += len(files)
        self.traffic.bytes += len(content)
        worker.arriving[task] = set(files)
        worker.running[task] = future = self._client.submit(
            dask_worker.compile_job,
            content,
            key=f"compile-{uuid.uuid4().hex}",
            workers=[worker.address],
            priority=next(self._priorities),
        )
        self._start(self._receive(worker, task, shipment, future))

    async def _receive(self, worker: Worker, task: Task, shipment: Shipment, future: Any) -> None:
        from distributed import KilledWorker

        try:
            answer = await self._client.gather(future, direct=False)
        except (Exception, asyncio.CancelledError) as error:
            answer = error
        if worker.running.get(task) is not future:
            return
        self._recall(worker, task)
        if isinstance(answer, KilledWorker):
            self._backlog.lose(task)
        elif isinstance(answer, BaseException):
            raise ClusterError(
                f"Dask could not run a job: {answer or repr(answer)}\nCheck that the scheduler is "
                "up and has compiler-opt installed, then run this again to resume."
            )
        else:
            self._accept(worker, task, shipment, pickle.loads(answer))
        if self._workers.get(worker.address) is worker:
            self.fill(worker)

    def _accept(self, worker: Worker, task: Task, shipment: Shipment, reply: Reply) -> None:
        if reply.missing:
            self._placement.forget(worker.cache, reply.missing)
            self._send(worker, task, every_file=True)
            return
        outcome = shipment.read(reply.outcome)
        error = outcome.error if isinstance(outcome, Failure | Raised) else None
        if isinstance(error, ToolchainError | OSError) and not self._own_workers:
            self._refuse(worker.address, worker.name, str(error))
            for unfinished in [*self._drop(worker), task]:
                self._backlog.put_back(unfinished)
            return
        if isinstance(outcome, Failure):
            # The command that reproduces a failure should name the user's files.
            message = outcome.message
            for name, path in shipment.files.items():
                message = message.replace(f"{worker.folder}/{name}", str(path))
            outcome.error.args = (message,)
        self._placement.note(worker.cache, shipment.files)
        self._backlog.finish(task, outcome, reply.seconds)

    def _recall(self, worker: Worker, task: Task) -> None:
        del worker.arriving[task]
        worker.running.pop(task).release()

    def _drop(self, worker: Worker) -> list[Task]:
        """Stops using `worker`, and returns the tasks that it had."""
        del self._workers[worker.address]
        self.threads -= worker.threads
        if all(other.cache != worker.cache for other in self._workers.values()):
            self._placement.forget(worker.cache)
        tasks = list(reversed(worker.running))
        for task in tasks:
            self._recall(worker, task)
        return tasks

    async def _greet(self, address: str, threads: int) -> None:
        async def ask(function: Any) -> Any:
            return (await self._client.run(function, self._cache, workers=[address]))[address]

        try:
            asked = time.time()
            hello = await ask(dask_worker.greet)
            early, late = hello["time"] - time.time(), hello["time"] - asked
            known = any(other.cache == hello["cache"] for other in self._workers.values())
            names = [] if known else await ask(dask_worker.list_cache)
        except Exception as error:
            # A worker that left in mid-answer needs no refusing.
            await asyncio.sleep(2 * _SECONDS_BETWEEN_ROLL_CALLS)
            if address in self._seen:
                remedy = "It needs compiler-opt, and a cache folder that it can write to."
                self._refuse(address, await self._name_of(address), f"{error!r}. {remedy}")
            return
        if address not in self._seen:
            return
        if hello["version"] != (version := dask_worker.package_version()):
            reason = f"It has compiler-opt {hello['version']}. Install {version} there."
            self._refuse(address, hello["name"], reason)
            return
        agrees = early - _CLOCK_TOLERANCE_SECONDS < 0 < late + _CLOCK_TOLERANCE_SECONDS
        offset = 0.0 if agrees else early
        self._placement.note(hello["cache"], names)
        self._workers[address] = worker = Worker(
            address, hello["name"], threads, hello["cache"], hello["folder"], offset
        )
        self.threads += threads
        self.fill(worker)

    async def _name_of(self, address: str) -> str:
        workers = (await self._client.scheduler.identity(n_workers=-1))["workers"]
        return str(workers.get(address, {}).get("name", address))

    def _refuse(self, address: str, name: str, reason: str) -> None:
        who = address if name == address else f"{name} ({address})"
        self._refusals[address] = f"{who}: {reason}"
        self._staffed_at = time.monotonic()
        _LOG.warning("Refusing Dask worker %s", self._refusals[address])

    def _check_staff(self) -> None:
        if self._workers or not self._backlog.has_work():
            self._staffed_at, self._said_waiting = time.monotonic(), False
        elif time.monotonic() - self._staffed_at > PATIENCE_SECONDS:
            if self._refusals and self._refusals.keys() == self._seen:
                reasons = "".join(f"\n  {reason}" for reason in list(self._refusals.values())[:5])
                raise ClusterError(f"Every Dask worker was refused:{reasons}")
            if not self._said_waiting:
                _LOG.warning("Waiting for a worker to join %s.", self._client.scheduler.address)
                self._said_waiting = True

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> None:
        chore = asyncio.ensure_future(coroutine)
        self._chores.add(chore)
        chore.add_done_callback(self._ended)

    def _ended(self, chore: asyncio.Task[None]) -> None:
        self._chores.remove(chore)
        if not chore.cancelled() and (error := chore.exception()):
            self._backlog.stop(error)
