"""Runs tools under limits of time and memory. None outlives its parent."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import resource
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO, Any

from compiler_opt.core.deadline import current_deadline
from compiler_opt.core.errors import CompilerOptError, OutOfTimeError, ProcessError, ToolchainError
from compiler_opt.core.lifetime import die_with_parent

Command = Sequence[str | Path]

_STDERR_LINES = 12


@dataclasses.dataclass(frozen=True)
class Limits:
    """What one run of a tool may use."""

    seconds: float = 300.0
    memory_bytes: int = 8 << 30


DEFAULT_LIMITS = Limits()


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
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed by close)
        self.restart_clock()
        parent = os.getpid()

        def prepare() -> None:
            die_with_parent(parent)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            # Fails only if the limit in force is already lower.
            with contextlib.suppress(ValueError):
                resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes,) * 2)

        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                command,
                cwd=cwd,
                # Symbolising a crash's stack takes seconds, and the stack is never shown.
                env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1", **(env or {})},
                stdin=stdin,
                stdout=stdout,
                stderr=self._stderr,
                pass_fds=pass_fds,
                start_new_session=True,
                preexec_fn=prepare,
            )
        except OSError as error:
            self._stderr.close()
            raise ToolchainError(
                f"Cannot run {self._command[0]}: {error}. Run `compiler-opt doctor`."
            ) from error

    def __enter__(self) -> Child:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout, self._stderr):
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
        raise self.failure(f"was stopped after {self._limits.seconds:g} s")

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
        if check and status != 0:
            raise self.failure(describe_status(status))
        return status

    def stderr(self) -> str:
        size = os.fstat(self._stderr.fileno()).st_size
        return os.pread(self._stderr.fileno(), size, 0).decode(errors="replace")

    def failure(self, what: str) -> CompilerOptError:
        """Returns an error that says `what` the tool did, and how to run it again."""
        said = "".join(
            f"\n  {line[:300]}" for line in self.stderr().strip().splitlines()[:_STDERR_LINES]
        )
        enter = f"cd {shlex.quote(str(self._cwd))} && " if self._cwd else ""
        return ProcessError(
            f"{Path(self._command[0]).name} {what}.{said}\n"
            f"  To reproduce: {enter}{shlex.join(self._command)}"
        )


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
