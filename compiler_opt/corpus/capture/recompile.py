"""Captures a module by running clang's front end on its source.

What becomes of each part of a compile's command:

- `command` or `arguments`, `@file`, `--config FILE`, `cd x && ...`, `NAME=value`: Read as the shell
  and the compiler would. Variables and backquotes are not expanded.
- ccache, sccache, distcc, libtool and other launchers: Bypassed.
- gcc, `emcc`, `zig cc`, any other compiler or wrapper: Clang stands in.
- A flag or a plugin that this clang rejects: Dropped and named, unless it chooses the machine or
  the language standard.
- Precompiled headers: Used if they are built and clang can read them. Otherwise the header's text
  is included.
- Warnings, dependency files, split DWARF, other side outputs: Dropped.
- `-g` and its levels: Kept with a stored link or `--keep_debug_info`, and otherwise dropped.
- Profiles, such as `-fprofile-use` and `-fprofile-sample-use`: Copied into the corpus. gcc's
  profiles are dropped.
- Sanitizer ignore lists: Applied during capture, and not needed afterwards.
- `-flto`, `-flto=thin`: Captured as without LTO, but with the classes' type metadata, which can
  change a link. The corpus records each file's kind. `-fsanitize=cfi` is dropped.
- `-fpass-plugin`, `-mllvm -enable-ml-inliner`: Dropped, so that the baseline is clang's own
  heuristic.
- `-Xclang -fembed-bitcode=all`: The object's bitcode is taken, unless the source is newer.
- Assembly, other languages, MSVC-style commands, inline assembly with `.incbin` or `.include`: Left
  out and listed.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.core.errors import CorpusError, ProcessError
from compiler_opt.corpus import bitcode, options, words
from compiler_opt.corpus.capture import foreign, rejected
from compiler_opt.corpus.capture.build import SourceEntry
from compiler_opt.corpus.capture.job import Capture, Job
from compiler_opt.corpus.options import Option, Role
from compiler_opt.llvm import process

# Notes on a module whose code cannot be made again to the byte.
USES_TIME = "compiled with the date or the time in it"
OTHER_ASSEMBLER = "assembled by another assembler than clang's"

# The build's -Wno-error flags are gone, and gcc allows some code that is an error by default.
_QUIET = ("-w", "-Wno-everything", "-fno-crash-diagnostics", "-fno-caret-diagnostics")
_BEFORE_PASSES = ("-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes")
_ASSEMBLER_INPUT = re.compile(rb"\.inc(?:bin|lude)[\s\\\"]")
_TIME_MACRO = re.compile(rb"\b__(DATE|TIME|TIMESTAMP)__\b")
_CFI = "-fsanitize=cfi"
# The flags besides -flto that shape the bitcode which a link gets.
_SHAPES_LTO = re.compile(r"-f(no-)?(whole-program-vtables|split-lto-unit|unified-lto)")
_DEBUG_LEVEL = re.compile(r"-g(gdb)?\d?|-g(dwarf(-\d)?|lldb|mlt|line-(tables|directives)-only)")
_LONGEST_COMMAND = 100_000
# The front end's flags that matter even to an empty file.
_NOT_TEXT = re.compile(r"-std$|-load|-add-plugin|-plugin-arg-|-fplugin")


def capture(entry: SourceEntry, job: Job) -> Capture:
    """Returns the bitcode that the entry's compile would hand to the optimiser."""
    settings = job.settings
    given = options.parse(entry.flags)
    parsed = _with_config_files(given, entry.directory)
    if settings.opt_level:
        parsed = [o for o in parsed if not options.is_opt_level(o)]
        parsed += options.parse([settings.opt_level])
    settings.check([*options.spell(parsed), entry.source])
    if not os.path.isfile(entry.directory / entry.source) or not entry.directory.is_dir():
        raise CorpusError(
            "Its source or its directory does not exist. If the build generates it, build first; "
            "if the tree has moved, write the database again."
        )
    stand_in = foreign.stand_in(entry, parsed, _language(entry), job)
    dropped: list[str] = []
    usable = _usable(stand_in.own, entry, dropped)
    flags = [*options.parse(stand_in.before), *usable, *options.parse(stand_in.after)]
    if settings.keeps_debug_info:
        flags += [option for option in parsed if _DEBUG_LEVEL.fullmatch(option.flag)]
    built_lto = options.lto_kind(parsed)
    lto = built_lto if settings.keeps_lto else None
    lto_flags = [option for option in parsed if lto and _SHAPES_LTO.fullmatch(option.flag)]
    # The driver passes these on only with -flto. They give classes their type metadata.
    unit = ["-Xclang", "-flto-unit"] * bool(built_lto)
    unit += ["-Xclang", "-fwhole-program-vtables"] * _in_force(lto_flags, "whole-program-vtables")
    content, command, read = _run_with_headers(entry, job, flags + options.parse(unit), dropped)
    lto_bitcode = None
    if lto and (any(map(_is_cfi, parsed)) or _in_force(parsed, "virtual-function-elimination")):
        # Clang cannot compile such bitcode without LTO, as measuring one module needs.
        own = [o for o in parsed if o.role is Role.LTO or o.flag in ("-fsanitize", "-fno-sanitize")]
        keeps_order = options.parse(["-Xclang", "-emit-llvm-uselists"])
        lto_bitcode = _run_with_headers(entry, job, [*flags, *own, *keeps_order], dropped)[0]
        # Either flag implies this one.
        lto_flags = options.parse(["-fsplit-lto-unit"]) + lto_flags
        dropped = [name for name in dropped if name != _CFI]
    texts = [os.path.join(entry.directory, path) for path in (entry.source, *read)]
    texts = [path for path in texts if not path.startswith(f"{job.scratch}/")]
    if any(_mentions(path, _ASSEMBLER_INPUT) for path in texts):
        _refuse_assembler_inputs(content, job)
    named = [entry.directory / o.value for o in given if o.flag in ("-include-pch", "--config")]
    notes = [*stand_in.notes, *(f"captured without {flag}" for flag in dict.fromkeys(dropped))]
    if settings.keeps_lto:
        notes += _inexact(parsed, texts)
    if foreign.is_gcc(entry):
        notes.append("built by gcc and captured by clang; only a clang build can use a policy")
    return Capture(
        content,
        [*options.for_bitcode(command), *options.parse(["-c"])],
        [*texts, *named],
        lto=built_lto,
        lto_flags=options.spell(lto_flags),
        lto_bitcode=lto_bitcode,
        notes=notes,
        is_foreign=not foreign.is_clang(entry),
    )


