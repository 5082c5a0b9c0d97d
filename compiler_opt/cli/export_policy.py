"""Writes a policy in a form that a compiler takes."""

from __future__ import annotations

import shlex

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy.store import load_policy

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write it.")
flags.DEFINE_enum("format", "plugin", ["plugin", "saved_model"], "What to write.")
common_flags.define_clang_path()


def run(arguments: list[str]) -> None:
    output_dir = common_flags.path("output_dir")
    policy = load_policy(common_flags.path("policy_path"))
    if flags.FLAGS.format == "plugin":
        toolchain = common_flags.toolchain()
        plugin = export_plugin(policy, toolchain, output_dir)
        print(f"Add this to the compile flags of clang {toolchain.major}:")
        print(f"  {shlex.quote(f'-fpass-plugin={plugin}')}")
    else:
        from compiler_opt.export.saved_model import write_saved_model

        write_saved_model(policy, output_dir)
        print(f"Wrote a SavedModel to {output_dir}.")
