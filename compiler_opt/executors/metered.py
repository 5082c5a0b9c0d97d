"""Counts the CPU time of jobs where they run, so that a budget means the same on any executor."""

from __future__ import annotations

import contextlib
import dataclasses
import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Executor, Failure, Job, Result


class _Children:
    """The kernel keeps one total for a process's children, which jobs in threads have to share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._claimed = 0.0

    def begin(self) -> None:
        with self._lock:
            if not self._running:
                self._claim()
            self._running += 1

    def end(self) -> float:
        with self._lock:
            self._running -= 1
            return self._claim()

    def _claim(self) -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        earlier, self._claimed = self._claimed, usage.ru_utime + usage.ru_stime
        return self._claimed - earlier


_CHILDREN = _Children()


def _timed(call: tuple[Callable[[Any], Any], Any]) -> tuple[Any, float]:
    fn, job = call
    started = time.thread_time()
    _CHILDREN.begin()
    try:
        result = fn(job)
    finally:
        children = _CHILDREN.end()
    return result, children + time.thread_time() - started


@dataclasses.dataclass
class MeteredExecutor:
    """Borrows `executor`, and adds up in `seconds` the CPU time of each result that is read."""

    executor: Executor
    seconds: float = 0.0

    @property
    def num_workers(self) -> int:
        return self.executor.num_workers

    def map(
        self, fn: Callable[[Job], Result], jobs: Sequence[Job], deadline: Deadline = NEVER
    ) -> Iterator[Result | Failure]:
        return map(self._read, self.executor.map(_timed, [(fn, job) for job in jobs], deadline))

    def close(self) -> None:
        """The workers are the lender's to stop."""

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """Adds the CPU time that this process spends within the block."""
        started = time.process_time()
        try:
            yield
        finally:
            self.seconds += time.process_time() - started

    def _read(self, outcome: tuple[Any, float] | Failure) -> Any:
        if isinstance(outcome, Failure):
            return outcome
        self.seconds += outcome[1]
        return outcome[0]
