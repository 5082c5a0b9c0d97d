"""What rules call each source file, so that no two files share rules.

A file goes by its name. If another has that name, it takes as many of its folders as tell the two
apart. If none do, as when make compiles each from its own folder, it is NAME+SYMBOL, after the
first in byte order of the symbols that it alone defines. native/plugin/Keys.cpp is the other end.
"""

from __future__ import annotations

import collections
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

GLOBAL = r'@("[^"]*"|[-\w$.]+)'
_NOT_ITS_OWN = r"(?!internal |private |weak|linkonce|available_ext|extern|common |appending )"
_OWN_SYMBOL = re.compile(
    rf"^define {_NOT_ITS_OWN}[^@\n]*{GLOBAL}"
    rf"|^{GLOBAL} = {_NOT_ITS_OWN}(?:[\w()]+ )*?(?:global|constant) ",
    re.MULTILINE,
)


class Source(NamedTuple):
    """`path` is as the compiler was given it."""

    path: str
    first_symbol: str


def unquoted(text: str) -> str:
    """Returns a name or a string of LLVM's assembly as it is in an object."""
    raw = re.sub(
        rb"\\([0-9A-F]{2}|\\)",
        lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()),
        os.fsencode(text.strip('"')),
    )
    return os.fsdecode(raw).removeprefix("\1")


def file_names(sources: Iterable[Source]) -> dict[Source, str]:
    distinct = set(sources)
    counts = collections.Counter(ending for each in distinct for ending in _endings(each.path))
    return {
        source: next(
            (ending for ending in _endings(source.path) if counts[ending] == 1),
            f"{os.path.basename(source.path)}+{source.first_symbol}",
        )
        for source in distinct
    }


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def names_in(
    corpus: Corpus, toolchain: Toolchain, executor: Executor, deadline: Deadline = NEVER
) -> dict[Module, str]:
    """A module that cannot be read is left out. It fails later, with the compiler's message."""
    jobs = [(toolchain.tool("llvm-dis"), module) for module in corpus.modules]
    found = zip(corpus.modules, executor.map(_source, jobs, deadline), strict=True)
    sources = {module: each for module, each in found if not isinstance(each, Failure)}
    names = file_names(sources.values())
    return {module: names[source] for module, source in sources.items()}


def _source(job: tuple[str, Module]) -> Source:
    # This reads no function's body.
    command = [job[0], "--materialize-metadata", str(job[1].bitcode), "-o", "-"]
    text = os.fsdecode(process.run(command).stdout)
    path = re.search(r'^source_filename = (".*")', text, re.MULTILINE)
    symbols = (unquoted(function or variable) for function, variable in _OWN_SYMBOL.findall(text))
    return Source(unquoted(path[1]) if path else "", min(symbols, key=os.fsencode, default=""))
