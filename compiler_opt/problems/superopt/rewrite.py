"""Searches for a job's rewrite, measures it against the original, and writes both up."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.core import files
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt import registers
from compiler_opt.problems.superopt.cost import Cost
from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.job import Job
from compiler_opt.problems.superopt.lowering import lower
from compiler_opt.problems.superopt.program import Program, format_body
from compiler_opt.problems.superopt.search import Search, SearchConfig, SearchResult
from compiler_opt.problems.superopt.source import AssemblyError, Function, Source
from compiler_opt.problems.superopt.target import TRIPLE

_FORMAT, _VERSION = "compiler-opt superoptimizer results", 1


@dataclasses.dataclass(frozen=True)
class MeasuredCode:
    """The function as it stands in one file. Its frame and its `ret` count."""

    file_text: str
    verdict: Literal["proved", "tested"]
    listing: list[str]
    instructions: int
    bytes: int
    latency: int
    cost: int

    @property
    def rank(self) -> tuple[int, int, int]:
        return self.cost, self.latency + self.instructions, self.bytes

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in dataclasses.asdict(self).items() if k != "file_text"}


@dataclasses.dataclass(frozen=True)
class Rewrite:
    """`after` is `before` if nothing better was found. `unproved` is cheaper, but only tested."""

    job: Job
    cost: Cost
    before: MeasuredCode
    after: MeasuredCode
    unproved: MeasuredCode | None
    search: SearchResult

    def save(self, folder: Path) -> None:
        target, search = self.job.target, self.search
        files.write_text(folder / "rewrite.s", self.after.file_text)
        results = {
            "function": self.job.function.name,
            "verdict": self.after.verdict,
            "improved": self.after is not self.before,
            "cpu": self.job.cpu,
            "cost_expression": self.cost.text,
            "def_in": registers.format_set(target.def_in),
            "live_out": registers.format_set(target.live_out),
            "before": self.before.to_json(),
            "after": self.after.to_json(),
            "unproved": self.unproved and self.unproved.to_json(),
            "proposals": search.proposals,
            "counterexamples": search.counterexamples,
            "seconds": round(search.seconds, 2),
            "stopped_by": search.stopped_by,
            "rewrite_sha256": hashlib.sha256((folder / "rewrite.s").read_bytes()).hexdigest(),
        }
        files.write_json(folder / "results.json", _FORMAT, _VERSION, results)

    def summary(self) -> str:
        columns = [list(_column("Before", self.before)), list(_column("After", self.after))]
        if self.unproved:
            columns.append(list(_column("Tested, not proved", self.unproved)))
        widths = [max(map(len, column)) + 4 for column in columns]
        height = max(map(len, columns))
        padded = [[*c[:-5], *[""] * (height - len(c)), *c[-5:]] for c in columns]
        rows = ["".join(map(str.ljust, row, widths)).rstrip() for row in zip(*padded, strict=True)]
        if self.after is self.before:
            closing = "No better rewrite was proved, so rewrite.s has the original code."
        elif self.after.verdict == "proved":
            closing = "Verdict: proved. z3 showed that the rewrite equals the original."
        else:
            closing = "Verdict: tested. The rewrite passed every test case, but is not proved."
        if self.unproved:
            closing += "\nz3 gave up on the third column. --accept_tested would use it."
        return "\n".join([*rows, "", closing])


def _column(title: str, version: MeasuredCode) -> Iterator[str]:
    yield title
    yield from (line if line.endswith(":") else f"  {line}" for line in version.listing)
    yield ""
    for name in ("instructions", "bytes", "latency", "cost"):
        yield f"{name:<13}{getattr(version, name)}"


def superoptimize(
    toolchain: Toolchain, job: Job, cost: Cost, config: SearchConfig, accept_tested: bool = False
) -> Rewrite:
    search = Search(toolchain, job.target, cost, config)
    measurer = _Measurer(toolchain, job, search.engine)
    before = measurer.measure(job.function, "proved")
    result = search.run()
    proved = measurer.spliced(result.proved.program, "proved")
    after = proved if proved.rank < before.rank else before
    tested = measurer.spliced(result.tested.program, "tested") if result.tested else None
    if tested and tested.cost >= after.cost:
        tested = None
    if tested and accept_tested:
        after, tested = tested, None
    return Rewrite(job, cost, before, after, tested, result)


@dataclasses.dataclass(frozen=True)
class _Measurer:
    toolchain: Toolchain
    job: Job
    engine: Engine

    def spliced(self, program: Program, verdict: Literal["proved", "tested"]) -> MeasuredCode:
        """Puts `program` in the file, and measures what is read back from there."""
        function = self.job.function
        text = "\n".join(function.source.lines)
        prefixes = (f".Lrewrite{n}_" for n in itertools.count())
        prefix = next(prefix for prefix in prefixes if prefix not in text)
        red_zone, unwind = self.job.uses_red_zone, function.has_unwind_table
        lines = format_body(program, prefix, red_zone=red_zone, unwind=unwind)
        if not function.name and not any("ret" in s.text for s in function.instructions):
            lines[-1:] = [] if len(lines) > 1 else ["\tnop"]
        source = Source(function.replaced_by(lines), "rewrite.s")
        return self.measure(source.function(function.name), verdict)

    def measure(self, function: Function, verdict: Literal["proved", "tested"]) -> MeasuredCode:
        program = lower(function, {"BMI"} & self.job.target.features).program
        count = len(function.instructions)
        # What lowering drops, such as `ret` and moves of %rsp, takes a cycle each.
        kept = [i for i in program if i.line and i.form.operation != "Nop"]
        latency = int(self.engine.inspect(kept)[:, 1].sum()) + count - len(kept)
        size = self._assembled_bytes(function)
        terms = dict(self.engine.score(program).terms)
        terms["measured"] += count - terms["size"]
        cost = self.engine.cost_of(terms | {"size": count, "latency": latency, "binsize": size})
        text = "\n".join(function.source.lines)
        return MeasuredCode(text, verdict, function.listing(), count, size, latency, cost)

    def _assembled_bytes(self, function: Function) -> int:
        with tempfile.TemporaryDirectory() as scratch:
            files.write_text(Path(scratch, "body.s"), "\n".join([*function.listing(), ""]))
            command = [self.toolchain.clang, TRIPLE, "-c", "body.s", "-o", "-"]
            result = process.run(command, cwd=Path(scratch), check=False)
        if result.status:
            raise AssemblyError(
                f"{function.source.name} does not assemble. Correct it.\n{result.stderr}"
            )
        return ElfFile(result.stdout).code_size()
