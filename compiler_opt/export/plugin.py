"""Exports a policy as one self-contained pass plugin."""

from __future__ import annotations

from pathlib import Path

from compiler_opt.llvm import plugin, plugin_wire
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner


def export_plugin(policy: Policy, toolchain: Toolchain, output_dir: Path) -> Path:
    """Writes `policy.so` for `toolchain`'s LLVM, and returns its absolute path."""
    CompilationRunner.create(toolchain, "plugin").check(policy)
    request = plugin_wire.encode_request(policy, plugin.mode_for(toolchain, policy.spec))
    output = output_dir.absolute() / "policy.so"
    plugin.link_plugin(toolchain, request, output)
    return output
