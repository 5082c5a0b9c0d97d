"""Builds a corpus with a link from each of the Debian source packages in debian_set.txt.

    python tools/benchmarks/debian_set.py WORK_DIR [PACKAGE ...]

They come out in WORK_DIR/debian, as PACKAGE@TARGET-BUILD, and one that is there is not made again.
No package's build system is run. Its sources are tried in a fixed order, with every folder of
headers on the path and stand-ins for those that configuring writes, and those that compile are
taken until there is enough. So the code is real, though the program may not be whole.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import logging
import re
import shutil
import sys
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from library_links import BUILDS, TARGETS, Symbol, symbols_of, write_link
from shipped_programs.commands import run
from shipped_programs.fetching import DebianSource, require_packages
from workbench import Workbench

from compiler_opt.core import files
from compiler_opt.core.errors import CompilerOptError, CorpusError
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.corpus.extract import extract_database
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.llvm.toolchain import find_toolchain

TABLE = Path(__file__).with_suffix(".txt")
_SUFFIXES = {"C": (".c",), "C++": (".cc", ".cpp", ".cxx"), "Rust": (".rs",)}
# Of bitcode before optimisation. Either gives some 50 kB of code.
_ENOUGH_BYTES = {"C": 400_000, "C++": 800_000, "Rust": 1}
_LEAST_BYTES = 60_000
_SOURCE_BYTES = range(4_000, 180_000)
_MAX_MODULES, _MAX_FAILURES, _MAX_HEADER_FOLDERS = 16, 12, 60
# Tests, and copies of other projects, which may be among those that results are measured on.
_NOT_ITS_OWN = re.compile(
    r"test|example|sample|demo|fuzz|bench|contrib|third|3rd|vendor|extern|deps|gnulib|compat|win32"
    r"|windows|debian|(^|/)(\.pc|gl|gnu|intl|docs?)/|zlib|flate|lua|tcl|lz4|lzma|zstd|brotli|bz2"
    r"|bzip|png|tommath|mbedtls|xxhash|yaml|tinyxml",
    re.IGNORECASE,
)
_HAVE = """
    STDIO_H STDLIB_H STRING_H STRINGS_H STDINT_H INTTYPES_H STDARG_H STDDEF_H STDBOOL_H LIMITS_H
    ERRNO_H CTYPE_H MATH_H TIME_H UNISTD_H FCNTL_H SIGNAL_H DIRENT_H TERMIOS_H LOCALE_H WCHAR_H
    NETDB_H POLL_H SYS_TYPES_H SYS_STAT_H SYS_TIME_H SYS_WAIT_H SYS_SOCKET_H SYS_SELECT_H
    SYS_IOCTL_H NETINET_IN_H ARPA_INET_H MEMCPY MEMMOVE MEMSET STRCHR STRDUP STRERROR STRCASECMP
    STRNCASECMP SNPRINTF VSNPRINTF VPRINTF GETTIMEOFDAY
