"""Works out what kind of build it was given, and which clang suits it."""

from __future__ import annotations

import collections
import itertools
import os
import shutil
from pathlib import Path

import webencodings

from compiler_opt.core.errors import ConfigError, CorpusError, ToolchainError
from compiler_opt.corpus import bitcode, words
from compiler_opt.corpus.capture import archive, database, objects, unpack
from compiler_opt.corpus.capture.build import Build, ObjectEntry, SourceEntry
from compiler_opt.corpus.description import DESCRIPTION
from compiler_opt.corpus.shell import COMPILER_NAME
from compiler_opt.llvm.toolchain import OLDEST_LLVM, Toolchain, find_toolchain, installed_toolchains

INPUT_TYPES = ("json", "params", "directory", "bazel_aquery")

_OBJECTS_TO_SAMPLE = 20


def read_build(
    path: Path, input_type: str | None = None, base: Path | None = None, local_thinlto: bool = False
) -> Build:
    """Reads the build at `path`. `base` is the folder that its objects' paths start from."""
    if not os.path.exists(path):
        raise CorpusError(
            f"{path} does not exist. CMake writes a {database.DATABASE} under "
            "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON; other builds can be wrapped: "
            "extract_corpus --output_dir DIR -- make"
        )
    base = base and base.resolve()
    if path.is_dir():
        return _read_folder(path.resolve(), input_type, base, local_thinlto)
    if input_type == "directory" or local_thinlto:
        raise ConfigError(
            f"{path} is not a folder, which --input_type=directory and --thinlto_build=local "
            "need. Pass the build's folder."
        )
    start = words.read_bytes(path, span=(0, 256))
    if archive.is_archive(path) or unpack.is_object(start) or path.suffix in (".o", ".bc"):
        folder = Path(os.path.abspath(path)).parent
        return Build.of(objects.read_modules(path, base or folder), folder)
    looks_like_json = webencodings.decode(start, "utf-8")[0].lstrip().startswith(("[", "{"))
    if input_type == "params" or not (input_type or looks_like_json or path.suffix == ".json"):
        return objects.read_parameters(path, base)
    document = words.read_json(path)
    if input_type == "bazel_aquery" or (isinstance(document, dict) and "actions" in document):
        return objects.read_aquery(path, document, base or Path.cwd())
    return database.read_entries(path, document)


def _read_folder(
    folder: Path, input_type: str | None, base: Path | None, local_thinlto: bool
) -> Build:
    if local_thinlto:
        return objects.read_lld_thinlto(folder)
    if input_type not in (None, "directory") and not (folder / database.DATABASE).exists():
        raise ConfigError(f"{folder} is a folder, but --input_type is {input_type}. Leave it out.")
    if input_type != "directory":
        for path in (folder / database.DATABASE, folder / "build" / database.DATABASE):
            if path.exists():
                return database.read_database(path)
    if (folder / DESCRIPTION).exists():
        raise CorpusError(f"{folder} is a corpus already. Pass it to training as --data_path.")
    if input_type is None and objects.has_lld_thinlto(folder):
        return objects.read_lld_thinlto(folder)
    return objects.read_folder(folder, base or folder)


def choose_toolchain(build: Build, clang_path: str | None = None) -> Toolchain:
    """Returns `clang_path`, else the build's own clang if it is usable, else the newest."""
    if clang_path:
        return find_toolchain(clang_path)
    entries = build.entries.values()
    compilers = collections.Counter(
        entry.directory / entry.compiler if os.sep in entry.compiler else entry.compiler
        for entry in entries
        if isinstance(entry, SourceEntry)
    )
    for compiler, _ in compilers.most_common():
        if toolchain := _as_clang(str(compiler)):
            return toolchain
    built = (entry for entry in entries if isinstance(entry, ObjectEntry))
    major = max(map(_producer_major, itertools.islice(built, _OBJECTS_TO_SAMPLE)), default=0)
    if major >= OLDEST_LLVM:
        for toolchain in installed_toolchains():
            if toolchain.major == major:
                return toolchain
    return find_toolchain()


def _as_clang(compiler: str) -> Toolchain | None:
    """Returns the plain `clang` behind a name such as clang++-22, or cc where that is a link."""
    located = shutil.which(compiler)
    if located is None:
        return None
    real = Path(located).resolve()
    for path in (Path(located), real):
        name = COMPILER_NAME.fullmatch(path.name)
        # A link to a launcher, such as ccache, does not have the rest of LLVM beside it.
        if name and name["driver"].startswith("clang") and "cache" not in real.name:
            plain = path.name[name.start("driver") :].replace("++", "")
            try:
                return find_toolchain(str(path.with_name(plain)))
            except ToolchainError:
                continue
    return None


def _producer_major(entry: ObjectEntry) -> int:
    try:
        return bitcode.producer_major(entry.read()) or 0
    except CorpusError:
        return 0
