"""Builds the corpora that the pretrained policy learns from, each with its own link.

    python tools/benchmarks/pretraining_set.py WORK_DIR [--lean]

They come out in WORK_DIR/pretraining, as PROJECT@TARGET-BUILD. The projects are libraries, so each
link stands in for a program; see library_links.py.

--lean makes another set, in WORK_DIR/pretraining-lean: full LTO only, and more of each project.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from library_links import BUILDS, TARGETS, Symbol, symbols_of, write_link
from shipped_programs.commands import run
from shipped_programs.fetching import require_packages
from shipped_programs.targets import Build, Target
from workbench import Workbench

from compiler_opt.core import files
from compiler_opt.core.errors import CompilerOptError, CorpusError
from compiler_opt.corpus import samples
from compiler_opt.corpus.corpus import Module, load_corpora
from compiler_opt.corpus.extract import extract_database
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.llvm.toolchain import find_toolchain

# The projects of each target and build. None is one that results are measured on. kenlm is
# mostly instantiated templates, which are weak, so only a shared link keeps its code.
PROJECTS = {
    "x86-lean": "cmark-gfm libuv quickjs-libs leveldb zxing",
    "x86-thin": "upb re2",
    "x86-plain": "c-ares tree-sitter jsonnet re2 opencc leveldb",
    "x86-shared": "kenlm sentencepiece",
    "aarch64-lean": "tree-sitter c-ares chipmunk re2 cryptominisat",
    "aarch64-plain": "crfsuite libsodium abseil zxing",
    "thumb-lean": "cmark-gfm lzma-sdk wasm3 boringssl-tls jsonnet",
    "thumb-plain": "upb libastro cryptominisat leveldb",
    "riscv-lean": "boringssl-asn1 crfsuite abseil sentencepiece",
    "riscv-plain": "libuv boringssl-tls opencc",
    "riscv32-lean": "hoedown",
    "riscv32-plain": "lzma-sdk",
}
LEAN_PROJECTS = {
    "x86-lean": "cmark-gfm libuv quickjs-libs c-ares libsodium wasm3 leveldb zxing re2",
    "aarch64-lean": "tree-sitter c-ares chipmunk libastro upb quickjs-libs re2 cryptominisat "
    "opencc zxing",
    "thumb-lean": "cmark-gfm lzma-sdk wasm3 libastro upb chipmunk boringssl-tls jsonnet leveldb",
    "riscv-lean": "boringssl-asn1 crfsuite libsodium tree-sitter libuv abseil sentencepiece "
    "jsonnet",
    "riscv32-lean": "hoedown lzma-sdk",
}

# A corpus takes sources until its objects hold this much code, but none that takes it past the
# second figure. That keeps a link with LTO to a few seconds.
_BYTES, _LEAN_BYTES = (38_000, 62_000), (120_000, 170_000)


@dataclasses.dataclass(frozen=True)
class _Part:
    """One corpus. It takes sources from `start` on, which is a share of the project's list."""

    name: str
    recipe: samples.Recipe
    target: Target
    build: Build
    start: float
    enough_bytes: int
    most_bytes: int


def build(bench: Workbench, lean: bool = False) -> Path:
    """Returns the --data_path, and makes those of its corpora that are not there yet."""
    folder = bench.root / ("pretraining-lean" if lean else "pretraining")
    parts = _parts(LEAN_PROJECTS, _LEAN_BYTES) if lean else _parts(PROJECTS, _BYTES)
    folder.mkdir(parents=True, exist_ok=True)
    if others := {path.name for path in folder.iterdir()} - {part.name for part in parts}:
        raise CompilerOptError(f"{folder / min(others)} is not in the pretraining set. Remove it.")
    missing = [part for part in parts if not (folder / part.name).exists()]
    require_packages(name for part in missing for name in part.target.packages.split())
    databases = {part.recipe.name: bench.database(part.recipe.name) for part in missing}

    def make(part: _Part) -> None:
        staging = bench.root / "pretraining-unfinished" / part.name
        _extract(bench, part, databases[part.recipe.name], staging)
        (staging / "corpus").rename(folder / part.name)
        shutil.rmtree(staging)

    with ThreadPoolExecutor(bench.workers) as pool:
        list(pool.map(make, missing))
    return folder


