"""Runs jobs in a pool of processes on this machine."""

from __future__ import annotations

import atexit
import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.executor import Failure, Job, Result
from compiler_opt.executors import pickling
from compiler_opt.executors.backlog import MAX_TRIES, Backlog, Task
from compiler_opt.executors.spawn import WorkerProcess, available_cores

__all__ = ["LocalExecutor", "available_cores"]


class LocalExecutor:
    """The default executor. Each worker has a thread here that feeds it, and replaces it.

    concurrent.futures' pool would fail every job when one worker dies, cannot stop a running job,
    and leaves named semaphores behind when it is killed.
    """

    def __init__(self, num_workers: int | None = None) -> None:
        self._backlog = Backlog()
        self._workers: list[WorkerProcess | None] = [None] * (num_workers or available_cores())
        self._threads = [
            threading.Thread(target=self._drive, args=[slot], daemon=True)
            for slot in range(len(self._workers))
        ]
        for thread in self._threads:
            thread.start()
        atexit.register(self.close)

    @property
    def num_workers(self) -> int:
        return len(self._workers)

    def map(
        self, fn: Callable[[Job], Result], jobs: Sequence[Job], deadline: Deadline = NEVER
    ) -> Iterator[Result | Failure]:
        return self._backlog.add(fn, jobs, deadline)

    def close(self) -> None:
        atexit.unregister(self.close)
        self._backlog.stop(RuntimeError("The executor is closed."))
        while busy := [thread for thread in self._threads if thread.is_alive()]:
            for worker in filter(None, self._workers):
                worker.ask_to_stop()
            busy[0].join(0.1)

    def _drive(self, slot: int) -> None:
        try:
            while task := self._backlog.wait_and_take():
                self._run(slot, task)
        except Exception as error:
            self._backlog.stop(error)
        finally:
            self._retire(slot)

    def _run(self, slot: int, task: Task) -> None:
        connection = (self._workers[slot] or self._start(slot)).connection
        request = pickle.dumps(task.call, pickle.HIGHEST_PROTOCOL)
        started = time.monotonic()
        try:
            connection.send_bytes(request)
            # A worker that is stuck in native code does not answer a request to stop.
            while not connection.poll(1):
                if self._backlog.error is not None:
                    return
            reply = connection.recv_bytes()
        except (EOFError, OSError):
            self._retire(slot)
            self._backlog.lose(task)
        else:
            self._backlog.finish(task, pickle.loads(reply), time.monotonic() - started)

    def _start(self, slot: int) -> WorkerProcess:
        for _ in range(MAX_TRIES):
            if self._backlog.error is not None:
                break
            worker = self._workers[slot] = WorkerProcess(_serve)
            try:
                worker.connection.recv_bytes()
                return worker
            except (EOFError, OSError):
                self._retire(slot)
        raise CompilerOptError(
            "Worker processes die as they start. Check the free memory and disk space, or lower "
            "--num_workers."
        )

    def _retire(self, slot: int) -> None:
        worker, self._workers[slot] = self._workers[slot], None
        if worker is not None:
            worker.stop()


def _serve(connection: Connection) -> None:
    connection.send_bytes(b"ready")
    while True:
        connection.send_bytes(pickling.run_pickled(connection.recv_bytes()))
