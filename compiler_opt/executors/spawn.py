"""Starts the worker processes of this machine."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import FrameType

from compiler_opt.core import lifetime
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.executors.backlog import MAX_TRIES, Backlog

# multiprocessing polls all its children whenever it starts one.
_CHILDREN = threading.Lock()


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class WorkerProcess:
    """Runs `serve` in a process that is started on demand, and dies with the thread that asks.

    The process is spawned, so it never inherits TensorFlow. It sends one message when it is ready.
    """

    def __init__(self, serve: Callable[[Connection], None], backlog: Backlog) -> None:
        self._serve = serve
        self._backlog = backlog
        self._running: tuple[BaseProcess, Connection] | None = None

    def connect(self, first_message: Callable[[], object] | None = None) -> Connection:
        """Returns our end of the process's connection, starting the process if there is none."""
        if self._running:
            return self._running[1]
        for _ in range(MAX_TRIES):
            try:
                connection = self._start()
                if first_message:
                    connection.send(first_message())
                self.receive(connection)
                return connection
            except (EOFError, OSError):
                self.stop()
        raise CompilerOptError(
            "Worker processes die as they start. Check the free memory and disk space, or lower "
            "--num_workers."
        )

    def receive(self, connection: Connection) -> bytes:
        """Waits for a message, unless the backlog stops."""
        while self._backlog.error is None:
            if connection.poll(0.05):
                return connection.recv_bytes()
        raise CompilerOptError("The executor has stopped.")

    def stop(self) -> None:
        """Ends the process, with its compilers and its temporary files."""
        if self._running:
            (process, connection), self._running = self._running, None
            process.terminate()
            # One that is stuck in native code does not answer that request.
            process.join(1)
            process.kill()
            process.join()
            connection.close()

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_main, args=(self._serve, theirs, os.getpid()))
        process.daemon = True
        with _CHILDREN, theirs:
            # This would otherwise run within `start`, and undo the mask.
            resource_tracker.ensure_running()
            # Ctrl-C reaches the whole process group, and the parent alone decides what to do.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            process.start()
        self._running = process, ours
        return ours


def start_workers(
    count: int,
    serve: Callable[[Connection], None],
    drive: Callable[[WorkerProcess], None],
    backlog: Backlog,
) -> list[threading.Thread]:
    """Gives each worker a thread that calls `drive` again and again, until `backlog` stops."""

    def keep(worker: WorkerProcess) -> None:
        try:
            while backlog.error is None:
                drive(worker)
        except Exception as error:
            backlog.stop(error)
        finally:
            worker.stop()

    workers = [WorkerProcess(serve, backlog) for _ in range(count)]
    threads = [threading.Thread(target=keep, args=[worker], daemon=True) for worker in workers]
    for thread in threads:
        thread.start()
    return threads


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
