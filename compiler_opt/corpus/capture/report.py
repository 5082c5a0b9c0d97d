"""Says what an extraction captured, and why it left the rest out."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.core import files
from compiler_opt.corpus.capture.build import Skipped

REPORT = "extraction_report.json"

_REASONS_SHOWN = 20
_ENTRIES_SHOWN = 10


@dataclasses.dataclass(frozen=True)
class Report:
    """The outcome of an extraction.

    Attributes:
      modules: The names of the corpus's modules.
      notes: What the user should know, each with the number of modules that it is true of.
      reused: How many modules were still current from an earlier run.
    """

    root: Path
    compiler: str
    modules: tuple[str, ...]
    skipped: tuple[Skipped, ...]
    notes: Mapping[str, int]
    reused: int

    def write(self) -> None:
        skipped = [dataclasses.asdict(item) for item in self.skipped]
        content = {"captured": len(self.modules), "skipped": skipped, "notes": dict(self.notes)}
        files.write_json(self.root / REPORT, "extraction report", 1, content)

    def text(self) -> str:
        lines = [f"Note: {count(n, 'module')} {note}." for note, n in self.notes.items()]
        if self.skipped:
            lines += [f"Left out, as {self.root / REPORT} lists:", describe(self.skipped)]
        total = len(self.modules) + len(self.skipped)
        kept = f" ({self.reused} still current)" if self.reused else ""
        lines.append(
            f"Captured {count(len(self.modules), 'module')}{kept} of {total} in {self.root} "
            f"with {self.compiler}."
        )
        return printable("\n".join(lines))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Escapes the bytes of file names that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def describe(skipped: Sequence[Skipped]) -> str:
    """Lists the entries above their reasons, with the commonest reason first."""
    groups: dict[str, list[str]] = {}
    for item in skipped:
        groups.setdefault(item.reason, []).append(item.entry)
    lines = []
    for reason, entries in sorted(groups.items(), key=lambda g: -len(g[1]))[:_REASONS_SHOWN]:
        lines += [f"  {entry}" for entry in entries[:_ENTRIES_SHOWN]]
        if len(entries) > _ENTRIES_SHOWN:
            lines.append(f"  and {len(entries) - _ENTRIES_SHOWN} more")
        lines += [f"    {line}" for line in reason.splitlines()]
    if len(groups) > _REASONS_SHOWN:
        lines.append(f"  and others, for {len(groups) - _REASONS_SHOWN} more reasons")
    return printable("\n".join(lines))
