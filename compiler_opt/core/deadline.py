"""The moment at which a command's work must stop."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import math
import time
from collections.abc import Iterator


@dataclasses.dataclass(frozen=True)
class Deadline:
    """A wall-clock time, so that it means the same in every worker. The default is never."""

    at: float = math.inf

    @classmethod
    def after(cls, seconds: float | None) -> Deadline:
        return cls() if seconds is None else cls(time.time() + seconds)

    def remaining(self) -> float:
        return max(0.0, self.at - time.time())

    def passed(self) -> bool:
        return time.time() >= self.at

    def earlier_by(self, seconds: float) -> Deadline:
        return Deadline(self.at - seconds)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Makes this the deadline of every child process started within the block."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


NEVER = Deadline()
_CURRENT = contextvars.ContextVar("deadline", default=NEVER)


def current_deadline() -> Deadline:
    """Returns the deadline of the job that is running."""
    return _CURRENT.get()
