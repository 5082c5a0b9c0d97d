"""Captures a build's modules as a corpus.

  extract_corpus --input build/compile_commands.json --output_dir corpus
  extract_corpus --output_dir corpus -- make -j8

Run it again to resume, or to catch up with changed sources.
"""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.corpus.capture import inputs
from compiler_opt.workflows.extract import ExtractConfig, extract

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
    "clang_path", None, "The compiler. Default: the build's own clang, else the newest tested."
)
flags.DEFINE_string(
    "link_command",
    None,
    "The project's own link, to store with the corpus for every command that measures it. "
    "{objects} stands for all of the corpus's objects.",
)
flags.DEFINE_string("link_dir", None, "The folder that --link_command runs in. Default: this one.")
flags.DEFINE_bool(
    "keep_debug_info",
    None,
    "Keep the build's -g, which can change code. Default: only if the corpus has a link.",
)
common_flags.define_executor()
common_flags.define_limits()
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    config = common_flags.read(ExtractConfig, build_command=arguments)
    with common_flags.local_executor("Extraction") as executor:
        print(extract(config, executor, deadline).text())