def _in_force(parsed: Sequence[Option], name: str, default: bool = False) -> bool:
    said = [o.flag == f"-f{name}" for o in parsed if o.flag in (f"-f{name}", f"-fno-{name}")]
    return said[-1] if said else default


def _is_cfi(option: Option) -> bool:
    return option.flag == "-fsanitize" and re.search(r"\bcfi", option.value) is not None


def _inexact(parsed: Sequence[Option], texts: Sequence[str]) -> Iterator[str]:
    in_flags = _TIME_MACRO.search(os.fsencode(" ".join(options.spell(parsed))))
    if in_flags or any(_mentions(path, _TIME_MACRO) for path in texts):
        yield USES_TIME
    is_integrated = not any(option.flag == "-no-integrated-as" for option in parsed)
    if not _in_force(parsed, "integrated-as", is_integrated):
        yield OTHER_ASSEMBLER


def _language(entry: SourceEntry) -> str:
    """Returns the `-x` for an empty file in the entry's language."""
    by_suffix = {".c": "c", ".i": "c", ".m": "objective-c", ".mm": "objective-c++"}
    language = by_suffix.get(os.path.splitext(entry.source)[1], "c++")
    if entry.language in by_suffix.values():
        return str(entry.language)
    return "c++" if language == "c" and "++" in (entry.language or entry.compiler) else language


@functools.lru_cache(maxsize=1 << 16)
def _mentions(path: str, pattern: re.Pattern[bytes]) -> bool:
    """Looks in a file's text, which is cheaper than asking the compiler."""
    return os.path.isfile(path) and bool(pattern.search(words.read_bytes(Path(path))))


def _refuse_assembler_inputs(content: bytes, job: Job) -> None:
    listing = job.run(job.toolchain.tool("llvm-dis"), job.file(".bc", content), "-o", "-").stdout
    if any(map(_ASSEMBLER_INPUT.search, re.findall(rb' asm [a-z ]*"[^"]*', listing))):
        raise CorpusError(
            "Its inline assembly reads a file (.incbin or .include), which a corpus cannot hold. "
            "To train on its code, move that assembly to a file of its own."
        )


def _with_config_files(parsed: list[Option], directory: Path) -> list[Option]:
    """Reads in each configuration file that is named by a path, as the corpus cannot keep it."""
    configured, own = [], []
    for option in parsed:
        if option.flag == "--config" and "/" in option.value:
            path = directory / option.value
            text = re.sub(r"(?m)^\s*#.*", "", words.read_text(path, words.MAX_COMMAND_BYTES))
            found = [w.replace("<CFGDIR>", str(path.parent)) for w in words.split_response(text)]
            configured += options.parse(words.expand_response_files(found, path.parent))
        else:
            own.append(option)
    return [*configured, *own]


