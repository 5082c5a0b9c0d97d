"""Lists a corpus's functions by the names that rules use, each with a digest of its code."""

from __future__ import annotations

import collections
import dataclasses
import hashlib
import os
import re

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

_GLOBAL = r'@("[^"]*"|[-\w$.]+)'
_DEFINITION = re.compile(rf"^define ([^@\n]*){_GLOBAL}(\(.*?^}})", re.MULTILINE | re.DOTALL)
# What an edit elsewhere in the file renumbers: attributes, metadata, strings and types.
_NUMBERING = re.compile(r"^\s*#dbg_.*\n|,? ![\w.]+ !\d+|[#!]\d+|(?<=[\w\"])\.\d+\b", re.MULTILINE)


@dataclasses.dataclass
class Outline:
    """`symbols` holds every global that the modules define or use, with no file or suffix."""

    digests: dict[str, str] = dataclasses.field(default_factory=dict)
    callers: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    symbols: set[str] = dataclasses.field(default_factory=set)

    def has(self, name: str) -> bool:
        """Whether a rule's name may be a function, or a copy that the optimiser makes of one."""
        file, colon, symbol = name.rpartition(":")
        stem = symbol.partition(".")[0]
        return name in self.digests or (file + colon + stem) in self.symbols


def outline(
    corpus: Corpus, toolchain: Toolchain, executor: Executor, deadline: Deadline = NEVER
) -> Outline:
    jobs = [(toolchain.tool("llvm-dis"), module) for module in corpus.modules]
    whole, digests = Outline(), collections.defaultdict(set)
    for part in executor.map(_outline, jobs, deadline):
        if isinstance(part, Failure):
            raise part.error
        whole.symbols |= part.symbols
        for name, digest in part.digests.items():
            digests[name].add(digest)
        for name, callers in part.callers.items():
            whole.callers.setdefault(name, set()).update(callers)
    whole.digests = {name: " ".join(sorted(each)) for name, each in digests.items()}
    return whole


def _unquoted(text: str) -> str:
    raw = re.sub(
        rb"\\([0-9A-F]{2}|\\)",
        lambda match: b"\\" if match[1] == b"\\" else bytes.fromhex(match[1].decode()),
        os.fsencode(text.strip('"')),
    )
    return os.fsdecode(raw).removeprefix("\1")


def _outline(job: tuple[str, Module]) -> Outline:
    text = os.fsdecode(process.run([job[0], job[1].bitcode, "-o", "-"]).stdout)
    source = re.search(r'^source_filename = (".*")', text, re.MULTILINE)
    file = os.path.basename(_unquoted(source[1])) if source else ""
    definitions = _DEFINITION.findall(text)
    local = {symbol for kind, symbol, _ in definitions if re.match("internal |private ", kind)}

    def name(symbol: str) -> str:
        """As stableName, in Keys.cpp."""
        return f"{file}:" * (symbol in local) + re.sub(r"\.\d+(?=\.|$)", "", _unquoted(symbol))

    found = Outline()
    for symbol in set(re.findall(_GLOBAL, text)):
        found.symbols.add(f"{file}:" * (symbol in local) + _unquoted(symbol).partition(".")[0])
    for _, symbol, body in definitions:
        code = os.fsencode(_NUMBERING.sub("", body))
        found.digests[name(symbol)] = hashlib.sha256(code).hexdigest()[:12]
        for used in set(re.findall(_GLOBAL, body)):
            found.callers.setdefault(name(used), set()).add(name(symbol))
    return found
