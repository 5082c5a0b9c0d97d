"""Generates small random C programs with csmith, and runs them. Each prints a checksum."""

from __future__ import annotations

import dataclasses
import itertools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.core.errors import ProcessError
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

_SMALL = ("--max-funcs", "6", "--max-block-depth", "3", "--max-array-dim", "2")
_SMALL += ("--max-expr-complexity", "6", "--no-packed-struct")
# Smaller programs do next to nothing, and larger ones are slow to compile.
_SOURCE_BYTES = range(6_000, 50_000)
# A program that ends at all takes milliseconds, and about one in ten never does.
_SECONDS_TO_END, _SECONDS_TO_HANG = 0.5, 20.0


@dataclasses.dataclass(frozen=True)
class CsmithProgram:
    """`source` compiles with `flags`, and prints `expected` when it is built at -O0."""

    seed: int
    source: Path
    flags: tuple[str, ...]
    expected: str


def terminating_programs(
    toolchain: Toolchain, folder: Path, first_seed: int = 1
) -> Iterator[CsmithProgram]:
    """Yields programs without end, each in a folder of its own that the caller may write to."""
    csmith = shutil.which("csmith")
    headers = (
        sorted(Path(csmith).resolve().parents[1].glob("include/csmith*/csmith.h")) if csmith else []
    )
    if not csmith or not headers:
        raise SystemExit("csmith is not installed. On Debian: apt-get install csmith libcsmith-dev")
    flags = ("-w", f"-I{headers[0].parent}")
    for seed in itertools.count(first_seed):
        source = folder.absolute() / str(seed) / "program.c"
        source.parent.mkdir(parents=True, exist_ok=True)
        process.run([csmith, "--seed", str(seed), *_SMALL, "-o", source], cwd=source.parent)
        if source.stat().st_size in _SOURCE_BYTES:
            binary = source.with_name("reference")
            expected = output_of(toolchain, ["-O0", *flags, source], binary, _SECONDS_TO_END)
            if expected.startswith("checksum"):
                yield CsmithProgram(seed, source, flags, expected)


def output_of(
    toolchain: Toolchain,
    arguments: Sequence[str | Path],
    binary: Path,
    seconds: float = _SECONDS_TO_HANG,
) -> str:
    """Builds `binary` from clang's `arguments`. Returns what it prints, or how it failed to run.

    A failure to build raises ProcessError.
    """
    process.run([toolchain.clang, *arguments, "-o", binary])
    try:
        return process.run([binary], limits=process.Limits(seconds=seconds)).text
    except ProcessError as error:
        return str(error).partition("\n")[0]