def _usable(parsed: Sequence[Option], entry: SourceEntry, dropped: list[str]) -> Iterator[Option]:
    """Yields the options that a capture keeps, and adds to `dropped` those worth a word."""
    for option in parsed:
        reads_gcc_file = option.role is Role.SIDE_FILE or option.flag.startswith("-fplugin")
        if option.flag == "-fpass-plugin" or (reads_gcc_file and foreign.is_gcc(entry)):
            dropped.append(option.words[-1])
        elif option.role is Role.SIDE_FILE:
            path = entry.directory / option.value
            yield option.with_value(str(path / "default.profdata" if path.is_dir() else path))
        elif _is_cfi(option):
            # Control-flow integrity exists only under LTO.
            dropped.append(_CFI)
            if others := [name for name in option.value.split(",") if not name.startswith("cfi")]:
                yield option.with_value(",".join(others))
        elif option.role in (Role.SOURCE, Role.CODE):
            yield option


def _run_with_headers(
    entry: SourceEntry, job: Job, flags: list[Option], dropped: list[str]
) -> tuple[bytes, list[Option], list[str]]:
    """Uses the build's precompiled headers if clang can, for speed, and else their text."""
    precompiled = [o.value for o in flags if o.flag == "-include-pch"]
    if precompiled and all(os.path.exists(entry.directory / p) for p in precompiled):
        with contextlib.suppress(ProcessError):
            return _run_front_end(entry, job, flags, dropped)
    return _run_front_end(entry, job, list(_as_text(entry, flags)), dropped)


def _as_text(entry: SourceEntry, flags: list[Option]) -> Iterator[Option]:
    included = {o.value for o in flags if o.flag == "-include"}
    for option in flags:
        header = os.path.splitext(option.value)[0] if option.flag != "-include" else option.value
        if option.flag not in ("-include", "-include-pch"):
            yield option
        elif option.flag == "-include" or header not in included:
            if not os.path.exists(entry.directory / header):
                header = dict(entry.headers).get(option.value, header)
            # The driver's own -include would pick up any .gch or .pch file beside the header.
            yield from options.parse(["-Xclang", "-include", "-Xclang", header])


def _run_front_end(
    entry: SourceEntry, job: Job, flags: list[Option], dropped: list[str]
) -> tuple[bytes, list[Option], list[str]]:
    """Returns the bitcode, the flags that clang took and the files that it read."""
    arguments, rule = options.spell(flags), job.file(".d")
    if any(option.flag == "-fmodules" for option in flags):
        arguments.append(f"-fmodules-cache-path={job.scratch / 'modules'}")
    if entry.language == "c++-module" or entry.source.endswith((".cppm", ".ccm", ".cxxm")):
        # Clang 22 writes the module's interface unasked, by default where it runs.
        arguments.append(f"-fmodule-output={job.file('.pcm')}")
    if sum(map(len, arguments)) > _LONGEST_COMMAND:
        arguments = [words.response_file(job.file(".rsp"), arguments)]
    try:
        content = job.run(
            job.toolchain.clang,
            *(["--driver-mode=g++"] if "++" in os.path.basename(entry.compiler) else []),
            *(*arguments, *_QUIET, *_BEFORE_PASSES, "-MD", "-MTmodule", f"-MF{rule}", "-o", "-"),
            *(["-x", entry.language] if entry.language else []),
            f"./{entry.source}" if entry.source.startswith("-") else entry.source,
            cwd=entry.directory,
            env={**dict(entry.environment), "TMPDIR": str(job.scratch)},
        ).stdout
    except ProcessError as error:
        kept, names = rejected.named_in(str(error), flags)
        if not names:
            suspects = tuple(o for o in flags if o.role is Role.CODE or _NOT_TEXT.match(o.flag))
            blamed = _refused(job, entry.directory, _language(entry), suspects)
            kept, names = [o for o in flags if o not in blamed], rejected.names(blamed)
        if not names:
            raise
        dropped += names
        return _run_front_end(entry, job, kept, dropped)
    if not bitcode.is_bitcode(content):
        raise CorpusError("Its flags make clang write something other than bitcode.")
    line = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    names = re.findall(r"(?:\\ |[^ \n])+", line)[1:]
    return content, flags, [re.sub(r"\\([ #])|\$(\$)", r"\1\2", name) for name in names]


@functools.lru_cache(maxsize=256)
def _refused(job: Job, directory: Path, language: str, flags: tuple[Option, ...]) -> list[Option]:
    """Returns the flags that fail even on an empty file, such as another clang's plugins."""

    def works(some: list[Option]) -> bool:
        empty = (*_QUIET, *_BEFORE_PASSES, "-x", language, os.devnull, "-o", "-")
        command = [job.toolchain.clang, *options.spell(some), *empty]
        return process.run(command, cwd=directory, check=False).status == 0

    return rejected.by_trial(flags, works)
