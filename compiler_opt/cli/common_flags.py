"""Flags that several commands share. A command defines those it takes, then reads them here."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.executors.local import LocalExecutor
from compiler_opt.llvm.process import Limits
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain

FLAGS = flags.FLAGS


def define_path(name: str, purpose: str) -> None:
    """Defines a path flag that `path` requires."""
    flags.DEFINE_string(name, None, purpose)


def path(name: str) -> Path:
    if not FLAGS[name].value:
        raise ConfigError(f"--{name} is required: {FLAGS[name].help}")
    return Path(FLAGS[name].value).expanduser()


def define_data_path() -> None:
    define_path("data_path", "A corpus, or a folder of corpora, one a project.")


def define_clang_path() -> None:
    flags.DEFINE_string(
        "clang_path", None, "The compiler. Default: the corpus's own, else the newest on PATH."
    )


def toolchain(corpora: Sequence[Corpus] = (), fallback: str | None = None) -> Toolchain:
    """Returns --clang_path's toolchain, else `fallback`'s, else that of the corpora."""
    recorded = [c.clang for c in corpora if c.clang and shutil.which(c.clang)]
    if FLAGS.clang_path or fallback or not recorded:
        return find_toolchain(FLAGS.clang_path or fallback)
    # Only the newest of them can read every corpus's bitcode.
    return max(map(find_toolchain, dict.fromkeys(recorded)), key=lambda found: found.major)


def define_executor() -> None:
    flags.DEFINE_integer(
        "num_workers", None, "Jobs to run at once. Default: one a core.", lower_bound=1
    )


@contextlib.contextmanager
def executor() -> Iterator[Executor]:
    with contextlib.closing(LocalExecutor(FLAGS.num_workers)) as pool:
        yield pool


def define_limits() -> None:
    flags.DEFINE_float(
        "compilation_timeout", Limits.seconds, "Seconds that one compile may take.", lower_bound=0.1
    )
    flags.DEFINE_integer(
        "compilation_memory_mb",
        Limits.memory_bytes >> 20,
        "Megabytes that one compile may use.",
        lower_bound=64,
    )


def limits() -> Limits:
    return Limits(FLAGS.compilation_timeout, FLAGS.compilation_memory_mb << 20)


def define_seed() -> None:
    flags.DEFINE_integer("seed", 0, "Seeds every random choice.", lower_bound=0)


def define_time_budget(default: float | None, purpose: str = "") -> None:
    flags.DEFINE_float(
        "time_budget",
        default,
        purpose or "Seconds of wall time for the whole command.",
        lower_bound=0.1,
    )


def deadline() -> Deadline:
    """Starts the clock on --time_budget, so call it first."""
    return Deadline.after(FLAGS.time_budget)
