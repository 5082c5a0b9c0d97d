"""Lets clang stand in for the build's own compiler: its target, its headers and its flags."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.corpus import options
from compiler_opt.corpus.capture.build import SourceEntry
from compiler_opt.corpus.options import Option
from compiler_opt.corpus.shell import COMPILER_NAME, locate
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

# Without one of these, the code would be for another machine.
_MACHINE_FLAGS = ("-march", "-mcpu", "-mabi", "-mfpu", "-mfloat-abi", "-mmcu", "--target", "-arch")
_REJECTIONS = re.compile(
    r"error: (?:unknown argument:? '(?P<unknown>[^']+)'"
    r"|unsupported option '(?P<unsupported>[^']+)'"
    r"|unsupported argument '(?P<value>[^']*)' to option '(?P<option>[^']+)'"
    r"|invalid (?:integral )?value '[^']*' in '(?P<invalid>-[fm][^']+)')"
)
_GCC_OWN_HEADERS = re.compile(r"/gcc(-cross)?/[^/]+/[^/]+/include(-fixed)?$")


def _locate(entry: SourceEntry) -> str | None:
    """Returns the entry's compiler, if it is one that can be asked questions."""
    is_known = COMPILER_NAME.fullmatch(os.path.basename(entry.compiler))
    return locate(entry.compiler, entry.directory) if is_known else None


def is_gcc(entry: SourceEntry) -> bool:
    names = (entry.compiler, os.path.realpath(_locate(entry) or entry.compiler))
    return any(re.search(r"\b(gcc|g\+\+)", os.path.basename(name)) for name in names)


@functools.cache
def _ask(*command: str) -> process.Finished:
    try:
        return process.run(command, env={"CCACHE_DISABLE": "1", "LC_ALL": "C"})
    except (ProcessError, ToolchainError):
        return process.Finished(1, b"", "")


def default_target(entry: SourceEntry, toolchain: Toolchain) -> str:
    """Returns what the entry's compiler builds for when no flag says."""
    compiler = _locate(entry)
    target = _ask(compiler, "-dumpmachine").text.strip() if compiler else ""
    if not re.fullmatch(r"[\w.-]+", target):
        name = COMPILER_NAME.fullmatch(os.path.basename(entry.compiler))
        prefix = (name and name["prefix"]) or ""
        target = prefix if "-" in prefix or prefix in ("avr", "msp430") else toolchain.target

    def machine(triple: str) -> str:
        return re.sub(r"-(pc|unknown|redhat|suse|conda)(?=-)|-gnu$", "", triple)

    return toolchain.target if machine(target) == machine(toolchain.target) else target


def cross_headers(entry: SourceEntry, flags: Sequence[Option], is_cxx: bool) -> list[str]:
    """Returns the flags that find a cross gcc's C and C++ libraries."""
    compiler = _locate(entry)
    if compiler is None or not is_gcc(entry):
        return []
    choosers = (o for o in flags if re.match(r"-m(?!llvm)|--?specs|--sysroot|-nostdinc", o.flag))
    language = "c++" if is_cxx else "c"
    said = _ask(compiler, *options.spell(choosers), "-E", "-v", "-x", language, os.devnull).stderr
    listed = said.partition("<...> search starts here:\n")[2].partition("End of search list")[0]
    arguments = []
    for folder in (os.path.normpath(line.strip()) for line in listed.splitlines()):
        # gcc's own headers use its builtins, and clang has its own in their place.
        if not _GCC_OWN_HEADERS.search(folder):
            arguments += ["-isystem" if "c++" in Path(folder).parts else "-idirafter", folder]
    return arguments


def without_rejected(flags: Sequence[Option], errors: str) -> tuple[list[Option], list[str]]:
    """Returns `flags` less those that clang's `errors` refuse, and the names of those."""
    kept, dropped = list(flags), []
    for match in _REJECTIONS.finditer(errors):
        named = match["unknown"] or match["unsupported"] or match["invalid"]
        remaining = []
        for option in kept:
            word = option.words[-1]
            if option.flag in _MACHINE_FLAGS:
                remaining.append(option)
            elif named and (named == " ".join(option.words) or named in (word, f"{option.flag}=")):
                dropped.append(word)
            elif not named and match["value"] in (values := _values(word, match["option"])):
                dropped.append(match["option"] + match["value"])
                if others := [value for value in values if value != match["value"]]:
                    remaining += options.parse([match["option"] + ",".join(others)])
            else:
                remaining.append(option)
        kept = remaining
    return kept, dropped


def _values(word: str, flag: str) -> list[str]:
    return word[len(flag) :].split(",") if word.startswith(flag) else []


@functools.lru_cache(maxsize=256)
def accepted(
    toolchain: Toolchain, flags: tuple[Option, ...]
) -> tuple[tuple[Option, ...], tuple[str, ...]]:
    """Returns the `flags` with which clang can write an object, and the names of the others.

    Writing bitcode does not check the assembler's flags, so this compiles an empty file.
    """
    empty = ["-w", "-fno-crash-diagnostics", "-c", "-x", "c", os.devnull, "-o", "-"]
    usable = [option for option in flags if option.role is not options.Role.SIDE_FILE]
    result = process.run([toolchain.clang, *options.spell(usable), *empty], check=False)
    kept, dropped = without_rejected(flags, result.stderr)
    if not dropped:
        return flags, ()
    final, more = accepted(toolchain, tuple(kept))
    return final, (*dropped, *more)
