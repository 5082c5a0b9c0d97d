"""Splits an assembly file into statements, finds a function in it, and replaces its body."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler_opt.core.errors import CompilerOptError, did_you_mean
from compiler_opt.corpus import words

_SYMBOL = r'(?:[\w.$@]+|"[^"]*")'
_LABEL = re.compile(rf"\s*({_SYMBOL})\s*:")
_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(rf"({_STRING})|/\*.*?\*/|(?:#|//)[^\n]*", re.DOTALL)
_STATEMENT = re.compile(rf"(?:{_STRING}|[^;])+")
_LOCAL = re.compile(r"\.L|\d")
_ASSIGNMENT = re.compile(rf"{_SYMBOL}\s*=")
_LEAVES_FUNCTION = re.compile(r"\.(size|cfi_endproc|section|pushsection|data|bss|text)\b")
# What may stand among instructions without adding code or changing its meaning.
_HARMLESS = re.compile(
    r"\.(cfi_\w+|loc|file|p2align|balign|align|prefalign|type|globl|global|hidden|weak|local)\b"
)
_SECTION = re.compile(r'\.(?:(?:push)?section "?([^\s,"]+)|(text|data|bss|previous|popsection)\b)')
# These list the NOPs at functions' entries, which tracers overwrite at run time.
PATCH_TABLES = ("__patchable_function_entries", "__mcount_loc")
_NOP = re.compile(r"nop[wl]?\b|xchgw? %ax, ?%ax$", re.IGNORECASE)
# These describe the old instructions, and go with them.
_STALE = re.compile(r"\.(cfi_(?!startproc|endproc|personality|lsda|sections)|(p2|b|)align)")


class AssemblyError(CompilerOptError):
    """The input is not a function that the superoptimizer can take."""


@dataclasses.dataclass(frozen=True)
class Statement:
    """A label, with its colon; a directive; or an instruction. Lines count from 1.

    `in_patch_table` also holds for the directives that enter and leave such a section.
    """

    line: int
    text: str
    section: str = ".text"
    in_patch_table: bool = False

    @property
    def label(self) -> str | None:
        return self.text[:-1] if self.text.endswith(":") else None

    @property
    def is_instruction(self) -> bool:
        return not (self.label or self.text.startswith(".") or _ASSIGNMENT.match(self.text))


def read_text(path: Path) -> str:
    text = words.read_text(path)
    if "\0" in text:
        raise AssemblyError(f"{path} is not text. Pass AT&T assembly (.s) or C (.c).")
    return re.sub(r"\r\n?", "\n", text)


class Source:
    """An assembly file.

    Messages call it `name`. If it was compiled, `place_of` gives an instruction's place in the
    source, from its number among the file's instructions.
    """

    def __init__(
        self, text: str, name: str, place_of: Callable[[int], str | None] | None = None
    ) -> None:
        self.name = name
        self._place_of = place_of
        self.lines = text.split("\n")
        self.code_lines = _COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text).split("\n")
        self.statements: list[Statement] = []
        # The current section and the previous one, for each `.pushsection` that is open.
        self._sections = [(".text", ".text")]
        for number, line in enumerate(self.code_lines, 1):
            for piece in _STATEMENT.findall(line):
                while label := _LABEL.match(piece):
                    self._add(number, f"{label[1]}:")
                    piece = piece[label.end() :]
                if piece.strip():
                    self._add(number, " ".join(piece.split()))

    def _add(self, line: int, text: str) -> None:
        sections = self._sections
        before, previous = sections[-1]
        if text.startswith(".popsection"):
            del sections[max(len(sections) - 1, 1) :]
        elif not text.endswith(":") and (match := _SECTION.match(text)):
            entered = match[1] or (previous if match[2] == "previous" else f".{match[2]}")
            sections[len(sections) - (not text.startswith(".push")) :] = [(entered, before)]
        section = sections[-1][0]
        in_patch_table = before in PATCH_TABLES or section in PATCH_TABLES
        self.statements.append(Statement(line, text, section, in_patch_table))

    def error(self, line: int, message: str) -> AssemblyError:
        earlier = sum(s.is_instruction for s in self.statements if s.line < line)
        place = (self._place_of and self._place_of(earlier)) or f"{self.name}:{line}"
        quoted = " ".join(self.code_lines[line - 1].split())
        return AssemblyError(f"{place}: {message}\n    {quoted}")

    def names(self) -> list[str]:
        return list(self._functions)

    def function(self, name: str | None = None) -> Function:
        """Returns the function called `name`, or else the only one."""
        for statement in self.statements:
            if statement.text.startswith(".intel_syntax"):
                raise self.error(
                    statement.line, "This is Intel syntax. Compile without -masm=intel, for AT&T."
                )
        found = self._functions
        if not found:
            raise AssemblyError(f"{self.name} has no functions. Pass code that defines one.")
        if name is None and len(found) > 1:
            raise AssemblyError(
                f"{self.name} has several functions: {', '.join(found)}. Pick one with --function."
            )
        if name is not None and name not in found:
            raise AssemblyError(
                f"{self.name} has no function {name!r}.{did_you_mean(name, found)} "
                f"It has: {', '.join(found)}. In C, static and inline functions may be left out."
            )
        function = found[name] if name is not None else next(iter(found.values()))
        for index, statement in enumerate(function.body):
            if statement.in_patch_table and index < len(function.entry_padding):
                continue
            if not (statement.label or statement.is_instruction or _HARMLESS.match(statement.text)):
                raise self.error(
                    statement.line,
                    "This directive is not supported inside a function. Write plain instructions.",
                )
        return function

    def _entry_labels(self) -> set[str]:
        """Returns the labels that may start a function, as opposed to a block within one."""
        declared, jumped_to = set(), set()
        for statement in self.statements:
            if match := re.match(rf"\.(?:globl|global|type|weak) ({_SYMBOL})", statement.text):
                declared.add(match[1])
            elif statement.is_instruction and statement.text[0] in "jJ":
                jumped_to.add(statement.text.split()[-1])
        labels = [s.label for s in self.statements if s.label and not _LOCAL.match(s.label)]
        return {*labels[:1], *(n for n in labels if n in declared or n not in jumped_to)}

    @functools.cached_property
    def _functions(self) -> dict[str, Function]:
        entries = self._entry_labels()
        spans: dict[str, list[int]] = {}
        # Labels with no instruction between them name one function.
        names: list[str] = []
        for index, statement in enumerate(self.statements):
            if statement.label in entries:
                names = [*(name for name in names if name not in spans), statement.text[:-1]]
            elif statement.is_instruction:
                # A bare list of instructions is a function with no name.
                names = names or ([] if spans else [""])
                for name in names:
                    spans.setdefault(name, [index, index])[1] = index
            elif _LEAVES_FUNCTION.match(statement.text) and not statement.in_patch_table:
                names = []
        if len(spans) > 1 and "" in spans:
            # NOPs for patching may also lie before a function's label.
            unnamed = self.statements[spans[""][0] : spans[""][1] + 1]
            if all(_NOP.match(s.text) for s in unnamed if s.is_instruction):
                del spans[""]
        functions = {}
        for name, (first, last) in spans.items():
            while first and self._leads_into_body(self.statements[first - 1], entries):
                first -= 1
            functions[name] = Function(self, name, first, last + 1)
        return functions

    @staticmethod
    def _leads_into_body(statement: Statement, entries: set[str]) -> bool:
        if statement.label:
            return statement.label not in entries
        return bool(re.match(r"\.(byte|short|word|long|quad|rept|macro|if)", statement.text))


@dataclasses.dataclass(frozen=True)
class Function:
    """The statements of `source` from `start` up to `end`, which follows its last instruction."""

    source: Source
    name: str
    start: int
    end: int

    @property
    def body(self) -> list[Statement]:
        return self.source.statements[self.start : self.end]

    @property
    def instructions(self) -> list[Statement]:
        return [statement for statement in self.body if statement.is_instruction]

    @property
    def entry_padding(self) -> list[Statement]:
        """The body up to the last of its opening `endbr64` and NOPs, which a rewrite keeps."""
        count = 0
        for index, statement in enumerate(self.body, 1):
            if statement.text == "endbr64" or (self.name and _NOP.match(statement.text)):
                count = index
            elif statement.is_instruction:
                break
        return self.body[:count]

    @property
    def has_unwind_table(self) -> bool:
        before = self.source.statements[: self.start]
        marks = [s.text for s in before if s.text.startswith((".cfi_startproc", ".cfi_endproc"))]
        return bool(marks) and marks[-1].startswith(".cfi_startproc")

    def is_called_in_file(self) -> bool:
        return any(
            statement.is_instruction and _mentions(statement.text, self.name)
            for statement in self.source.statements
        )

    def listing(self) -> list[str]:
        """Returns the instructions, and the labels that they jump to."""
        code = "\n".join(statement.text for statement in self.instructions)
        return [
            s.text
            for s in self.body
            if s.is_instruction or (s.label and (s.label.isdigit() or _mentions(code, s.label)))
        ]

    def replaced_by(self, lines: Sequence[str]) -> str:
        """Returns the whole file, with `lines` in place of what follows the entry's padding."""
        source, padding = self.source, len(self.entry_padding)
        first, last = self.body[0].line, self.body[-1].line
        earlier, later = source.statements[: self.start], source.statements[self.end :]
        directives = [s for s in self.body if not s.label and not s.is_instruction]
        elsewhere = "\n".join(s.text for s in [*earlier, *directives, *later])
        # Debug information refers to labels and `.loc` views among the old instructions.
        kept = [
            s.text if s.label else f"\t{s.text}"
            for index, s in enumerate(self.body)
            if index < padding
            or (
                not s.is_instruction
                and (_mentions(elsewhere, s.label) if s.label else not _STALE.match(s.text))
            )
        ]
        # The body's first and last lines may hold other statements, or half of a comment.
        edges = source.lines[first - 1] + source.lines[last - 1]
        outside = source.code_lines if "/*" in edges or "*/" in edges else source.lines
        return "\n".join(
            [
                *outside[: first - 1],
                *(s.text for s in earlier if s.line == first),
                *kept,
                *lines,
                *(s.text for s in later if s.line == last),
                *(outside[last:] or [""]),
            ]
        )


def _mentions(text: str, symbol: str) -> bool:
    return bool(symbol) and bool(re.search(rf"(?<![\w.%]){re.escape(symbol)}(?![\w.])", text))
