"""What a worker runs to build a program under a request: one compile, or one captured link."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.compiler import elf, server
from compiler_opt.compiler.captured_link import unpacked
from compiler_opt.compiler.request import Request
from compiler_opt.compiler.server import Report
from compiler_opt.corpus.corpus import Module
from compiler_opt.evaluation.compiler import Compiler


@dataclasses.dataclass(frozen=True, eq=False)
class CompileJob:
    compiler: Compiler
    module: Module
    request: Request


def run_compile(job: CompileJob) -> tuple[bytes, list[Report]]:
    command = server.compiler_command(job.compiler.toolchain, job.module.arguments())
    return server.run_once(command, job.request, job.compiler.limits)


@dataclasses.dataclass(frozen=True, eq=False)
class LinkJob:
    compiler: Compiler
    link: Path
    request: Request
    options: Sequence[str]


def run_link(job: LinkJob) -> tuple[bytes, list[Report], int, float]:
    """Returns the binary, its modules' reports, the size of LTO's objects, and the seconds."""
    began = time.monotonic()
    with unpacked(job.link) as folder:
        command = [*server.linker_command(job.compiler.toolchain), "--lto-obj-path=lto.native"]
        command += job.options
        binary, reports = server.run_once(command, job.request, job.compiler.limits, folder)
        objects = [path.read_bytes() for path in folder.glob("lto.native*")]
    object_bytes = sum(elf.ElfFile(each).text_size() for each in objects if each)
    return binary, reports, object_bytes, time.monotonic() - began
