"""Checks that a captured module compiles away from its build, as every later command needs."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.errors import CorpusError, ProcessError
from compiler_opt.corpus import options
from compiler_opt.corpus.capture import rejected
from compiler_opt.corpus.capture.job import Capture, Job
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.options import Option, Role
from compiler_opt.llvm import process

_ABSOLUTE_PATH = re.compile(r"(?:^|=)(/.*)", re.DOTALL)
# The commands that have compiled a module in this worker.
_PROVED: set[tuple[Job, tuple[Option, ...]]] = set()


def checked(capture: Capture, job: Job) -> Capture:
    """Compiles the module in an empty folder, and drops the flags that do not work there.

    The build has compiled clang's own modules, so one of those speaks for all with its flags.
    """
    shared = tuple(option for option in capture.command if option.flag != "-main-file-name")
    command, names = _repaired(job, shared)
    if capture.is_foreign or (job, command) not in _PROVED:
        module = job.file(".bc", capture.bitcode)
        if (error := _failure(job, command, module)) is None:
            _PROVED.add((job, command))
        # Some flags read their file only once there is code. A hang is not worth more trials.
        elif "with status" in error and (blamed := _blamed(job, command, module)):
            command = tuple(option for option in command if option not in blamed)
            names = [*names, *rejected.names(blamed)]
        elif capture.is_foreign:
            raise CorpusError(f"Clang cannot compile its code: {error}")
    notes = [*capture.notes, *(f"captured without {name}" for name in names)]
    return dataclasses.replace(capture, command=command if names else capture.command, notes=notes)


def _blamed(job: Job, command: Sequence[Option], bitcode: Path) -> list[Option]:
    return rejected.by_trial(command, lambda some: _failure(job, some, bitcode) is None)


@functools.lru_cache(maxsize=256)
def _repaired(job: Job, command: tuple[Option, ...]) -> tuple[tuple[Option, ...], list[str]]:
    """Tries the flags on an empty module, so that only they can be to blame."""
    empty = job.file(".ll")
    error = _failure(job, command, empty)
    if error is None:
        return command, []
    kept, names = rejected.named_in(error, command)
    if not names:
        blamed = _blamed(job, command, empty)
        kept, names = [option for option in command if option not in blamed], rejected.names(blamed)
    if not names:
        raise CorpusError(f"Clang cannot compile with its flags: {error}")
    final, more = _repaired(job, tuple(kept))
    return final, [*names, *more]


def _failure(job: Job, command: Sequence[Option], bitcode: Path) -> str | None:
    """Compiles as later commands will, and returns what went wrong, less the scratch's names."""
    words = tuple(options.spell(map(_without_file, command)))
    arguments = Module("", "", bitcode, command=words).arguments()
    with tempfile.TemporaryDirectory(dir=job.scratch) as elsewhere:
        try:
            job.run(job.toolchain.clang, *arguments, "-o", "-", cwd=Path(elsewhere))
        except process.KilledError:
            raise
        except ProcessError as error:
            return str(error).partition("\n  To reproduce")[0]
        return "it writes other files than the object." if os.listdir(elsewhere) else None


def _without_file(option: Option) -> Option:
    """A file that the corpus has no copy of will be gone one day, however it is named."""
    path = _ABSOLUTE_PATH.search(option.words[-1])
    if option.role is Role.SIDE_FILE or not (path and os.path.isfile(path[1])):
        return option
    return option._replace(words=(*option.words[:-1], f"{option.words[-1]}/gone"))
