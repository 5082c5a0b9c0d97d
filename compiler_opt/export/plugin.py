"""Exports a policy as one self-contained pass plugin."""

from __future__ import annotations

import re
from pathlib import Path

from compiler_opt.compiler.plugin_build import link_plugin
from compiler_opt.core import files
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.problems.inlining.runner import CompilationRunner


def export_plugin(policy: AnyPolicy, toolchain: Toolchain, output_dir: Path) -> Path:
    """Writes `policy.so` for `toolchain`'s LLVM, and returns its absolute path."""
    runner = CompilationRunner.create(toolchain, "plugin")
    runner.check(policy)
    output = output_dir.resolve() / "policy.so"
    link_plugin(toolchain, runner.request(policy), output)
    return output


def write_cmake_module(
    output_dir: Path, saved_policy: Path | None, in_link: bool | None, effort: int | None = None
) -> None:
    """Writes `policy.cmake`. It gives the plugin to each link that lld makes.

    It warns of LTO with another linker, unless the policy was tuned without the link's help:
    `in_link` is False then, and None if it was not tuned. It exports `saved_policy` at `effort`.
    """
    is_beside = saved_policy and saved_policy.resolve() == output_dir.resolve() / "saved_policy"
    text = Path(__file__).with_name("policy.cmake").read_text(encoding="utf-8")
    text = text.replace("@SAVED_POLICY@", "saved_policy" if is_beside else "")
    text = text.replace("@NEEDS_LINK@", "FALSE" if in_link is False else "TRUE")
    text = text.replace("@OPTIONS@", "" if effort is None else f"--effort={effort}")
    files.write_text(output_dir / "policy.cmake", text)


def built_for(path: Path) -> int | None:
    """Returns the major version of LLVM that a policy.so is for; None if it is no such file."""
    label = re.search(rb"compiler-opt policy for LLVM (\d+)\0", path.read_bytes())
    return int(label[1]) if label else None
