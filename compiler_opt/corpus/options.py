"""Sorts the flags of gcc, clang and `clang -cc1` by what they mean for a corpus."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple


class Role(enum.Enum):
    INPUT = "not a flag"
    IGNORED = "about outputs, diagnostics, debug info or linking, or would replace the baseline"
    LTO = "needs link-time optimisation"
    SIDE_FILE = "names a file that the optimiser reads"
    SOURCE = "has done its work once there is bitcode"
    CODE = "may change the object, as any unknown flag may"


class Option(NamedTuple):
    """A flag with its value. `words` spell it, with `-Xclang` if it came that way."""

    flag: str
    value: str
    role: Role
    words: tuple[str, ...]

    def with_value(self, value: str) -> Option:
        """Returns this `-flag=value` with another value."""
        return self._replace(value=value, words=(*self.words[:-1], f"{self.flag}={value}"))


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns.split()), re.DOTALL)


_TAKES_NEXT_WORD = _any_of(r"""
    -[ABDFGILTUelouxz] -M[FJQT] -X(linker|assembler|preprocessor|analyzer|arch_\w+)
    -mllvm -target -arch --?specs -aux-info -dump(base|base-ext|dir) -wrapper -m(eabi|thread-model)
    -target-feature
    --(param|sysroot|config|output|language|include|include-directory|define-macro|std|stdlib)
    -i(nclude|nclude-pch|macros|system|system-after|quote|dirafter|prefix|withprefix|sysroot)
    -i(withprefixbefore|withsysroot|framework|frameworkwithsysroot|vfsoverlay|multilib)
    -(cxx|c|objc|objcxx|stdlib\+\+|internal|internal-externc)-isystem -internal-iframework
    -resource-dir -gcc-toolchain -working-directory -(weak_)?framework -rpath -install_name
    --?serialize-diagnostics -serialize-diagnostic-file -diagnostic-log-file -dependency-(file|dot)
    -gen-cdb-fragment-path -index-(store|unit-output)-path -module-dependency-dir
    -f(debug|coverage)-compilation-dir -fmodules-user-build-path -header-include-file
    -split-dwarf-(file|output) -opt-record-(file|format|passes) -stack-usage-file
    -coverage-notes-file -load -add-plugin -plugin-arg-.* -main-file-name -dwarf-debug-flags
""")
_JOINED = re.compile(r"-o(?!bjc|bject|pt-record|penmp|penacc|ffload|rder_file)|-x|-include(?!-)")
_ALIASES = {"--output": "-o", "--language": "-x", "--include": "-include", "-target": "--target"}

_ROLES = {
    Role.IGNORED: _any_of(r"""
        -[cSEHvwsoxeuzrT] -T.* -\#\#\# -pipe -time -fsyntax-only --precompile -M.* -W(?![ap],).*
        -R.* --?pedantic.* -g(?!cc-toolchain).* -emit-(obj|llvm.*|pch) --?save-(temps|stats)
        -disable-llvm-(passes|optzns) -f(no-)?integrated-cc1 -f?no-integrated-as
        -l(?!oad$).* -L.* -Xlinker -fuse-ld --ld-path -shared -rdynamic -(weak_)?framework -rpath
        -install_name -aux-info -dump.* -wrapper -fdump-.* -frandom-seed -fembed-bitcode.*
        -f(no-)?(color|caret|crash)-diagnostics.* -f(no-)?diagnostics-.* -fmessage-length
        --?serialize-diagnostic.* -diagnostic-log-file -dependency-(file|dot) -sys-header-deps
        -module-(file-deps|dependency-dir) -fdepfile-entry -header-include-file -index-.*
        -ftime-(trace|report).* -fproc-stat-report -stats-file -fstack-usage -stack-usage-file
        -fsave-optimization-record -foptimization-record-.* -opt-record-.* -split-dwarf-.*
        -ftest-coverage -coverage-notes-file -fmodule-output -fmodules-cache-path -fdeps-.*
        -f(debug|coverage|file)-compilation-dir -frecord-(gcc-switches|command-line)
        -dwarf-debug-flags -fpass-plugin -fthinlto-index -fthin-link-bitcode -fcodegen-data-generate
        --warning-suppression-mappings --(emit-.*symbol-graphs?|symbol-graph-dir) -emit-symbol-graph
    """),
    Role.LTO: _any_of(r"""
        -f(no-)?(lto.*|fat-lto-objects|split-lto-unit|unified-lto|whole-program-vtables)
        -f(no-)?(virtual-function-elimination|use-linker-plugin|sanitize-cfi-cross-dso)
    """),
    Role.SIDE_FILE: _any_of(r"""
        -fprofile-(use|instr-use|instrument-use-path|sample-use|remapping-file) -fauto-profile
        -fmemory-profile-use -fsanitize-coverage-(allow|ignore)list -fcodegen-data-use
    """),
    Role.SOURCE: _any_of(r"""
        -[ABDFIU].* -Wp,.* -Xpreprocessor -undef -ansi -trigraphs --?std(lib)? -nostd.*inc.*
        -i(nclude|macros|system|quote|dirafter|prefix|with|sysroot|framework|vfsoverlay|multilib).*
        -.*-i(system|framework) --(sysroot|include-directory|define-macro|embed-dir|driver-mode)
        --?gcc-(toolchain|install-dir) -resource-dir -working-directory --?specs
        -f(file|macro|debug|coverage)-prefix-map -f(no-)?(implicit-|prebuilt-|cxx-)?module.*
        -f(no-)?pch-.* -fplugin.* -load -add-plugin -plugin-arg-.* -fprofile-list
        -fsanitize-(system-)?(ignore|black)list -fxray-(attr-list|always-instrument)
        -fxray-never-instrument -frandomize-layout-seed-file -fembed-offload-object
    """),
}
_IGNORED_LLVM_FLAGS = _any_of(r"""
    --?(enable-ml-inliner|inliner-interactive|ml-inliner|training-log|lto-embed-bitcode).*
    --?(thinlto-assume-merged|stats|time-passes|info-output-file|pass-remarks|print-).*
