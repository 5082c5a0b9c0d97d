"""Jobs for the executors' tests, and ways to watch processes. Workers import this module."""

import os
import signal
import sys
import time
from pathlib import Path

import psutil

from compiler_opt.core.deadline import current_deadline
from compiler_opt.core.errors import CorpusError
from compiler_opt.llvm import process

_HOARD = []


def act(job):
    """Does what the job's first word says."""
    verb, *rest = job
    if verb == "fail":
        raise CorpusError(rest[0])
    if verb == "bug":
        raise ZeroDivisionError(rest[0])
    if verb == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if verb == "run":
        return process.run(rest).text
    if verb == "hoard":
        _HOARD.append(rest[0] * b"x")
        wait_until(lambda: os.path.exists(rest[1]))
    if verb == "seconds left":
        return current_deadline().remaining()
    if verb == "imported":
        return rest[0] in sys.modules
    return job


def when(job):
    return time.monotonic_ns()


def where(job):
    """Returns the worker's pid, the module as it sees it, its command, and its bitcode."""
    module = job["nested"][0]
    return os.getpid(), module, module.arguments(), module.bitcode.read_bytes()


def meet(job):
    """Returns the worker's pid and the file's size, once two workers have come to `folder`."""
    file, folder = job
    (Path(folder) / str(os.getpid())).touch()
    wait_until(lambda: len(os.listdir(folder)) == 2)
    return os.getpid(), file.stat().st_size


def baseline(job):
    runner, module = job
    return runner.baseline(module)


def wait_until(condition, seconds=90):
    """Returns the condition's first true value. The limit only keeps a failure from hanging."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "The condition never came true."
        time.sleep(0.02)
    return value


def processes_under(folder):
    """Returns the living processes whose TMPDIR is `folder`, or is inside it."""
    found = []
    for each in psutil.process_iter():
        try:
            if each.environ().get("TMPDIR", "").startswith(str(folder)):
                found.append(each)
        except (psutil.Error, OSError):
            continue
    return found


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path
