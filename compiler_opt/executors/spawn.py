"""Starts the worker processes of this machine."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from types import FrameType

from compiler_opt.core import lifetime

# multiprocessing polls all its children whenever it starts one.
_CHILDREN = threading.Lock()


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class WorkerProcess:
    """Runs `serve` on its end of `connection`. It dies with the thread that starts it.

    The process is spawned, so it never inherits TensorFlow.
    """

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self._process = context.Process(target=_main, args=(serve, theirs, os.getpid()))
        self._process.daemon = True
        with _CHILDREN, theirs:
            # This would otherwise run within `start`, and undo the mask.
            resource_tracker.ensure_running()
            # Ctrl-C reaches the whole process group, and the parent alone decides what to do.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                self._process.start()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def is_alive(self) -> bool:
        with _CHILDREN:
            return self._process.is_alive()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def stop(self) -> None:
        """Ends the process, with its compilers and its temporary files."""
        self.ask_to_stop()
        self._process.join(1)
        self._process.kill()
        self._process.join()
        self.connection.close()


def _main(serve: Callable[[Connection], None], connection: Connection, parent: int) -> None:
    lifetime.die_with_parent(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    lifetime.guard_process()
    signal.signal(signal.SIGTERM, _leave)
    try:
        serve(connection)
    except (EOFError, ConnectionError):
        _leave(0, None)


def _leave(number: int, frame: FrameType | None) -> None:
    lifetime.clean_up_now()
    os._exit(0)
