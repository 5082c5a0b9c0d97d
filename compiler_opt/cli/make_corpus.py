"""Makes a corpus of the .bc files in a folder."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus import options, words
from compiler_opt.corpus.capture import inputs, objects
from compiler_opt.corpus.capture.job import Settings
from compiler_opt.corpus.extract import extract

FLAGS = flags.FLAGS

common_flags.define_path("input_dir", "The folder to search for .bc files.")
common_flags.define_path("output_dir", "Where to write the corpus.")
flags.DEFINE_string(
    "default_args", "", "clang's flags for every module. Default: worked out from each module."
)
flags.DEFINE_string("clang_path", None, "The compiler. Default: that of the bitcode's version.")
common_flags.define_executor()


def run(arguments: list[str]) -> None:
    input_dir, output_dir = common_flags.path("input_dir"), common_flags.path("output_dir")
    override = tuple(words.split_shell(FLAGS.default_args))
    if override and options.opt_level(options.parse(override)) == "-O0":
        raise ConfigError("--default_args means -O0, where nothing is inlined. Add -Oz or -Os.")
    build = objects.read_bitcode_folder(input_dir.resolve())
    toolchain = inputs.choose_toolchain(build, FLAGS.clang_path)
    with common_flags.local_executor("Extraction") as executor:
        settings = Settings(command_override=override)
        print(extract(build, output_dir, toolchain, executor, settings).text())
