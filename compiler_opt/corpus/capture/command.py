"""Finds the compiles in the commands that a build runs."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import options, shell, words
from compiler_opt.corpus.capture.build import Skipped, SourceEntry
from compiler_opt.corpus.options import Role

_SUFFIXES = {
    "code": ".c .i .cc .cp .cpp .cxx .c++ .C .CC .CPP .CXX .ii .cppm .ccm .cxxm .m .mm .M .ll .bc",
    "assembly": ".s .S .sx .asm",
    "header": ".h .hh .hpp .hxx .h++ .H",
}
_KIND_BY_SUFFIX = {suffix: kind for kind, known in _SUFFIXES.items() for suffix in known.split()}
_REASONS = {
    "assembly": "It is assembly, which has no bitcode.",
    "other": "It is not C, C++ or Objective-C.",
    "header": "It precompiles a header, which has no code of its own.",
}


@dataclasses.dataclass(frozen=True)
class PrecompiledHeader:
    """A command that turns `header` into `output`; both are absolute."""

    output: str
    header: str


Found = SourceEntry | PrecompiledHeader | Skipped


def read_command(
    command: Sequence[str], directory: Path, file: str | None = None, output: str | None = None
) -> list[Found]:
    """Returns the compile of `file` that `command` makes; with no `file`, all that it makes."""
    _check_characters([*command, str(directory), file or "", output or ""])
    steps = list(shell.steps(command, directory))
    if not steps:
        raise CorpusError("Its command is empty. Correct the entry.")
    compiles = ((step, at) for step in steps if (at := _compiler_position(step.words)) is not None)
    (step, directory, _), position = next(compiles, (steps[0], steps[0].past_launchers()))
    # Given flags alone, distcc and its like run cc.
    implied = position == len(step) or step[position].startswith("-")
    compiler = "cc" if implied else step[position]
    if re.search(r"(^|[/\\])(clang-)?cl(\.exe)?$", compiler, re.I) or "--driver-mode=cl" in step:
        raise CorpusError("It uses MSVC's flags, which are not supported. Build with clang.")
    arguments = words.expand_response_files(step[position + (not implied) :], directory)
    _check_characters(arguments)
    environment = tuple(shell.assignments(step[:position]).items())
    wrapper = shell.wrapper(step[:position])
    template = SourceEntry("", directory, compiler, (), "", None, environment, wrapper=wrapper)
    return list(_compiles(template, options.parse(arguments), file, output))


def _check_characters(texts: Iterable[str]) -> None:
    try:
        valid = b"\0" not in os.fsencode("".join(texts))
    except UnicodeError:
        valid = False
    if not valid:
        raise CorpusError("It has a character that no command line can hold. Correct the entry.")


def _compiler_position(step: Sequence[str]) -> int | None:
    """Looks past any launcher and its flags, but not into the compiler's own arguments."""
    for position, word in enumerate(step):
        if word in ("-c", "-o", "-x", "-I"):
            break
        if not re.match(r"-|\w+=", word) and shell.COMPILER_NAME.fullmatch(os.path.basename(word)):
            return position
    return None


def _compiles(
    template: SourceEntry, parsed: list[options.Option], file: str | None, output: str | None
) -> Iterator[Found]:
    directory = template.directory
    present = {option.flag for option in parsed}
    flags = options.spell(
        o for o in parsed if o.role is not Role.INPUT and o.flag not in ("-o", "-x")
    )
    template = dataclasses.replace(template, flags=tuple(flags))
    sources = _sources(parsed, directory, "ir" if template.is_thinlto_back_end else None, file)
    named = options.last_value(parsed, "-o") or output
    is_object = len(sources) == 1 and present & {"-c", "-S"} and named not in ("-", os.devnull)
    for source, language in sources:
        entry = dataclasses.replace(template, source=source, language=language)
        kind = _kind(source, language)
        if present & {"-cc1", "-cc1as"}:
            yield Skipped(entry.label, "It is clang's call to itself, and not the build's.")
        elif present & {"-E", "-M", "-MM", "-fsyntax-only", "-###"} or source in ("-", os.devnull):
            if file is not None:
                yield Skipped(entry.label, "Its command does not compile it.")
        elif kind == "header":
            precompiled = os.path.normpath(directory / (named or f"{source}.gch"))
            yield PrecompiledHeader(precompiled, entry.label)
        elif kind != "code":
            yield Skipped(entry.label, _REASONS[kind])
        else:
            target = named if named and is_object else f"{Path(source).stem}.o"
            yield dataclasses.replace(entry, output=os.path.normpath(directory / target))


def _sources(
    parsed: list[options.Option], directory: Path, language: str | None, file: str | None
) -> list[tuple[str, str | None]]:
    """Returns the inputs to compile, each with the `-x` in force for it."""
    inputs = []
    for option in parsed:
        if option.flag == "-x":
            language = None if option.value == "none" else option.value
        elif option.role is Role.INPUT:
            inputs.append((option.value, language))
    sources = [pair for pair in inputs if _kind(*pair) != "other"]
    if file is None:
        return sources
    normalisers: list[Callable[[str], str]] = [os.path.normpath, os.path.realpath]
    for normalise in normalisers:
        wanted = normalise(str(directory / file))
        for pair in inputs:
            if normalise(str(directory / pair[0])) == wanted:
                return [pair]
    # Some tools give a header the command of a source that includes it.
    is_header = _kind(file, None) == "header"
    return sources if len(sources) == 1 and not is_header else [(file, language)]


def _kind(source: str, language: str | None) -> str:
    if language is None:
        return _KIND_BY_SUFFIX.get(os.path.splitext(source)[1], "other")
    if language.startswith("assembler"):
        return "assembly"
    if language.endswith("-header"):
        return "header"
    is_code = re.fullmatch(r"(objective-)?c(\+\+)?(-module)?|.*cpp-output|ir", language)
    return "code" if is_code else "other"


def link_headers(found: Sequence[Found]) -> Iterator[SourceEntry | Skipped]:
    """Tells each compile which headers stand behind the precompiled ones that it names."""
    # A command may name NAME.gch, or the NAME beside which gcc looks for that.
    made = {
        path: item.header
        for item in found
        if isinstance(item, PrecompiledHeader)
        for path in (item.output, os.path.splitext(item.output)[0])
    }
    for item in found:
        if isinstance(item, PrecompiledHeader):
            yield Skipped(item.header, _REASONS["header"])
        elif isinstance(item, SourceEntry) and made:
            yield dataclasses.replace(item, headers=tuple(_headers(item, made)))
        else:
            yield item


def _headers(entry: SourceEntry, made: dict[str, str]) -> Iterator[tuple[str, str]]:
    parsed = options.parse(entry.flags)
    folders = ["", *(o.value or o.flag[2:] for o in parsed if o.flag.startswith("-I"))]
    for name in (o.value for o in parsed if o.flag in ("-include", "-include-pch")):
        places = (os.path.normpath(entry.directory / folder / name) for folder in folders)
        yield from ((name, made[place]) for place in places if place in made)
