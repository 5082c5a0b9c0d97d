"""Tries each tool on a tiny program, and says what works and how to get the rest."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.errors import CompilerOptError, ToolchainError
from compiler_opt.llvm import channel, plugin, process
from compiler_opt.llvm.link import link_objects
from compiler_opt.llvm.plugin_wire import Mode
from compiler_opt.llvm.toolchain import (
    OLDEST_LLVM,
    Toolchain,
    find_toolchain,
    installed_toolchains,
)

common_flags.define_clang_path()


def run(arguments: list[str]) -> None:
    print(f"Python {platform.python_version()}")
    can_train = _report("training", _check_tensorflow)
    default = find_toolchain(flags.FLAGS.clang_path)
    usable = _examine(default, "the default")
    for other in [] if flags.FLAGS.clang_path else installed_toolchains()[1:]:
        if other.major < OLDEST_LLVM:
            print(f"\nclang {other.version} at {other.clang} is too old to use")
        else:
            _examine(other, "choose it with --clang_path")
    if not (can_train and usable):
        raise ToolchainError("Something that training needs is missing; see above.")


def _examine(toolchain: Toolchain, note: str) -> bool:
    print(f"\nclang {toolchain.version} at {toolchain.clang} ({note})")
    links = _report("linked size", lambda: _check_linker(toolchain))
    has_plugin = _report("plugin", lambda: _check_plugin(toolchain))
    has_channel = _report("channel", lambda: _check_channel(toolchain))
    return links and (has_plugin or has_channel)


def _report(subject: str, check: Callable[[], str]) -> bool:
    try:
        print(f"  ok       {subject}: {check()}", flush=True)
    except CompilerOptError as error:
        print(f"  missing  {subject}: {error}", flush=True)
        return False
    return True


def _check_tensorflow() -> str:
    if not all(map(importlib.util.find_spec, ("tensorflow", "tf_agents"))):
        raise ToolchainError("Install compiler-opt with its dependencies, on Python 3.10 or 3.11.")
    return f"TensorFlow and tf-agents {importlib.metadata.version('tf-agents')}"


def _check_linker(toolchain: Toolchain) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "empty.o")
        process.run([toolchain.clang, "-c", "-x", "c", os.devnull, "-o", output])
        link_objects(toolchain, [output.read_bytes()])
    return toolchain.tool("ld.lld")


def _check_plugin(toolchain: Toolchain) -> str:
    count = len(plugin.feature_names(toolchain, Mode.EXTENDED))
    return f"counterfactual training, tune and policy.so, with {count} features"


def _check_channel(toolchain: Toolchain) -> str:
    if channel.DEFAULT_FEATURE in channel.feature_names(toolchain):
        return "PPO, traces and evaluation on LLVM's own features, with no headers"
    return (
        "runs policies on LLVM's own features, but reports the heuristic's answer wrongly; "
        "default traces and warm starts need the plugin or clang 22"
    )
