"""Compiles a module again and again, generating code only for functions not yet seen."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping

from compiler_opt.core.errors import ToolchainError
from compiler_opt.corpus.corpus import Module
from compiler_opt.flips.kind import DecisionKind
from compiler_opt.flips.snapshot import COPY, FUNCTION, REFERENCE, Snapshot
from compiler_opt.llvm import elf
from compiler_opt.plugin import wire
from compiler_opt.plugin.server import Server, serving
from compiler_opt.policy.policy import Overrides

# The machine outliner moves code between functions, which would blur whose bytes changed.
_MEASURING_FLAGS = ("-ffunction-sections", "-mllvm", "-enable-machine-outliner=never")
# Linkage, in Measure.cpp.
_OWN, _SHARED, _IMPORTED = range(3)
# A PLT entry, its relocation and a dynamic symbol, on a 64-bit target. The name comes on top.
_IMPORT_BYTES = 16 + 24 + 24


class Prober:
    """`known_sizes` holds bytes by the fingerprint of what a function's code is generated from."""

    def __init__(self, server: Server, kind: DecisionKind, known_sizes: dict[int, int]) -> None:
        self._server = server
        self._kind = kind
        self.known_sizes = known_sizes

    def probe(self, overrides: Overrides, seed: int | None = None) -> Snapshot:
        """Compiles once. With a seed, the network's answers are sampled."""
        known = wire.numbers(sorted(self.known_sizes))
        content, log = self._server.compile({**self._kind.request(overrides, seed), "known": known})
        if not content.startswith(elf.MAGIC):
            raise ToolchainError(
                "Measuring single functions needs ELF objects. Capture the corpus for an ELF "
                "target, or train with gin_configs/inlining/ppo.gin."
            )
        measured = {name: f.size for f in elf.ElfFile(content).functions() for name in f.names}
        sizes, shared = {}, set()
        for (key, fingerprint, linkage), symbol in zip(
            log.array("functions", FUNCTION).tolist(),
            map(os.fsencode, log.words("symbols")),
            strict=True,
        ):
            if linkage == _IMPORTED:
                sizes[key] = _IMPORT_BYTES + len(symbol) + 1
            else:
                sizes[key] = self.known_sizes.setdefault(fingerprint, measured.get(symbol, 0))
            if linkage != _OWN:
                shared.add(key)
        edges = log.array("references", REFERENCE), log.array("copies", COPY)
        return Snapshot(self._kind.decisions(log), sizes, frozenset(shared), *edges, log)


@contextlib.contextmanager
def probing(
    kind: DecisionKind, module: Module, known_sizes: Mapping[int, int] | None = None
) -> Iterator[Prober]:
    arguments = [word for word in module.arguments() if word != "-fno-unique-section-names"]
    with serving(kind.toolchain, [*arguments, *_MEASURING_FLAGS], kind.limits) as server:
        yield Prober(server, kind, dict(known_sizes or {}))
