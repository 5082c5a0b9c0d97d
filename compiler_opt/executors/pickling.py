"""Pickles jobs and outcomes for the trip to a worker and back. Nothing here is ever stored."""

from __future__ import annotations

import io
import pickle
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.executor import Failure, run_job


def _stand_in(index: int) -> Any:
    raise pickle.UnpicklingError(f"Stand-in {index} can only be read by `loads`.")


def dumps(value: Any, index_of: Callable[[Any], int | None]) -> bytes:
    """Pickles `value`, leaving only a number for each object within it that `index_of` numbers."""
    buffer = io.BytesIO()
    _Pickler(buffer, index_of).dump(value)
    return buffer.getvalue()


def loads(content: bytes, replacements: Sequence[Any]) -> Any:
    """Reads what `dumps` wrote, with `replacements[n]` in the place of object number n."""
    return _Unpickler(io.BytesIO(content), replacements).load()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, index_of: Callable[[Any], int | None]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._index_of = index_of

    # Unlike persistent_id, this is not called for each number and string.
    def reducer_override(self, value: Any) -> Any:
        index = self._index_of(value)
        return NotImplemented if index is None else (_stand_in, (index,))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, replacements: Sequence[Any]) -> None:
        super().__init__(file)
        self._replacements = replacements

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._replacements.__getitem__ if found is _stand_in else found


class Raised:
    """An exception that is not one of our errors, to be raised again where outcomes are read."""

    def __init__(self, error: BaseException) -> None:
        self.trace = "".join(traceback.format_exception(error))
        try:
            self.error = pickle.loads(pickle.dumps(error))
        except Exception:  # An exception may hold anything.
            self.error = RuntimeError(repr(error))

    def raise_again(self) -> None:
        raise self.error from RuntimeError(f"It was first raised here:\n{self.trace}")


def outcome_of(error: Exception) -> Failure | Raised:
    return Failure(error) if isinstance(error, CompilerOptError) else Raised(error)


def run_pickled(
    content: bytes,
    replacements: Sequence[Any] = (),
    index_of: Callable[[Any], int | None] = lambda _: None,
) -> bytes:
    """Runs a pickled (function, job, deadline), and pickles its result, Failure or Raised."""
    try:
        call: tuple[Callable[[Any], Any], Any, Deadline] = loads(content, replacements)
        return dumps(run_job(*call), index_of)
    except Exception as error:
        return pickle.dumps(Raised(error))
