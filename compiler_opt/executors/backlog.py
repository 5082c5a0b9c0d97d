"""The jobs that wait for a worker, and the outcomes that wait to be read."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import OutOfTimeError, ProcessError
from compiler_opt.core.executor import Failure
from compiler_opt.executors.estimates import Estimates, Workload, workload_of
from compiler_opt.executors.pickling import Raised
from compiler_opt.llvm.process import KilledError

MAX_TRIES = 3
OUT_OF_TIME = Failure(OutOfTimeError("The time budget ran out. Raise --time_budget."))
WORKER_DIED = Failure(
    ProcessError(f"A worker died each of the {MAX_TRIES} times it ran this. Check its free memory.")
)
# Outcomes are read in the jobs' order, so sorting further would keep too many in memory.
_SORTED_AT_ONCE = 4096


@dataclasses.dataclass(eq=False)
class Batch:
    """The jobs of one call to `map`. A higher `priority` runs sooner."""

    deadline: Deadline
    priority: int
    waiting: collections.deque[Task] = dataclasses.field(default_factory=collections.deque)
    outcomes: dict[int, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Task:
    """A job in the backlog. `deaths` counts the times that it was killed or its worker died."""

    batch: Batch
    index: int
    call: tuple[Callable[[Any], Any], Any, Deadline]
    work: Workload
    deaths: int = 0


class Backlog:
    """Hands out jobs, the slowest first.

    Batches go in order of arrival, except that one whose outcomes are awaited goes first. So a
    validation does not queue behind the round that was started ahead of it.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._batches: set[Batch] = set()
        self._awaited: Batch | None = None
        self._arrivals = itertools.count(-1, -1)
        self._estimates = Estimates()
        self.error: BaseException | None = None

    def add(
        self, fn: Callable[[Any], Any], jobs: Sequence[Any], deadline: Deadline
    ) -> Iterator[Any]:
        """Queues the jobs, and returns their outcomes in order."""
        batch, seconds = Batch(deadline, next(self._arrivals)), self._estimates.seconds
        tasks = [Task(batch, n, (fn, j, deadline), workload_of(fn, j)) for n, j in enumerate(jobs)]
        tasks.sort(key=lambda task: (task.index // _SORTED_AT_ONCE, -seconds(task.work)))
        self.put_first(*tasks)
        return self._outcomes(batch, len(tasks))

    def put_first(self, *tasks: Task) -> None:
        with self._changed:
            for task in reversed(tasks):
                task.batch.waiting.appendleft(task)
                self._batches.add(task.batch)
            self._changed.notify_all()

    def take(self, wait: bool) -> Task | None:
        """Takes the next task. There is none once the backlog has stopped."""
        with self._changed:
            self._changed.wait_for(lambda: self.has_work() or self.error or not wait)
            if self.error or not self._batches:
                return None
            return max(
                self._batches, key=lambda b: (b is self._awaited, b.priority)
            ).waiting.popleft()

    def has_work(self) -> bool:
        """Fails the waiting tasks whose deadline has passed, and says whether any are left."""
        with self._changed:
            for batch in self._batches:
                while batch.waiting and batch.deadline.passed():
                    self.finish(batch.waiting.pop(), OUT_OF_TIME)
            self._batches = {batch for batch in self._batches if batch.waiting}
            return bool(self._batches)

    def finish(self, task: Task, outcome: Any, seconds: float = 0.0) -> None:
        """Records an outcome, unless the task was killed and has tries left."""
        with self._changed:
            if not isinstance(outcome, Failure):
                self._estimates.record(task.work, seconds)
            elif outcome is WORKER_DIED or isinstance(outcome.error, KilledError):
                task.deaths += 1
                if task.deaths < MAX_TRIES:
                    self.put_first(task)
                    return
            task.batch.outcomes[task.index] = outcome
            self._changed.notify_all()

    def stop(self, error: BaseException) -> None:
        """Hands out no more work, and has readers raise `error` at the first missing outcome."""
        with self._changed:
            self.error = self.error or error
            self._changed.notify_all()

    def _outcomes(self, batch: Batch, count: int) -> Iterator[Any]:
        # Once some are out, the rest must not overtake them, since the slowest went first.
        if len(batch.waiting) == count:
            batch.priority *= -1
        try:
            for index in range(count):
                with self._changed:
                    self._awaited = batch
                    while index not in batch.outcomes:
                        if self.error is not None:
                            raise self.error
                        # A signal that lands in another thread is handled only when this one wakes.
                        self._changed.wait(0.5)
                outcome = batch.outcomes.pop(index)
                if isinstance(outcome, Raised):
                    outcome.raise_again()
                yield outcome
        finally:
            # Nobody is left to read the rest.
            batch.deadline = Deadline(0)
