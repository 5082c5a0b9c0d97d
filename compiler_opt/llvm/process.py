"""Runs tools under limits of time and memory. None outlives its parent."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import re
import resource
import select
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO, Any

from compiler_opt.core.deadline import current_deadline
from compiler_opt.core.errors import NO_ROOM, OutOfTimeError, ProcessError, ToolchainError
from compiler_opt.core.lifetime import tied_group

Command = Sequence[str | Path]

_STDERR_LINES = 12
_STDERR_BYTES = 16 << 20
_OUT_OF_MEMORY = re.compile(
    r"^LLVM ERROR: out of memory|^terminate called.*bad_alloc|: Cannot allocate memory$", re.M
)
_OUTSIDE_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
# A group, not a session: Linux shares the CPU by session, ignoring `nice`. With a `preexec_fn`,
# Python copies this whole process first, which can take longer than the tool does.
_OWN_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": os.setpgrp}
)


class KilledError(ProcessError):
    """Something else killed the tool, as a batch system does. Another try may well succeed."""


@dataclasses.dataclass(frozen=True)
class Limits:
    """What one run of a tool may use."""

    seconds: float = 300.0
    memory_bytes: int = 8 << 30


DEFAULT_LIMITS = Limits()


def _limit(pid: int, limits: Limits) -> None:
    """Limits a process that has just started, and any that it has had time to start."""
    # It may have ended, or be under a lower limit already.
    with contextlib.suppress(OSError, ValueError):
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
        resource.prlimit(pid, resource.RLIMIT_DATA, (limits.memory_bytes,) * 2)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            _limit(int(child), limits)


class Child:
    """A running tool, killed with all its descendants when the `with` block ends."""

    def __init__(
        self,
        command: Command,
        *,
        limits: Limits = DEFAULT_LIMITS,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        stdin: int | IO[bytes] = subprocess.DEVNULL,
        stdout: int | IO[bytes] = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
        shown: Command | None = None,
    ) -> None:
        """Starts `command`. `env` adds to this process's environment.

        Errors quote `shown`, if the real command needs files that will be gone by then.
        """
        self._command = [str(word) for word in shown or command]
        self._cwd = cwd
        self._limits = limits
        self.restart_clock()
        with contextlib.ExitStack() as stack:
            self._stderr = stack.enter_context(tempfile.TemporaryFile())
            # Symbolising a crash's stack takes seconds, and the stack is never shown.
            ours = {"LLVM_DISABLE_SYMBOLIZATION": "1", "TMPDIR": tempfile.gettempdir()}
            tie = stack.enter_context(tied_group())
            try:
                self.process: subprocess.Popen[bytes] = subprocess.Popen(
                    command,
                    cwd=cwd,
                    env={**os.environ, **ours, **(env or {})},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=self._stderr,
                    pass_fds=pass_fds,
                    **_OWN_GROUP,
                )
            except OSError as error:
                raise ToolchainError(
                    f"Cannot run {self._command[0]}: {error}. Run `compiler-opt doctor`."
                ) from error
            tie(self.process.pid)
            _limit(self.process.pid, limits)
            self._resources = stack.pop_all()

    def __enter__(self) -> Child:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self._resources.close()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout):
            if stream is not None:
                with contextlib.suppress(BrokenPipeError):
                    stream.close()

    def restart_clock(self) -> None:
        """Gives a tool that serves many requests its whole time limit for the next one."""
        self._stop_at = time.monotonic() + self._limits.seconds

    def seconds_left(self) -> float:
        """Returns how long the tool may still run; raises if that is no time at all."""
        left = min(self._stop_at - time.monotonic(), current_deadline().remaining())
        if left > 0:
            return left
        if current_deadline().passed():
            raise OutOfTimeError("The time budget ran out. Raise --time_budget.")
        raise self.failure(f"was stopped after {self._limits.seconds:g} s, its time limit")

    def read(self, fd: int, size: int = 1 << 16) -> bytes:
        """Reads up to `size` bytes from the tool within its time limit; none at the end."""
        poller = select.poll()
        poller.register(fd, select.POLLIN)
        while not poller.poll(1000 * min(self.seconds_left(), 60.0)):
            pass
        return os.read(fd, size)

    def wait(self, check: bool = True) -> int:
        """Waits for the tool to end. With `check`, a non-zero status is a ProcessError."""
        pause = 0.0002
        while (status := self.process.poll()) is None:
            time.sleep(min(pause, self.seconds_left()))
            pause = min(pause * 1.5, 0.01)
        if status != 0:
            error = self.failure(describe_status(status))
            if check or isinstance(error, OSError):
                raise error
        return status

    def stderr(self) -> str:
        size = min(os.fstat(self._stderr.fileno()).st_size, _STDERR_BYTES)
        return os.pread(self._stderr.fileno(), size, 0).decode(errors="replace")

    def failure(self, what: str) -> Exception:
        """Returns a ProcessError that says `what` the tool did, and how to run it again.

        A full disk is no fault of the tool's input, so that gives an OSError instead.
        """
        name, stderr = Path(self._command[0]).name, self.stderr()
        if code := self._lack_of_room(what, stderr):
            return OSError(code, f"{name} cannot write its output: {os.strerror(code)}")
        killed = what in [describe_status(-number) for number in _OUTSIDE_SIGNALS]
        if _OUT_OF_MEMORY.search(stderr):
            what = f"ran out of memory, with a limit of {self._limits.memory_bytes >> 20} MB"
        said = "".join(f"\n  {line[:300]}" for line in stderr.strip().splitlines()[:_STDERR_LINES])
        enter = f"cd {shlex.quote(str(self._cwd))} && " if self._cwd else ""
        return (KilledError if killed else ProcessError)(
            f"{name} {what}.{said}\n  To reproduce: {enter}{shlex.join(self._command)}"
        )

    def _lack_of_room(self, what: str, stderr: str) -> int | None:
        if what == describe_status(-signal.SIGXFSZ):
            return errno.EFBIG
        for code in NO_ROOM:
            if re.search(f": '?{os.strerror(code)}'?$", stderr, re.MULTILINE):
                return code
        # On a full disk, the tool's complaint could not be written either.
        disk = os.fstatvfs(self._stderr.fileno())
        return errno.ENOSPC if not stderr and disk.f_blocks and not disk.f_bavail else None


def describe_status(status: int) -> str:
    """Puts a return code, negative for a signal, into words."""
    if status < 0:
        return f"crashed ({signal.strsignal(-status)})"
    return f"failed with status {status}"


@dataclasses.dataclass(frozen=True)
class Finished:
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


def run(command: Command, *, check: bool = True, **options: Any) -> Finished:
    """Runs a tool to its end. `options` are those of `Child`."""
    with Child(command, stdout=subprocess.PIPE, **options) as child:
        assert child.process.stdout is not None
        output = child.process.stdout.fileno()
        stdout = b"".join(iter(lambda: child.read(output), b""))
        return Finished(child.wait(check), stdout, child.stderr())