""")
_SECTION_LIST = "-fbasic-block-sections=list"


def parse(words: Sequence[str]) -> list[Option]:
    """Groups a compiler's arguments into options."""
    options: list[Option] = []
    tokens = _unwrap(words)
    for word, prefix in tokens:
        if word == "--":
            options += [Option("", rest, Role.INPUT, (rest,)) for rest, _ in tokens]
        elif word.startswith("-") and word != "-":
            option, takes_next = _read_flag(word)
            spelled = (*prefix, *option.words)
            if takes_next:
                value, value_prefix = next(tokens, ("", ()))
                ignored = word == "-mllvm" and _IGNORED_LLVM_FLAGS.fullmatch(value)
                option = option._replace(value=value, role=Role.IGNORED if ignored else option.role)
                spelled += (*value_prefix, value)
            options.append(option if spelled == option.words else option._replace(words=spelled))
        elif prefix:
            # The value of a front-end flag that we do not know.
            role = options[-1].role if options else Role.CODE
            options.append(Option("", word, role, (*prefix, word)))
        elif word:
            options.append(Option("", word, Role.INPUT, (word,)))
    return options


def _unwrap(words: Sequence[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    remaining = iter(words)
    for word in remaining:
        if word == "-Xclang" or word.startswith("-Xclang="):
            yield word.partition("=")[2] or next(remaining, ""), ("-Xclang",)
        else:
            yield word, ()


@functools.lru_cache(maxsize=1 << 14)
def _read_flag(word: str) -> tuple[Option, bool]:
    if word in ("--coverage", "-coverage"):
        word = "-fprofile-arcs"
    if word.startswith("-Wp,"):
        word = re.sub(r",-(MM?D|M[FTQ]),[^,]*|,-M[^,]*", "", word)
        return Option(word, "", Role.IGNORED if word == "-Wp" else Role.SOURCE, (word,)), False
    if word.startswith(f"{_SECTION_LIST}="):
        return Option(_SECTION_LIST, word.split("=", 2)[2], Role.SIDE_FILE, (word,)), False
    takes_next = _TAKES_NEXT_WORD.fullmatch(word) is not None
    if not takes_next and (joined := _JOINED.match(word)):
        flag, value = joined[0], word[joined.end() :]
    else:
        flag, _, value = word.partition("=")
    flag = _ALIASES.get(flag, flag)
    role = next((role for role, flags in _ROLES.items() if flags.fullmatch(flag)), Role.CODE)
    return Option(flag, value, role, (word,)), takes_next


def spell(options: Iterable[Option]) -> list[str]:
    return [word for option in options for word in option.words]


def last_value(options: Sequence[Option], flag: str) -> str | None:
    return next((option.value for option in reversed(options) if option.flag == flag), None)


def is_opt_level(option: Option) -> bool:
    return re.fullmatch(r"-O(\d*|[sgz]|fast)", option.flag) is not None


def opt_level(options: Sequence[Option]) -> str:
    """Returns the `-O` flag in force."""
    return next((option.flag for option in reversed(options) if is_opt_level(option)), "-O0")


def lto_kind(options: Sequence[Option]) -> str | None:
    """Returns "thin", "full" or None."""
    for option in reversed(options):
        if option.flag == "-fno-lto":
            break
        if option.flag == "-flto":
            return "thin" if option.value == "thin" else "full"
    return None


def for_bitcode(options: Sequence[Option]) -> list[Option]:
    """Returns the options that turn a module's bitcode into an object, and write nothing else."""
    kept = [Role.CODE, Role.SIDE_FILE]
    if not is_front_end(options):
        return [option for option in options if option.role in kept]
    # On a -cc1 line, every bare word is the value of some flag.
    first, *rest = (option for option in options if option.role in (*kept, Role.INPUT))
    return [first, *parse(["-emit-obj"]), *rest]


def is_front_end(options: Sequence[Option]) -> bool:
    return bool(options) and options[0].flag == "-cc1"
