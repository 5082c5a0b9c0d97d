"""Measures the CPU time and the peak memory of a compile or a link."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from compiler_opt.core.errors import CompilerOptError
from shipped_programs.commands import last_lines

PACKAGE = "time"


class Cost(TypedDict):
    """`peak_bytes` is the resident size of the largest process."""

    cpu_seconds: float
    peak_bytes: int


def measure(folder: Path, words: Sequence[str], env: Mapping[str, str] | None = None) -> Cost:
    """Runs a command that must succeed. Other threads may be running commands too."""
    # Linux starts a child's peak at its parent's size, so the parent has to be as small as `time`.
    with (
        tempfile.NamedTemporaryFile("r") as peak,
        subprocess.Popen(
            ["time", "--format=%M", f"--output={peak.name}", *words],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as process,
    ):
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise CompilerOptError(
                f"In {folder}, `{shlex.join(words)}` exited with {process.returncode}:\n"
                + last_lines(output)
            )
        return Cost(cpu_seconds=usage.ru_utime + usage.ru_stime, peak_bytes=1024 * int(peak.read()))


def total(costs: Iterable[Cost]) -> Cost:
    """Returns what the commands cost one after the other."""
    each = list(costs)
    return Cost(
        cpu_seconds=sum(cost["cpu_seconds"] for cost in each),
        peak_bytes=max(cost["peak_bytes"] for cost in each),
    )
