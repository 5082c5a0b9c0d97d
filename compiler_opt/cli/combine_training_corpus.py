"""Writes one corpus_description.json for all the corpora in a folder.

Only ml-compiler-opt needs it: --data_path takes the folder as it is.
"""

from __future__ import annotations

from compiler_opt.cli import common_flags
from compiler_opt.corpus import description

common_flags.define_path("root_dir", "The folder that holds the corpora, each in its own folder.")


def run(arguments: list[str]) -> None:
    root = common_flags.path("root_dir")
    corpora, modules = description.combine(root)
    print(f"Combined {corpora} corpora, with {modules} modules, in {root}.")
