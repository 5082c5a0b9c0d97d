"""Rebuilds a sample project from its sources, as its user would, with extra flags."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.executor import Executor, all_or_raise
from compiler_opt.llvm import process


def _compile(job: tuple[str, list[str]]) -> bytes:
    directory, command = job
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output.o")
        # The last -o wins, which keeps the source tree clean.
        process.run([*command, "-o", output], cwd=Path(directory))
        return output.read_bytes()


def rebuild(database: Path, extra_flags: Sequence[str], executor: Executor) -> dict[str, bytes]:
    """Returns each source file's object. `database` is one that `samples.fetch` wrote."""
    entries = json.loads(database.read_text(encoding="utf-8"))
    jobs = [(entry["directory"], [*entry["arguments"], *extra_flags]) for entry in entries]
    objects: list[bytes] = all_or_raise(executor.map(_compile, jobs))
    return {entry["file"]: content for entry, content in zip(entries, objects, strict=True)}
