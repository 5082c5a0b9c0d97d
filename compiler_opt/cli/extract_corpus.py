"""Captures a build's modules as a corpus.

  extract_corpus --input build/compile_commands.json --output_dir corpus
  extract_corpus --output_dir corpus -- make -j8

Run it again to resume, or to catch up with changed sources.
"""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus.capture import inputs
from compiler_opt.corpus.capture.job import Settings
from compiler_opt.corpus.capture.wrapper import record_build
from compiler_opt.corpus.extract import extract
from compiler_opt.llvm.toolchain import find_toolchain

FLAGS = flags.FLAGS
TAKES_ARGUMENTS = True

common_flags.define_path(
    "input",
    "A compile_commands.json, a build folder, an object, an archive, a .bc file, a linker's "
    "parameter file, or Bazel's aquery output.",
)
common_flags.define_path("output_dir", "Where to write the corpus.")
flags.DEFINE_enum("input_type", None, inputs.INPUT_TYPES, "What --input is. Default: detected.")
flags.DEFINE_string("opt_level", None, "Oz or Os: capture at this level, whatever the build uses.")
flags.DEFINE_string("obj_base_dir", None, "The folder that the paths of objects start from.")
flags.DEFINE_string(
    "cmd_filter", None, "Keep only modules with an argument that this regular expression finds."
)
flags.DEFINE_enum(
    "thinlto_build", None, ["distributed", "local"], "Capture the build's ThinLTO back ends."
)
flags.DEFINE_string("llvm_objcopy_path", None, "Default: the compiler's own llvm-objcopy.")
flags.DEFINE_string("cmd_section_name", None, "Default: .llvmcmd, or __LLVM,__cmdline in Mach-O.")
flags.DEFINE_string(
    "bitcode_section_name", None, "Default: .llvmbc, or __LLVM,__bitcode in Mach-O."
)
flags.DEFINE_string(
    "clang_path", None, "The compiler. Default: the build's own clang, else the newest on PATH."
)
common_flags.define_executor()
common_flags.define_limits()
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    output_dir, settings = common_flags.path("output_dir"), _settings()
    base = common_flags.path("obj_base_dir") if FLAGS.obj_base_dir else None
    local_thinlto = FLAGS.thinlto_build == "local"
    if arguments and FLAGS.input:
        raise ConfigError(f"Pass --input or a build command, not both; got {arguments[0]!r}.")
    if not (arguments or FLAGS.input or local_thinlto):
        raise ConfigError(
            "Name the build: --input compile_commands.json, or its command after `--`, as in "
            "`extract_corpus --output_dir DIR -- make`."
        )
    if arguments:
        # A missing compiler should not come to light only after a long build.
        find_toolchain(FLAGS.clang_path)
        build = record_build(arguments, output_dir, deadline)
    else:
        path = common_flags.path("input") if FLAGS.input else base or Path.cwd()
        build = inputs.read_build(path, FLAGS.input_type, base, local_thinlto)
    toolchain = inputs.choose_toolchain(build, FLAGS.clang_path)
    with common_flags.local_executor("Extraction") as executor:
        print(extract(build, output_dir, toolchain, executor, settings, deadline).text())


def _settings() -> Settings:
    level = FLAGS.opt_level and re.fullmatch(r"-?O?([zs123])", FLAGS.opt_level)
    if FLAGS.opt_level and not level:
        raise ConfigError(f"--opt_level is {FLAGS.opt_level!r}. Use Oz or Os.")
    if level and FLAGS.thinlto_build:
        raise ConfigError("--opt_level needs sources, and ThinLTO back ends have none. Drop one.")
    try:
        re.compile(FLAGS.cmd_filter or "")
    except re.error as error:
        raise ConfigError(f"--cmd_filter is not a regular expression: {error}.") from error
    objcopy = FLAGS.llvm_objcopy_path and shutil.which(FLAGS.llvm_objcopy_path)
    # The bare name is ml-compiler-opt's default, and many systems have only llvm-objcopy-N.
    if not objcopy and FLAGS.llvm_objcopy_path not in (None, "", "llvm-objcopy"):
        raise ConfigError(
            f"There is no program at {FLAGS.llvm_objcopy_path}. Correct --llvm_objcopy_path, or "
            "leave it out."
        )
    return Settings(
        opt_level=f"-O{level[1]}" if level else None,
        cmd_filter=FLAGS.cmd_filter,
        distributed_thinlto=FLAGS.thinlto_build == "distributed",
        objcopy=os.path.abspath(objcopy) if objcopy else None,
        cmd_section=FLAGS.cmd_section_name,
        bitcode_section=FLAGS.bitcode_section_name,
        limits=common_flags.limits(),
    )
