"""Rebuilds a sample project from its sources, as its user would, with extra flags."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.core.executor import Executor, Failure
from compiler_opt.llvm import process


def _compile(job: tuple[str, list[str]]) -> bytes:
    directory, command = job
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.o")
        # The last -o wins, which keeps the source tree clean.
        process.run([*command, "-o", output], cwd=Path(directory))
        return output.read_bytes()


def rebuild(database: Path, extra_flags: Sequence[str], executor: Executor) -> Iterator[bytes]:
    """Yields each source file's object. `database` is one that `samples.fetch` wrote."""
    entries = json.loads(database.read_text(encoding="utf-8"))
    jobs = [(entry["directory"], [*entry["arguments"], *extra_flags]) for entry in entries]
    for outcome in executor.map(_compile, jobs):
        if isinstance(outcome, Failure):
            raise outcome.error
        yield outcome
