"""What one compile server optimises: a translation unit, or a module inside a link."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from compiler_opt.compiler.captured_link import unpacked
from compiler_opt.compiler.request import ProgramFacts, Request
from compiler_opt.compiler.server import Server, linker_command, serving, serving_command
from compiler_opt.corpus.corpus import Module
from compiler_opt.evaluation.compiler import Compiler

# What LLVM calls the module into which full LTO merges the others.
MERGED = "ld-temp.o"


class Unit(Protocol):
    """It travels to workers, so it is small and picklable."""

    @property
    def label(self) -> str: ...

    @property
    def weight(self) -> int:
        """Goes with the time that a compile takes."""

    def serve(
        self, compiler: Compiler, first: Request
    ) -> contextlib.AbstractContextManager[Server]:
        """Starts a server, which follows the `first` request up to its fork."""


@dataclasses.dataclass(frozen=True)
class TranslationUnit:
    """`program` joins the first request."""

    module: Module
    program: ProgramFacts = dataclasses.field(default_factory=ProgramFacts)

    @property
    def label(self) -> str:
        return self.module.label

    @property
    def weight(self) -> int:
        return self.module.bitcode.stat().st_size

    def serve(
        self, compiler: Compiler, first: Request
    ) -> contextlib.AbstractContextManager[Server]:
        first = dataclasses.replace(first, program=self.program)
        return serving(compiler.toolchain, self.module.arguments(), compiler.limits, first)


@dataclasses.dataclass(frozen=True)
class LtoUnit:
    """The merged module of full LTO, or one ThinLTO back end, served by the real lld.

    Attributes:
      link: The link's inputs and options, as `lld --reproduce` writes them.
      label: What lld calls the module.
    """

    link: Path
    label: str
    weight: int
    program: ProgramFacts = dataclasses.field(default_factory=ProgramFacts)

    @contextlib.contextmanager
    def serve(self, compiler: Compiler, first: Request) -> Iterator[Server]:
        options = [f"--thinlto-single-module={self.label}"] * (self.label != MERGED)
        with unpacked(self.link) as folder:
            command = [*linker_command(compiler.toolchain), *options]
            first = dataclasses.replace(first, program=self.program, unit=self.label)
            with serving_command(command, first, compiler.limits, cwd=folder) as server:
                yield server


class Function(NamedTuple):
    """A function of the corpus, as the link left it.

    Attributes:
      size: Its bytes of code; 0 if the link dropped it.
      unit: The index of the first unit that defines it.
      is_folded: Whether it shares its code with another.
      is_exported: Whether other binaries can call it.
      chosen: What the network for functions chose for it, by kind of rule.
      is_kept_fast: Whether it is left alone for its speed, so that no option may change it.
    """

    size: int
    frame: int
    unit: int
    is_left_alone: bool
    is_folded: bool
    is_exported: bool
    chosen: Mapping[str, str] = {}
    is_kept_fast: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingUnit:
    """A unit to train on, with what a real link made of its functions.

    Attributes:
      bitcode_bytes: How large a module would take as long to compile.
    """

    project: str
    target: str
    unit: Unit
    functions: Mapping[str, Function]
    collects_garbage: bool
    bitcode_bytes: int

    def searchable(self) -> list[str]:
        """Returns the functions whose own code the link keeps."""
        return [name for name, each in self.functions.items() if each.size and not each.is_folded]

    @property
    def label(self) -> str:
        return f"{self.project}/{self.unit.label.removeprefix(f'{self.project}/')}"
