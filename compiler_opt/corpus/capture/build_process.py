"""Runs the user's build, and stops all of it if we stop."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import CorpusError, OutOfTimeError
from compiler_opt.llvm import process

_SECONDS_TO_STOP = 5
# Its input closes when we end, even by SIGKILL.
_WATCHDOG = 'read -r finished || kill -s TERM -- "-$1"'


def run_build(arguments: Sequence[str], environment: dict[str, str], deadline: Deadline) -> None:
    """Runs the build with our own streams and no limits."""
    with subprocess.Popen(arguments, env=environment, start_new_session=True) as build:
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", str(build.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            status = build.wait(None if deadline == NEVER else deadline.remaining())
        except subprocess.TimeoutExpired as error:
            raise OutOfTimeError(
                "The time budget ran out during the build. Run the command again to go on."
            ) from error
        finally:
            if build.poll() is None:
                _stop(build)
            watchdog.communicate(b"\n")
    if status:
        raise CorpusError(
            f"The build {process.describe_status(status)}. Mend it and run the command again; "
            "the compiles so far are remembered."
        )


def _stop(build: subprocess.Popen[bytes]) -> None:
    """Asks first, so that make can delete the files that are half written."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(build.pid, signal.SIGTERM)
        build.wait(_SECONDS_TO_STOP)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(build.pid, signal.SIGKILL)
