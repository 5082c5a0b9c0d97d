"""Lists a finished build's objects, from a folder, a linker's parameters or Bazel's aquery."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import words
from compiler_opt.corpus.capture import archive, command, unpack
from compiler_opt.corpus.capture.build import Build, Entry, ObjectEntry, Skipped, SourceEntry
from compiler_opt.corpus.description import DESCRIPTION, WORK_FOLDER

OBJECT_SUFFIXES = (".o", ".obj", ".lo", ".bc", ".a", ".lib", ".rlib")
_IMPORTED = ".3.import.bc"
_INDEX = ".thinlto.bc"
_LTO_STAGE = re.compile(r"\.(thinlto|index|\d\.[a-z]+)\.bc$")


def read_file(path: Path, directory: Path) -> Sequence[ObjectEntry | Skipped]:
    """Returns an object or a bitcode file as itself, and an archive as its members."""
    path = Path(os.path.abspath(path)) if ".." not in path.parts else path.resolve()
    try:
        if os.path.isfile(path) and archive.is_archive(path):
            return archive.members(path, directory)
    except CorpusError as error:
        return [Skipped(str(path), str(error))]
    return [ObjectEntry(str(path).removesuffix(".bc"), directory, path)]


def read_modules(path: Path, directory: Path) -> Iterator[ObjectEntry | Skipped]:
    """Also takes linked files apart. In a folder, they would repeat the objects beside them."""
    for item in read_file(path, directory):
        if isinstance(item, ObjectEntry):
            yield from unpack.linked_modules(item)
        else:
            yield item


def _walk(folder: Path, suffixes: tuple[str, ...], if_none: str = "") -> list[Path]:
    """Returns the files in a steady order, passing over corpora, such as the one being written."""
    found = []
    for parent, folders, names in os.walk(folder):
        if parent != str(folder) and (DESCRIPTION in names or WORK_FOLDER in folders):
            folders.clear()
        else:
            found += [Path(parent, name) for name in names if name.endswith(suffixes)]
    if if_none and not found:
        raise CorpusError(f"{folder} holds no {if_none}")
    return sorted(found)


def read_folder(folder: Path, directory: Path) -> Build:
    if_none = (
        "compile_commands.json, and no objects, archives or bitcode. Pass the build's folder, or "
        "wrap the build: extract_corpus --output_dir DIR -- make"
    )
    return Build.of(_without_copies(_walk(folder, OBJECT_SUFFIXES, if_none), directory), folder)


def _unless_copy(item: ObjectEntry | Skipped, taken: Container[object]) -> ObjectEntry | Skipped:
    """Leaves out an archive's member whose name, or whose name and size, is `taken`."""
    if isinstance(item, ObjectEntry) and item.span:
        name = os.path.basename(item.output)
        if name in taken or (name, item.span[1]) in taken:
            return Skipped(item.label, "It is a copy of an object that is taken.")
    return item


def _without_copies(paths: list[Path], directory: Path) -> Iterator[ObjectEntry | Skipped]:
    """A build's folder holds most modules twice: as an object or bitcode, and in an archive."""
    loose = {(path.name, os.path.getsize(path)) for path in paths if os.path.isfile(path)}
    crates = {path.with_name(f"lib{path.stem}.rlib") for path in paths if path.suffix == ".bc"}
    for path in paths:
        if _LTO_STAGE.search(path.name):
            yield Skipped(str(path), "It is a by-product of LTO.")
        elif path in crates:
            yield Skipped(str(path), "The crate's .bc file is taken instead.")
        else:
            yield from (_unless_copy(item, loose) for item in read_file(path, directory))


def read_bitcode_folder(folder: Path) -> Build:
    paths = _walk(folder, (".bc",), ".bc file. Check --input_dir.")
    return Build.of(_without_copies(paths, folder), folder)


def has_lld_thinlto(folder: Path) -> bool:
    return any(_index_of(path).exists() for path in _walk(folder, (_IMPORTED,)))


def _index_of(imported: Path) -> Path:
    return imported.with_name(imported.name.removesuffix(_IMPORTED) + _INDEX)


