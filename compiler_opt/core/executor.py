"""The contract for running jobs in parallel. A failure is a value."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import CompilerOptError, OutOfTimeError, ProcessError

_LOG = logging.getLogger(__name__)

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class Failure:
    """Why a job has no result."""

    error: CompilerOptError

    @property
    def message(self) -> str:
        return str(self.error)

    @property
    def out_of_time(self) -> bool:
        """Whether the deadline stopped the job, which is no fault of the job."""
        return isinstance(self.error, OutOfTimeError)


class Executor(Protocol):
    """Runs a picklable function over picklable jobs."""

    @property
    def num_workers(self) -> int: ...

    def map(
        self, fn: Callable[[Job], Result], jobs: Sequence[Job], deadline: Deadline = NEVER
    ) -> Iterator[Result | Failure]:
        """Starts every job now, and returns their outcomes in the order of `jobs`."""

    def close(self) -> None:
        """Stops every worker and whatever it is running."""


def run_job(fn: Callable[[Job], Result], job: Job, deadline: Deadline) -> Result | Failure:
    """Runs one job as a worker does. Anything but our own errors is a bug, and is raised."""
    try:
        if deadline.passed():
            raise OutOfTimeError("The time budget ran out. Raise --time_budget.")
        with deadline.applied():
            return fn(job)
    except CompilerOptError as error:
        return Failure(error)


def all_or_raise(outcomes: Iterable[Result | Failure]) -> list[Result]:
    """Returns every result, or raises the first failure's error."""
    results = []
    for outcome in outcomes:
        if isinstance(outcome, Failure):
            raise outcome.error
        results.append(outcome)
    return results


def skip_failed(label: str, outcome: Result | Failure) -> Result | None:
    """Returns the result, or warns and returns None if a tool failed. Other errors are raised."""
    if not isinstance(outcome, Failure):
        return outcome
    if not isinstance(outcome.error, ProcessError):
        raise outcome.error
    _LOG.warning("%s: %s", label, outcome.message)
    return None
