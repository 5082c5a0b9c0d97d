"""Tries each tool on a tiny program, and says what works and how to get the rest."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.cli.main import HOW_TO_GET_TENSORFLOW
from compiler_opt.compiler import channel
from compiler_opt.compiler.link import link_objects
from compiler_opt.compiler.protocol import feature_names
from compiler_opt.compiler.request import InlinerFlag
from compiler_opt.core.errors import CompilerOptError, FormatError, ToolchainError
from compiler_opt.export.plugin import built_for
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import (
    OLDEST_LLVM,
    Toolchain,
    find_toolchain,
    install_hint,
    installed_toolchains,
)
from compiler_opt.policy.inlining import DEFAULT_FEATURE

common_flags.define_clang_path()
flags.DEFINE_string("plugin_path", None, "A policy.so to try in each compiler, and nothing else.")


def run(arguments: list[str]) -> None:
    if flags.FLAGS.plugin_path:
        _examine_policy(common_flags.path("plugin_path").absolute())
        return
    print(f"Python {platform.python_version()}")
    can_train = _report("training", _check_tensorflow)
    default = find_toolchain(flags.FLAGS.clang_path)
    usable = _examine(default, "the default")
    for other in [] if flags.FLAGS.clang_path else installed_toolchains()[1:]:
        if other.major < OLDEST_LLVM:
            print(f"\nclang {other.version} at {other.clang} is too old to use")
        else:
            _examine(other, "choose it with --clang_path")
    print(
        "\nA policy.so loads only in the LLVM version that it was exported for. Any other says\n"
        "'Could not load library ... undefined symbol'. Export it again with that compiler as\n"
        "--clang_path; `doctor --plugin_path=policy.so` says which one it is for."
    )
    # From Python 3.12, a whole installation has no TensorFlow.
    if not (usable and (can_train or sys.version_info >= (3, 12))):
        raise ToolchainError("Something that training needs is missing; see above.")


def _examine_policy(path: Path) -> None:
    major = built_for(path)
    if major is None:
        raise FormatError(f"{path} is not a policy.so. Make one with export_policy.")
    print(f"{path} is for LLVM {major}.")
    chosen = flags.FLAGS.clang_path
    loads = [
        _report(f"{found.clang} ({found.version})", partial(_check_policy, path, major, found))
        for found in ([find_toolchain(chosen)] if chosen else installed_toolchains())
    ]
    if not any(loads):
        raise ToolchainError(f"The policy did not load; see above. {install_hint(major)}")


def _check_policy(path: Path, major: int, toolchain: Toolchain) -> str:
    command = [toolchain.clang, "-Oz", f"-fpass-plugin={path}", "-c", "-x", "c", os.devnull]
    finished = process.run([*command, "-o", os.devnull], check=False)
    if finished.status == 0:
        return "loads it"
    cause = f"is LLVM {toolchain.major}"
    if toolchain.major == major:
        cause = "is another build of that LLVM, or is linked statically"
    raise ToolchainError(
        f"cannot load it, because it {cause}. Run export_policy again with "
        f"--clang_path={toolchain.clang}.\n    {finished.stderr.strip()[:400]}"
    )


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
        raise ToolchainError(f"TensorFlow is not installed. {HOW_TO_GET_TENSORFLOW}")
    return f"TensorFlow and tf-agents {importlib.metadata.version('tf-agents')}"


def _check_linker(toolchain: Toolchain) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "empty.o")
        process.run([toolchain.clang, "-c", "-x", "c", os.devnull, "-o", output])
        link_objects(toolchain, [output.read_bytes()])
    return toolchain.tool("ld.lld")


def _check_plugin(toolchain: Toolchain) -> str:
    count = len(feature_names(toolchain, InlinerFlag.EXTENDED))
    return f"counterfactual training, tune and policy.so, with {count} features"


def _check_channel(toolchain: Toolchain) -> str:
    if DEFAULT_FEATURE in channel.feature_names(toolchain):
        return "PPO, traces and evaluation on LLVM's own features, with no headers"
    return (
        "runs policies on LLVM's own features, but reports the heuristic's answer wrongly; "
        "default traces and warm starts need the plugin or clang 22"
    )
