"""Makes a corpus of the .bc files in a folder."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.workflows.extract import MakeCorpusConfig, make_corpus

common_flags.define_path("input_dir", "The folder to search for .bc files.")
common_flags.define_path("output_dir", "Where to write the corpus.")
flags.DEFINE_string(
    "default_args", "", "clang's flags for every module. Default: worked out from each module."
)
flags.DEFINE_string("clang_path", None, "The compiler. Default: that of the bitcode's version.")
common_flags.define_executor()


def run(arguments: list[str]) -> None:
    with common_flags.local_executor("Extraction") as executor:
        print(make_corpus(common_flags.read(MakeCorpusConfig), executor).text())
