"""The jobs that wait for a worker, and the outcomes that wait to be read."""

from __future__ import annotations

import collections
import dataclasses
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
_WORKER_DIED = Failure(
    ProcessError(f"A worker died each of the {MAX_TRIES} times it ran this. Check its free memory.")
)
# Outcomes are read in the jobs' order, so sorting further would keep too many in memory.
_SORTED_AT_ONCE = 4096


@dataclasses.dataclass(eq=False)
class Batch:
    """The jobs of one call to `map`. `seconds` is the estimate for those that are `waiting`."""

    fn: Callable[[Any], Any]
    deadline: Deadline
    waiting: collections.deque[Task] = dataclasses.field(default_factory=collections.deque)
    seconds: float = 0.0
    outcomes: dict[int, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(eq=False)
class Task:
    """A job in the backlog. `deaths` counts the times that it was killed or its worker died."""

    batch: Batch
    index: int
    job: Any
    work: Workload
    seconds: float
    deaths: int = 0

    @property
    def call(self) -> tuple[Callable[[Any], Any], Any, Deadline]:
        return self.batch.fn, self.job, self.batch.deadline


class Backlog:
    """Hands out jobs, the slowest first, to the threads that drive workers.

    Batches go in order of arrival, except that one whose outcomes are awaited goes first. So a
    validation does not queue behind the round that was started ahead of it.
    """

    def __init__(self, on_work: Callable[[], None] = lambda: None) -> None:
        """`on_work` is called, from any thread, whenever there are new jobs to take."""
        self._on_work = on_work
        self._lock = threading.RLock()
        self._has_work = threading.Condition(self._lock)
        self._has_outcome = threading.Condition(self._lock)
        self._batches: list[Batch] = []
        self._estimates = Estimates()
        self.error: BaseException | None = None

    def add(
        self, fn: Callable[[Any], Any], jobs: Sequence[Any], deadline: Deadline
    ) -> Iterator[Any]:
        """Queues the jobs, and returns their outcomes in order."""
        batch, tasks = Batch(fn, deadline), []
        for index, job in enumerate(jobs):
            work = workload_of(fn, job)
            tasks.append(Task(batch, index, job, work, self._estimates.seconds(work)))
        tasks.sort(key=lambda task: (task.index // _SORTED_AT_ONCE, -task.seconds))
        self._queue(batch, tasks)
        return self._outcomes(batch, len(tasks))

    def take(self, choose: Callable[[Batch], Task | None]) -> Task | None:
        """Takes the task that `choose` picks from the foremost batch, if it picks one."""
        with self._lock:
            self.expire()
            task = choose(self._batches[0]) if self._batches else None
            if task is not None:
                task.batch.waiting.remove(task)
                task.batch.seconds -= task.seconds
            return task

    def wait_and_take(self) -> Task | None:
        """Takes the next task, when there is one. None means that the backlog has stopped."""
        with self._lock:
            while self.error is None:
                if task := self.take(lambda batch: batch.waiting[0]):
                    return task
                self._has_work.wait()
            return None

    def has_work(self) -> bool:
        with self._lock:
            return any(batch.waiting for batch in self._batches)

    def expire(self) -> None:
        """Fails the waiting tasks whose deadline has passed."""
        with self._lock:
            for batch in self._batches:
                if batch.deadline.passed():
                    while batch.waiting:
                        self.finish(batch.waiting.pop(), OUT_OF_TIME)
            self._batches = [batch for batch in self._batches if batch.waiting]

    def finish(self, task: Task, outcome: Any, seconds: float | None = None) -> None:
        """Records an outcome, unless the task's compiler was killed and it has tries left."""
        if isinstance(outcome, Failure) and isinstance(outcome.error, KilledError):
            self.lose(task, outcome)
        else:
            self._record(task, outcome, seconds)

    def lose(self, task: Task, last_word: Failure = _WORKER_DIED) -> None:
        """Tries again a task whose worker died, unless that keeps happening."""
        task.deaths += 1
        if task.deaths < MAX_TRIES:
            self.put_back(task)
        else:
            self._record(task, last_word, None)

    def put_back(self, task: Task) -> None:
        self._queue(task.batch, [task])

    def stop(self, error: BaseException) -> None:
        """Hands out no more work, and has readers raise `error` at the first missing outcome."""
        with self._lock:
            self.error = self.error or error
            self._batches.clear()
            self._has_work.notify_all()
            self._has_outcome.notify_all()

    def _queue(self, batch: Batch, tasks: list[Task]) -> None:
        with self._lock:
            if self.error is not None:
                return
            batch.waiting.extendleft(reversed(tasks))
            batch.seconds += sum(task.seconds for task in tasks)
            if batch not in self._batches:
                self._batches.append(batch)
            self._has_work.notify(len(tasks))
        self._on_work()

    def _record(self, task: Task, outcome: Any, seconds: float | None) -> None:
        with self._lock:
            if seconds is not None and not isinstance(outcome, Failure):
                self._estimates.record(task.work, seconds)
            task.batch.outcomes[task.index] = outcome
            self._has_outcome.notify_all()

    def _outcomes(self, batch: Batch, count: int) -> Iterator[Any]:
        try:
            for index in range(count):
                outcome = self._await(batch, index)
                if isinstance(outcome, Raised):
                    outcome.raise_again()
                yield outcome
        finally:
            # Nobody is left to read the rest.
            batch.deadline = Deadline(0)

    def _await(self, batch: Batch, index: int) -> Any:
        with self._lock:
            while index not in batch.outcomes:
                if self.error is not None:
                    raise self.error
                self._batches.sort(key=lambda other: other is not batch)
                # A signal that lands in another thread is handled only when this one wakes.
                self._has_outcome.wait(0.5)
            return batch.outcomes.pop(index)
