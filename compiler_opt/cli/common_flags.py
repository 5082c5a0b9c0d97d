"""Flags that several commands share. A command defines those it takes, then reads them here."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any, TypeVar

from absl import flags

from compiler_opt.compiler.routes import ROUTES
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor
from compiler_opt.executors.local import LocalExecutor
from compiler_opt.llvm.process import Limits
from compiler_opt.workflows.project import DATA_PATH, ProjectConfig

FLAGS = flags.FLAGS
_LOG = logging.getLogger(__name__)
_Config = TypeVar("_Config")
_TLS_FLAGS = ("tls_ca_file", "tls_cert", "tls_key")
_DASK_FLAGS = (*_TLS_FLAGS, "worker_cache_mb", "dashboard_port")


def define_path(name: str, purpose: str) -> None:
    """Defines a path flag that `path` requires."""
    flags.DEFINE_string(name, None, purpose)


def paths(name: str) -> list[Path]:
    """Returns the paths of a required flag, which only one that may be repeated has several of."""
    value = FLAGS[name].value
    given = value if isinstance(value, list) else [value]
    if not (given and all(given)):
        raise ConfigError(f"--{name} is required: {FLAGS[name].help}")
    return [Path(each).expanduser() for each in given]


def path(name: str) -> Path:
    return paths(name)[0]


def read(kind: type[_Config], **given: Any) -> _Config:
    """Returns a workflow's config, whose other fields come from the flags of the same names."""
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        name, required = field.name, field.default is dataclasses.MISSING
        if name in given:
            continue
        if name == "project":
            given[name] = read(ProjectConfig)
        elif name == "limits":
            given[name] = limits()
        elif name in FLAGS and "Path" not in str(field.type):
            given[name] = FLAGS[name].value
        elif name in FLAGS and (required or FLAGS[name].value):
            given[name] = path(name)
    return kind(**given)


def define_clang_path() -> None:
    flags.DEFINE_string(
        "clang_path", None, "The compiler. Default: the corpus's own, else the newest tested."
    )


def define_project(link: bool = False) -> None:
    """Defines the flags of a command that compiles a corpus, and with `link` weighs it whole."""
    define_path("data_path", DATA_PATH)
    define_clang_path()
    define_executor()
    define_limits()
    flags.DEFINE_enum(
        "route",
        "auto",
        ROUTES,
        "How to steer the inliner. Default: the plugin if LLVM's headers exist.",
    )
    if link:
        flags.DEFINE_string(
            "link_command",
            None,
            "The project's own link, which runs with no shell on the rebuilt objects and "
            "overwrites nothing. {objects} stands for all of them. Default: the link stored "
            "with the corpus, else lld, keeping every function.",
        )
        flags.DEFINE_string("link_dir", ".", "The folder that --link_command runs in.")


def define_executor() -> None:
    flags.DEFINE_integer(
        "num_workers", None, "Jobs to run at once. Default: one a core.", lower_bound=1
    )
    flags.DEFINE_enum(
        "executor",
        None,
        ["local", "dask"],
        "Where jobs run. Default: local, or dask with --scheduler_address.",
    )
    flags.DEFINE_string(
        "scheduler_address", None, "The Dask scheduler to join. Default: start one on loopback."
    )
    flags.DEFINE_string("tls_ca_file", None, "The authority that signed the cluster's keys (PEM).")
    flags.DEFINE_string("tls_cert", None, "Our certificate, for a tls:// scheduler (PEM).")
    flags.DEFINE_string("tls_key", None, "That certificate's key, unless it is in the same file.")
    flags.DEFINE_integer(
        "worker_cache_mb", 4096, "Megabytes of modules that a Dask machine keeps.", lower_bound=1
    )
    flags.DEFINE_integer(
        "dashboard_port",
        None,
        "Show the dashboard of the Dask cluster that is started here, on this loopback port.",
        lower_bound=0,
        upper_bound=65535,
    )


def executor_flags() -> list[str]:
    """Returns the executor's flags as they were given, to pass on to another command."""
    names = ["num_workers", "executor", "scheduler_address", *_DASK_FLAGS]
    return [f"--{name}={FLAGS[name].value}" for name in names if FLAGS[name].present]


def executor() -> contextlib.closing[Executor]:
    return contextlib.closing(_dask() if _wants_dask() else LocalExecutor(FLAGS.num_workers))


def local_executor(work: str) -> contextlib.closing[Executor]:
    """Is `executor`, for `work` that needs this machine's files, such as "Extraction"."""
    if _wants_dask():
        _LOG.warning("%s reads this machine's files, so it runs here and not on Dask.", work)
    return contextlib.closing(LocalExecutor(FLAGS.num_workers))


def _wants_dask() -> bool:
    if FLAGS.executor == "dask" or (FLAGS.executor is None and FLAGS.scheduler_address is not None):
        return True
    for name in ("scheduler_address", *_DASK_FLAGS):
        if FLAGS[name].present:
            raise ConfigError(f"--{name} is for Dask. Pass --executor=dask, or leave it out.")
    return False


def _dask() -> Executor:
    from compiler_opt.executors.dask_executor import DaskConfig, DaskExecutor, Tls

    address, tls = FLAGS.scheduler_address, None
    if address == "":
        raise ConfigError("--scheduler_address is empty. Name a scheduler, or leave it out.")
    if any(FLAGS[name].present for name in _TLS_FLAGS):
        if not address:
            raise ConfigError(
                "The TLS flags go with --scheduler_address. A cluster that is started here makes "
                "its own keys."
            )
        tls = Tls(path("tls_ca_file"), path("tls_cert"), path("tls_key") if FLAGS.tls_key else None)
    for name in ("num_workers", "dashboard_port"):
        if address and FLAGS[name].present:
            _LOG.warning("Ignoring --%s: the cluster at %s has its own.", name, address)
    cache_bytes = FLAGS.worker_cache_mb << 20
    return DaskExecutor(
        DaskConfig(address, FLAGS.num_workers, tls, cache_bytes, FLAGS.dashboard_port)
    )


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


def define_held_out() -> None:
    flags.DEFINE_list(
        "held_out",
        [],
        "The projects to judge on, which nothing trains on. Default: every third by name, or a "
        "quarter of the modules of a single project.",
    )


def define_seed() -> None:
    flags.DEFINE_integer("seed", 0, "Seeds every random choice.", lower_bound=0)


def define_time_budget(default: float | None, purpose: str = "") -> None:
    flags.DEFINE_float(
        "time_budget",
        default,
        purpose or "Seconds of wall time for the whole command.",
        lower_bound=0.1,
    )


def define_rounds(default_seconds: float) -> None:
    define_time_budget(
        None, f"Seconds of wall time. Default: {default_seconds}, or no limit with --num_rounds."
    )
    flags.DEFINE_integer("num_rounds", None, "Stop when this many rounds are done.", lower_bound=1)


def deadline() -> Deadline:
    """Starts the clock on --time_budget, so call it first."""
    return Deadline.after(FLAGS.time_budget)
