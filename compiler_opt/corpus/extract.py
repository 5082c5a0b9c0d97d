"""Turns a build into a corpus."""

from __future__ import annotations

import dataclasses
import json
import os
import shlex
from pathlib import Path

from compiler_opt.core import files
from compiler_opt.core.errors import CorpusError
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import DESCRIPTION
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain


@dataclasses.dataclass(frozen=True)
class Skipped:
    """An entry of the build that is not in the corpus."""

    entry: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Report:
    """The names of the corpus's modules, and what was left out."""

    modules: tuple[str, ...]
    skipped: tuple[Skipped, ...]


def _capture(job: tuple[Toolchain, dict, Path]) -> None:
    toolchain, entry, stem = job
    compiler, *rest = entry.get("arguments") or shlex.split(entry["command"])
    front, back = [], [f"--target={toolchain.target}"]
    words = iter(rest)
    for word in words:
        if word in ("-o", "-MF", "-MT"):
            next(words)
        elif word in ("-I", "-D", "-U", "-include", "-isystem", "-x"):
            front += [word, next(words)]
        elif word not in ("-c", "-MD", "-MMD") and not word.startswith("-g"):
            front.append(word)
            if word.startswith(("-O", "-f", "-m", "--target=")):
                back.append(word)
    mode = ["--driver-mode=g++"] if "++" in compiler else []
    emit = ["-w", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
    with files.replacing(Path(f"{stem}.bc")) as partial:
        command = [toolchain.clang, *mode, *front, *emit, "-o", str(partial)]
        process.run(command, cwd=Path(entry["directory"]))
    files.write_text(Path(f"{stem}.cmd"), "\0".join(back))


def extract_database(
    database: Path, output_dir: Path, toolchain: Toolchain, executor: Executor
) -> Report:
    """Captures each entry of a compile_commands.json."""
    entries = json.loads(database.read_bytes())
    names = [os.path.normpath(e.get("output") or e["file"] + ".o").lstrip("./") for e in entries]
    root = output_dir.absolute()
    jobs = [(toolchain, e, root / name) for e, name in zip(entries, names, strict=True)]
    outcomes = list(zip(names, executor.map(_capture, jobs), strict=True))
    modules = tuple(name for name, outcome in outcomes if outcome is None)
    skipped = tuple(Skipped(n, o.message) for n, o in outcomes if isinstance(o, Failure))
    if not modules:
        raise CorpusError("No entry compiled." + "".join(f"\n{s.reason}" for s in skipped[:1]))
    description = {
        "modules": modules,
        "has_thinlto": False,
        "clang": toolchain.clang,
        "clang_version": toolchain.version,
    }
    files.write_json(root / DESCRIPTION, "corpus", 1, description)
    return Report(modules, skipped)