"""
_STRINGS = "PACKAGE PACKAGE_NAME PACKAGE_VERSION PACKAGE_STRING VERSION LOCALEDIR"
_CONFIG = (
    "".join(f"#define HAVE_{name} 1\n" for name in _HAVE.split())
    + "".join(f'#define {name} "1"\n' for name in _STRINGS.split())
    + "#define STDC_HEADERS 1\n#include <stdbool.h>\n#include <stdint.h>\n"
)
_CONFIGURED = "configured"
_FLAGS = ("-w", "-D_GNU_SOURCE", "-DHAVE_CONFIG_H")
_LANGUAGE_FLAGS = {"C": ["-std=gnu11"], "C++": ["-std=gnu++14"], "Rust": ["-x", "ir"]}


@dataclasses.dataclass(frozen=True)
class Package:
    """A line of the table. Its sources are taken from `folder`."""

    name: str
    version: str
    language: str
    target: str
    build: str
    folder: str = "."

    @property
    def corpus_name(self) -> str:
        return f"{self.name}@{self.target}-{self.build}"


def packages() -> list[Package]:
    rows = (line.partition("#")[0].split() for line in TABLE.read_text().splitlines())
    return [Package(*row) for row in rows if row]


def build(bench: Workbench, wanted: Sequence[Package]) -> list[Path]:
    """Returns their corpora. A package that fails does not cost the others theirs."""
    folder, sources = bench.root / "debian", bench.root / "debian-sources"
    missing = [each for each in wanted if not (folder / each.corpus_name).exists()]
    require_packages(name for each in missing for name in TARGETS[each.target].packages.split())
    folder.mkdir(parents=True, exist_ok=True)
    sources.mkdir(exist_ok=True)

    def make(package: Package) -> str:
        staging = bench.root / "debian-unfinished" / package.corpus_name
        try:
            _extract(
                bench, package, DebianSource(package.name, package.version).fetch(sources), staging
            )
            (staging / "corpus").rename(folder / package.corpus_name)
        except CompilerOptError as error:
            print(f"error: {package.name}: {error}", file=sys.stderr)
            return package.name
        shutil.rmtree(staging)
        return ""

    # The first fetches Debian's list of sources, for all.
    failed = list(map(make, missing[:1]))
    with ThreadPoolExecutor(bench.workers) as pool:
        failed += pool.map(make, missing[1:])
    if any(failed):
        raise CompilerOptError(
            f"There is no corpus of {', '.join(filter(None, failed))}; see above."
        )
    return [folder / each.corpus_name for each in wanted]


def _own_files(tree: Path, folder: str, suffixes: Sequence[str]) -> list[Path]:
    found = (
        path.relative_to(tree) for path in sorted((tree / folder).rglob("*")) if path.is_file()
    )
    return [
        path for path in found if path.suffix in suffixes and not _NOT_ITS_OWN.search(str(path))
    ]


def _sources(package: Package, tree: Path) -> list[Path]:
    """The largest folder comes first, and in it, the files in no alphabetical order."""
    found = _own_files(tree, package.folder, _SUFFIXES[package.language])
    sizes = {path: (tree / path).stat().st_size for path in found}
    found = [path for path in found if sizes[path] in _SOURCE_BYTES]
    weights = {path.parent: 0 for path in found}
    for path in found:
        weights[path.parent] += sizes[path]
    return sorted(found, key=lambda path: (-weights[path.parent], zlib.crc32(bytes(path))))


def _header_flags(package: Package, tree: Path, staging: Path) -> list[str]:
    """They come after the system's, which a package's own stand-ins would otherwise hide."""
    headers = _own_files(tree, ".", (".h", ".hh", ".hpp"))
    folders = {parent for path in headers for parent in path.parents}
    nearest = sorted(
        folders, key=lambda each: (not each.is_relative_to(package.folder), len(each.parts), each)
    )
    return [f"-idirafter{each}" for each in (staging / _CONFIGURED, *nearest[:_MAX_HEADER_FOLDERS])]


def _crate_bitcode(package: Package, tree: Path, staging: Path) -> Path:
    """Only what is not generic comes out of a library."""
    edition = re.search(r'^edition = "(\d+)"', (tree / "Cargo.toml").read_text(), re.MULTILINE)
    staging.mkdir(parents=True, exist_ok=True)
    run(
        tree,
        *("rustc", "src/lib.rs", "--crate-type=rlib", "--crate-name=library", "--cap-lints=allow"),
        *(f"--edition={edition[1] if edition else 2015}", '--cfg=feature="std"', "-Cpanic=abort"),
        *('--cfg=feature="alloc"', "-Copt-level=z", "-Ccodegen-units=1", "-Cno-prepopulate-passes"),
        *("--emit=llvm-bc", "-o", staging / "library.bc"),
    )
    return staging / "library.bc"


def _extract(bench: Workbench, package: Package, tree: Path, staging: Path) -> None:
    """Writes `staging`/corpus. It passes over a source that defines what another has."""
    target, way, corpus = TARGETS[package.target], BUILDS[package.build], staging / "corpus"
    flags = [*f"{target.flags} {target.compile_flags} {way.compile_flags}".split(), *_FLAGS]
    flags += [*_LANGUAGE_FLAGS[package.language], *_header_flags(package, tree, staging)]
    is_rust = package.language == "Rust"
    sources = [_crate_bitcode(package, tree, staging)] if is_rust else _sources(package, tree)

    def capture(chosen: Sequence[Path]) -> list[Path]:
        entries = [
            {
                "directory": str(tree),
                "file": str(source),
                "arguments": [bench.toolchain.clang, *flags, "-c", str(source), "-o", f"{n}.o"],
            }
            for n, source in enumerate(chosen)
        ]
        files.write_text(staging / "compile_commands.json", json.dumps(entries))
        database = staging / "compile_commands.json"
        try:
            skipped = extract_database(database, corpus, bench.toolchain, InlineExecutor()).skipped
        except CorpusError as error:
            complaint, modules = str(error), ()
        else:
            complaint, modules = str(skipped), load_corpora(corpus)[0].modules
        # A header that is missing is mostly one that configuring would have written.
        missing = re.search(r"'(\w[\w/-]*\.h)\\?' file not found", complaint)
        if missing and not (header := staging / _CONFIGURED / missing[1]).exists():
            files.write_text(header, _CONFIG)
            return capture(chosen)
        return [module.bitcode for module in modules]

    taken: list[Path] = []
    symbols: list[Symbol] = []
    total = failures = 0
    for source in sources:
        added = capture([*taken, source])[len(taken) :]
        new = symbols_of(bench.toolchain, added[0]) if added else []
        has_code = any(symbol.kind == "T" for symbol in new)
        if has_code and _definitions(new).isdisjoint(_definitions(symbols)):
            taken.append(source)
            symbols += new
            total += added[0].stat().st_size
        else:
            failures += 1
        is_enough = total >= _ENOUGH_BYTES[package.language] or len(taken) == _MAX_MODULES
        if is_enough or failures == _MAX_FAILURES:
            break
    if total < _LEAST_BYTES:
        raise CompilerOptError(f"Too little of it compiles. Take it out of {TABLE.name}.")
    capture(taken)
    write_link(bench.toolchain, corpus, symbols, target, way)
    print(f"{package.corpus_name}: {len(taken)} modules, {total:,} bytes of bitcode.", flush=True)


def _definitions(symbols: Sequence[Symbol]) -> set[str]:
    return {symbol.name for symbol in symbols if symbol.kind in "TDBR"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("names", nargs="*", help="Default: all.")
    parser.add_argument("--clang_path", default="clang-22")
    parser.add_argument("--num_workers", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.names).difference(each.name for each in packages()):
        parser.error(f"{TABLE.name} has no package {min(unknown)}.")
    logging.disable(logging.WARNING)
    try:
        toolchain = find_toolchain(options.clang_path)
        bench = Workbench(options.work_dir.absolute(), toolchain, options.num_workers)
        build(bench, [each for each in packages() if each.name in (options.names or [each.name])])
    except CompilerOptError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