def _parts(table: dict[str, str], sizes: tuple[int, int]) -> list[_Part]:
    recipes = samples.load_recipes()
    uses = [(project, way) for way, projects in table.items() for project in projects.split()]
    parts = []
    for project, way in uses:
        recipe, (machine, kind) = recipes[project], way.split("-")
        is_thumb_cxx = machine == "thumb" and recipe.language != "C"
        target = TARGETS["armv7" if is_thumb_cxx else machine]
        ways = [each for name, each in uses if name == project]
        start = ways.index(way) / len(ways)
        parts.append(_Part(f"{project}@{way}", recipe, target, BUILDS[kind], start, *sizes))
    return parts


def _extract(bench: Workbench, part: _Part, database: Path, staging: Path) -> None:
    """Writes `staging`/corpus. A source that does not compile for the target is passed over."""
    corpus, chosen = staging / "corpus", staging / "compile_commands.json"

    def capture(entries: Sequence[dict[str, object]]) -> Sequence[Module]:
        files.write_text(chosen, json.dumps(entries))
        extract_database(chosen, corpus, bench.toolchain, InlineExecutor())
        return load_corpora(corpus)[0].modules

    taken: list[dict[str, object]] = []
    symbols: list[Symbol] = []
    for entry in _entries(bench, part, database):
        try:
            added = capture([*taken, entry])[len(taken) :]
        except CorpusError:
            added = []
        if not added:
            print(f"{part.name}: {entry['file']} does not compile.", flush=True)
            continue
        more = [*symbols, *_symbols(bench, added[0], staging)]
        if _code_bytes(more) <= part.most_bytes:
            taken, symbols = [*taken, entry], more
        if _code_bytes(symbols) >= part.enough_bytes:
            break
    if not taken:
        raise CompilerOptError(f"No source suits {part.name}. Take it out of PROJECTS.")
    capture(taken)
    write_link(bench.toolchain, corpus, symbols, part.target, part.build)
    print(f"{part.name}: {len(taken)} modules, {_code_bytes(symbols):,} bytes.", flush=True)


def _entries(bench: Workbench, part: _Part, database: Path) -> list[dict[str, object]]:
    """Returns the project's compiles for this target and build, in the order to try them."""
    recipe, entries = part.recipe, json.loads(database.read_text())
    ours = f"{part.target.flags} {part.target.compile_flags} {part.build.compile_flags}".split()
    for entry in entries:
        by_language = recipe.c_flags if entry["file"].endswith(".c") else recipe.cxx_flags
        paths = ["-c", entry["file"], "-o", entry["output"]]
        entry["arguments"] = [bench.toolchain.clang, *ours, *recipe.flags, *by_language, *paths]
    first = int(part.start * len(entries))
    return entries[first:] + entries[:first]


def _symbols(bench: Workbench, module: Module, scratch: Path) -> list[Symbol]:
    run(scratch, bench.toolchain.clang, *module.arguments(), "-o", "module.o")
    return symbols_of(bench.toolchain, scratch / "module.o")


def _code_bytes(symbols: Iterable[Symbol]) -> int:
    """Counts an inline function once, as the link will."""
    return sum(symbol.size for symbol in set(symbols) if symbol.kind in "TtW")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--lean", action="store_true", help="Make the set of full LTO links.")
    parser.add_argument("--clang_path", default="clang-22")
    parser.add_argument("--num_workers", type=int, default=2)
    options = parser.parse_args()
    try:
        toolchain = find_toolchain(options.clang_path)
        bench = Workbench(options.work_dir.absolute(), toolchain, options.num_workers)
        print(build(bench, options.lean))
    except CompilerOptError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
