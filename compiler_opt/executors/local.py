"""Runs jobs in a pool of processes on this machine."""

from __future__ import annotations

import multiprocessing
import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.executor import Failure, Job, Result, run_job
from compiler_opt.core.lifetime import die_with_parent


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _start_worker(parent_pid: int, scratch: str) -> None:
    die_with_parent(parent_pid)
    # Ctrl-C reaches the whole process group; the parent alone decides what to do about it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tempfile.tempdir = os.environ["TMPDIR"] = scratch


class LocalExecutor:
    """The default executor. Workers are spawned, so they never inherit TensorFlow."""

    def __init__(self, num_workers: int | None = None) -> None:
        self._num_workers = num_workers or available_cores()
        self._scratch = tempfile.mkdtemp(prefix="compiler-opt-")
        self._pool = self._new_pool(self._num_workers)

    @property
    def num_workers(self) -> int:
        return self._num_workers

    def map(
        self, fn: Callable[[Job], Result], jobs: Sequence[Job], deadline: Deadline = NEVER
    ) -> Iterator[Result | Failure]:
        futures = [self._submit(fn, job, deadline) for job in jobs]
        return self._collect(fn, jobs, deadline, futures)

    def close(self) -> None:
        _stop(self._pool)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _new_pool(self, size: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            size, multiprocessing.get_context("spawn"), _start_worker, (os.getpid(), self._scratch)
        )

    def _submit(self, fn: Callable[[Job], Result], job: Job, deadline: Deadline) -> Future:
        try:
            return self._pool.submit(run_job, fn, job, deadline)
        except BrokenProcessPool:
            self._pool = self._new_pool(self._num_workers)
            return self._pool.submit(run_job, fn, job, deadline)

    def _collect(
        self,
        fn: Callable[[Job], Result],
        jobs: Sequence[Job],
        deadline: Deadline,
        futures: list[Future],
    ) -> Iterator[Result | Failure]:
        for index, job in enumerate(jobs):
            try:
                yield futures[index].result()
            except BrokenProcessPool:
                # A dead worker fails every pending job, so find out alone if this one is to blame.
                outcome = self._run_alone(fn, job, deadline)
                for later in range(index + 1, len(jobs)):
                    if isinstance(futures[later].exception(), BrokenProcessPool):
                        futures[later] = self._submit(fn, jobs[later], deadline)
                yield outcome

    def _run_alone(
        self, fn: Callable[[Job], Result], job: Job, deadline: Deadline
    ) -> Result | Failure:
        pool = self._new_pool(1)
        try:
            return pool.submit(run_job, fn, job, deadline).result()
        except BrokenProcessPool:
            return Failure(ProcessError("A worker died twice on this job. Check the free memory."))
        finally:
            _stop(pool)


def _stop(pool: ProcessPoolExecutor) -> None:
    # Before Python 3.14 there is no public way to stop a job that is running.
    for worker in list((pool._processes or {}).values()):
        worker.kill()
    pool.shutdown(cancel_futures=True)
