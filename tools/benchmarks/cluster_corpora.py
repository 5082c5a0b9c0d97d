"""The ten benchmark corpora, enlarged with copies of their modules to any size."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

from workbench import Workbench

from compiler_opt.corpus import description, samples
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.llvm.toolchain import find_toolchain


def parser_for(doc: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=doc, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--root_dir", type=Path, required=True, help="Keeps the sample corpora.")
    parser.add_argument("--clang_path")
    return parser


def open_bench(options: argparse.Namespace) -> Workbench:
    return Workbench(options.root_dir.absolute(), find_toolchain(options.clang_path), workers=1)


def benchmark_corpora(bench: Workbench) -> list[Corpus]:
    recipes = samples.load_recipes().values()
    return [bench.corpus(recipe.name) for recipe in recipes if recipe.group == "benchmark"]


def enlarge(corpora: list[Corpus], num_modules: int, folder: Path) -> Path:
    """Makes `folder` a --data_path of the same projects, each grown in proportion with links."""
    total, seen = sum(len(corpus.modules) for corpus in corpora), 0
    for corpus in corpora:
        before, seen = seen, seen + len(corpus.modules)
        count = num_modules * seen // total - num_modules * before // total
        names = []
        for index, module in zip(range(count), itertools.cycle(corpus.modules)):
            names.append(f"{index // len(corpus.modules)}/{module.name}")
            for suffix in (".bc", ".cmd"):
                copy = folder / corpus.name / f"{names[-1]}{suffix}"
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.symlink_to(module.bitcode.with_suffix(suffix))
        description.write(folder / corpus.name, {"clang": corpus.clang, "modules": names})
    return folder
