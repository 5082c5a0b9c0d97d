"""Ties child processes and temporary files to this process's life, even if SIGKILL ends it."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import fcntl
import functools
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_SCRATCH_PREFIX = "compiler-opt-scratch-"


def die_with_parent(parent_pid: int) -> None:
    """Has Linux kill this process when the thread that started it ends, even by SIGKILL."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent_pid:
        os._exit(1)


class _Janitor:
    """Our end of janitor.py, which is started when it is first needed."""

    def __init__(self) -> None:
        self._names = (b"%d" % number for number in itertools.count())
        self._lock = threading.RLock()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.dismiss)

    def open(self) -> tuple[bytes, int]:
        """Returns a new chore's name, and the pipe for orders."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-IS", Path(__file__).with_name("janitor.py")],
                    cwd="/",
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    bufsize=0,
                    start_new_session=True,
                )
            assert self._process.stdin is not None
            return next(self._names), self._process.stdin.fileno()

    def withdraw(self, name: bytes) -> None:
        with self._lock, contextlib.suppress(BrokenPipeError):
            if self._process is not None and self._process.stdin is not None:
                self._process.stdin.write(name + b"\0")

    def dismiss(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            process.stdin.close()
            # A forked copy of this process may be holding the pipe open.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)


_JANITOR = _Janitor()


def clean_up_now() -> None:
    """Does what would be done after this process's death, for a process that is about to exit."""
    _JANITOR.dismiss()


@contextlib.contextmanager
def tied_group() -> Iterator[Callable[[int], None]]:
    """Yields a function to call with a new process group, as soon as that has started.

    If this process dies within the block, the whole group is killed. The kernel's own signal would
    reach only the leader, which may be a wrapper script around the real compiler.
    """
    name, pipe = _JANITOR.open()

    def tie(group: int) -> None:
        os.write(pipe, b"%s group %d\0" % (name, group))

    try:
        yield tie
    finally:
        _JANITOR.withdraw(name)


def _remove_at_death(path: Path) -> bytes:
    name, pipe = _JANITOR.open()
    os.write(pipe, b"%s path %s\0" % (name, os.fsencode(path.absolute())))
    return name


@contextlib.contextmanager
def tied_path(path: Path) -> Iterator[None]:
    """Has the file or folder removed if this process dies within the block."""
    name = _remove_at_death(path)
    try:
        yield
    finally:
        _JANITOR.withdraw(name)


@functools.cache
def guard_process() -> None:
    """Makes this process safe to interrupt or kill at any moment.

    From here on its temporary files, and its tools', are in a folder that goes when it does.
    """
    base = Path(tempfile.gettempdir())
    _sweep(base)
    while True:
        folder = base / f"{_SCRATCH_PREFIX}{os.urandom(6).hex()}"
        _remove_at_death(folder)
        folder.mkdir(0o700)
        with contextlib.suppress(FileNotFoundError):
            # The lock lasts as long as this process, and tells `_sweep` to keep away.
            lock = os.open(folder, os.O_RDONLY)
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_SH)
            # Another process may have swept the folder before it was locked.
            if folder.exists():
                break
    tempfile.tempdir = str(folder)
    sys.unraisablehook = functools.partial(_repeat_interrupt, sys.unraisablehook)


def _sweep(base: Path) -> None:
    """Removes the folders of processes that died along with their janitors, as in a power cut."""
    for folder in base.glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError):
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(lock).st_uid == os.getuid():
                    shutil.rmtree(folder)
            finally:
                os.close(lock)


def _repeat_interrupt(report: Callable[[Any], object], unraisable: Any) -> None:
    """Python drops a Ctrl-C that lands in a finaliser or a fork handler, so send it again."""
    if issubclass(unraisable.exc_type, KeyboardInterrupt):
        timer = threading.Timer(0.01, os.kill, [os.getpid(), signal.SIGTERM])
        timer.daemon = True
        timer.start()
    else:
        report(unraisable)
