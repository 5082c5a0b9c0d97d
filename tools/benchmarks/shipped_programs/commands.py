"""Runs the tools that a step needs, and says what a failed one printed."""

from __future__ import annotations

import resource
import shlex
import subprocess
from pathlib import Path
from typing import Any

from compiler_opt.core.errors import CompilerOptError

_SHOWN_LINES = 30


def run(folder: Path, *words: object, **options: Any) -> str:
    """Returns the output and errors of a command that succeeds. `options` are `subprocess`'s."""
    command = list(map(str, words))
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            **options,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompilerOptError(f"Cannot run {command[0]}: {error}") from error
    if done.returncode:
        raise CompilerOptError(
            f"In {folder}, `{shlex.join(command)}` exited with {done.returncode}:\n"
            + last_lines(done.stdout)
        )
    return done.stdout


def cpu_seconds(folder: Path, *words: object, **options: Any) -> float:
    """Runs a command, and returns its CPU time. This process must be running no other."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(folder, *words, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def last_lines(output: str) -> str:
    return "\n".join(output.splitlines()[-_SHOWN_LINES:])