def read_lld_thinlto(folder: Path) -> Build:
    """Lists the modules that lld saved after importing and before optimising."""
    if_none = (
        f"*{_IMPORTED} file. Link with -Wl,--save-temps=import -Wl,--thinlto-emit-index-files, "
        "and pass the build's folder as --obj_base_dir."
    )
    entries = (
        ObjectEntry(str(path).removesuffix(_IMPORTED), folder, path, thinlto_index=_index_of(path))
        for path in _walk(folder, (_IMPORTED,), if_none)
    )
    return Build.of(entries, folder)


def linked_files(arguments: Iterable[str], directory: Path) -> Iterator[Path]:
    """Yields the objects and archives on a linker's command line."""
    remaining = iter(arguments)
    for word in remaining:
        if word in ("-o", "--output"):
            next(remaining, None)
        elif word.endswith(OBJECT_SUFFIXES) and not word.startswith("-") and "\0" not in word:
            yield directory / word


def read_parameters(path: Path, base: Path | None) -> Build:
    """Reads a linker's parameter file: one argument a line, or quoted as a response file."""
    lines = [line.strip() for line in words.read_text(path, words.MAX_COMMAND_BYTES).splitlines()]
    for directory in [base] if base else [Path.cwd(), path.absolute().parent]:
        arguments = []
        for line in lines:
            is_path = os.path.isfile(directory / line)
            arguments += [line] if is_path else words.split_response(line)
        try:
            linked = list(
                linked_files(words.expand_response_files(arguments, directory), directory)
            )
        except CorpusError as error:
            problem = str(error)
            continue
        if any(map(os.path.exists, linked)):
            entries = (entry for file in linked for entry in read_modules(file, directory))
            return Build.of(entries, directory)
        problem = (
            f"None of the objects that {path} names exists, such as {linked[0]}. Build them, and "
            "pass the folder that the linker runs in as --obj_base_dir."
            if linked
            else f"{path} is not a compilation database, an object, an archive or bitcode, and "
            "as a linker's parameter file it names no objects. Check --input."
        )
    raise CorpusError(problem)


def read_aquery(path: Path, document: Any, directory: Path) -> Build:
    """Takes the linked objects; those whose compile action is there too come from their source."""
    actions = document.get("actions") if isinstance(document, dict) else None
    found: list[command.Found] = []
    linked: dict[Path, None] = {}
    for number, action in enumerate(actions if isinstance(actions, list) else (), 1):
        try:
            kind = action.get("mnemonic") if isinstance(action, dict) else None
            if kind in ("CppCompile", "ObjcCompile"):
                found += command.read_command(_arguments(action), directory)
            elif kind == "CppLink":
                arguments = words.expand_response_files(_arguments(action), directory)
                linked |= dict.fromkeys(linked_files(arguments, directory))
        except CorpusError as error:
            found.append(Skipped(f"action {number}", str(error)))
    if not found and not linked:
        raise CorpusError(
            f"{path} has no CppLink or CppCompile action with inputs. Write it with "
            "`bazel aquery --output=jsonproto --include_param_files 'deps(TARGET)'`."
        )
    items: list[Entry | Skipped] = list(command.link_headers(found))
    compiled = {item.output for item in items if isinstance(item, SourceEntry)}
    compiled_names = {os.path.basename(output) for output in compiled}
    for file in linked:
        if os.path.normpath(file) not in compiled:
            items += [_unless_copy(item, compiled_names) for item in read_file(file, directory)]
    return Build.of(items, directory)


def _arguments(action: dict[str, Any]) -> list[str]:
    """Returns an action's command, with the parameter files that the query included."""
    try:
        included = {f"@{f['execPath']}": f["arguments"] for f in action.get("paramFiles", ())}
        arguments = [part for word in action["arguments"] for part in included.get(word, [word])]
        if all(isinstance(word, str) for word in arguments):
            return arguments
    except (KeyError, TypeError):
        pass
    raise CorpusError('It has no list of "arguments". Run the query with --include_commandline.')
