"""Runs jobs one by one in this process, for debugging and profiling."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Failure, Job, Result, run_job


class InlineExecutor:
    """Runs each job when its outcome is asked for."""

    num_workers = 1

    def map(
        self, fn: Callable[[Job], Result], jobs: Sequence[Job], deadline: Deadline = NEVER
    ) -> Iterator[Result | Failure]:
        return (run_job(fn, job, deadline) for job in jobs)

    def close(self) -> None:
        """There are no workers to stop."""
