"""Compiles a unit again and again, generating code only for functions not yet seen."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler import elf, wire
from compiler_opt.compiler.server import Server
from compiler_opt.core.errors import ToolchainError
from compiler_opt.policy.rules import Rules, name_key
from compiler_opt.search.kind import DecisionKind
from compiler_opt.search.snapshot import COPY, FUNCTION, REFERENCE, Snapshot
from compiler_opt.search.unit import Unit

# Linkage, in Measure.cpp.
_OWN, _SHARED, _IMPORTED = range(3)
_CODE = np.dtype([("key", "u8"), ("frame", "u8"), ("tail_calls", "u8"), ("outlined", "u8")])
# A PLT entry, its relocation and a dynamic symbol, on a 64-bit target. The name comes on top.
_IMPORT_BYTES = 16 + 24 + 24


class Code(NamedTuple):
    """A function's bytes, its frame's, and its tail calls if they may be recursive."""

    size: int
    frame: int
    tail_calls: int


# By the fingerprint of all that a function's code is generated from.
Known = dict[int, Code]


def measure_code(
    server: Server, request: wire.Request, known: Known
) -> tuple[dict[int, Code], wire.Message]:
    """Compiles once. Returns each defined function's code by its key, and adds to `known`."""
    content, log = server.compile({**request, "known": wire.numbers(known)})
    if content and not content.startswith(elf.MAGIC):
        raise ToolchainError(
            "Measuring single functions needs ELF objects. Capture the corpus for an ELF "
            "target, or train with gin_configs/inlining/ppo.gin."
        )
    functions = elf.ElfFile(content).functions() if content else []
    sizes = {name: function.size for function in functions for name in function.names}
    generated = collections.defaultdict(list)
    for key, *facts in log.array("code", _CODE).tolist():
        generated[key].append(facts)
    codes: dict[int, Code] = {}
    for (key, fingerprint, linkage, *_), symbol in zip(
        log.array("functions", FUNCTION).tolist(), log.words("symbols"), strict=True
    ):
        if linkage == _IMPORTED:
            continue
        if fingerprint not in known:
            frame, tail_calls, outlined = generated[key].pop(0) if generated[key] else (0, 0, 0)
            known[fingerprint] = Code(
                sizes.get(os.fsencode(symbol), 0) - outlined, frame, tail_calls
            )
        code = known[fingerprint]
        # Clones of a function share its name.
        if twin := codes.get(key):
            code = Code(code.size + twin.size, max(code.frame, twin.frame), code[2] + twin[2])
        codes[key] = code
    return codes, log


class Prober:
    """`link` takes from each snapshot what a link would not keep."""

    def __init__(self, server: Server, kind: DecisionKind, known: Known) -> None:
        self.server = server
        self._kind = kind
        self.known = known
        self.link: Callable[[Snapshot], Snapshot] = lambda snapshot: snapshot

    def probe(self, rules: Rules, seed: int | None = None, full: bool = True) -> Snapshot:
        """Compiles once. With a seed, the network's answers are sampled.

        Unless `full`, the log may lack features and names.
        """
        request = self._kind.request(rules, seed, full)
        codes, log = measure_code(self.server, request, self.known)
        sizes, shared, imported = {}, set(), set()
        for (key, _, linkage, *_), symbol in zip(
            log.array("functions", FUNCTION).tolist(), log.words("symbols"), strict=True
        ):
            if linkage == _IMPORTED:
                imported.add(key)
            sizes[key] = codes[key].size if key in codes else _IMPORT_BYTES + len(symbol) + 1
            if linkage != _OWN:
                shared.add(key)
        names = (*log.words("names"), *log.words("other_names")) if full else ()
        snapshot = Snapshot(
            self._kind.decisions(log),
            sizes,
            frozenset(shared),
            frozenset(imported),
            log.array("references", REFERENCE),
            log.array("copies", COPY),
            {key: code.frame for key, code in codes.items()},
            {name_key(name): name for name in names},
            log,
        )
        return self.link(snapshot)


@contextlib.contextmanager
def probing(
    kind: DecisionKind,
    unit: Unit,
    known: Mapping[int, Code] | None = None,
    start: Rules | None = None,
) -> Iterator[Prober]:
    """What comes before the decisions, such as the options, follows `start`."""
    with unit.serve(kind.compiler, kind.request(start or Rules(), None, False)) as server:
        yield Prober(server, kind, dict(known or {}))
