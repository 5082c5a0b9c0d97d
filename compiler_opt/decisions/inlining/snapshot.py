"""Compiles a module for measurement: every decision, and the size of every function."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from compiler_opt.core.errors import ToolchainError
from compiler_opt.corpus.corpus import Module
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.llvm import elf
from compiler_opt.plugin import server as plugin
from compiler_opt.plugin import wire
from compiler_opt.plugin.wire import Linkage, Log, Mode
from compiler_opt.policy.policy import Overrides, Policy

# The machine outliner moves code between functions, which would blur whose bytes changed.
_MEASURING_FLAGS = ("-ffunction-sections", "-mllvm", "-enable-machine-outliner=never")
# A PLT entry, its relocation and a dynamic symbol, on a 64-bit target. The name comes on top.
_IMPORT_BYTES = 16 + 24 + 24


@dataclasses.dataclass(frozen=True, eq=False)
class Snapshot:
    """The outcome of compiling one or more modules. Functions go by their 64-bit keys.

    Attributes:
      decisions: wire.DECISION records, in the order in which they were taken.
      sizes: The bytes of each function that is left.
      shared: Those of them that the linker keeps once, however many modules have them.
      references: wire.REFERENCE records: what keeps each discardable function alive.
    """

    decisions: np.ndarray
    sizes: Mapping[int, int]
    shared: frozenset[int]
    references: np.ndarray

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    @functools.cached_property
    def disputed_sites(self) -> np.ndarray:
        """The sites in shared functions that modules answer differently, which no one rule fits."""
        sites, inline = self.decisions["site"], self.decisions["action"] != 0
        return np.intersect1d(sites[inline], sites[~inline])

    @classmethod
    def linked(cls, modules: Sequence[Snapshot]) -> Snapshot:
        """Joins modules as a linker does: the first copy of a shared function wins."""
        sizes: dict[int, int] = {}
        for module in modules:
            for key, size in module.sizes.items():
                if key not in module.shared:
                    sizes[key] = sizes.get(key, 0) + size
                elif key not in sizes:
                    sizes[key] = size
        return cls(
            np.concatenate([module.decisions for module in modules]),
            sizes,
            frozenset().union(*(module.shared for module in modules)),
            np.concatenate([module.references for module in modules]),
        )


def differing_decisions(first: Snapshot, second: Snapshot) -> np.ndarray:
    """Returns the decisions that one of the two took, and the other did not."""
    one, other = (s.decisions["site"] + s.decisions["action"] for s in (first, second))
    return np.concatenate(
        [first.decisions[~np.isin(one, other)], second.decisions[~np.isin(other, one)]]
    )


def margins(policy: Policy, log: Log) -> np.ndarray:
    """Returns how much the network prefers inlining at each logged decision, in logits."""
    if not len(log.decisions):
        return np.zeros(0, np.float32)
    columns = [log.feature_names.index(name) for name in policy.spec.features]
    logits = policy.logits(log.observations[:, columns])
    return logits[:, 1] - logits[:, 0]


class Prober:
    """Compiles one module again and again, generating code only for functions not yet seen.

    Attributes:
      known_sizes: Bytes by the fingerprint of a function's optimised IR.
    """

    def __init__(
        self, server: plugin.Server, policy: Policy | None, mode: Mode, known_sizes: dict[int, int]
    ) -> None:
        self._server = server
        self._policy = policy
        self._mode = mode | Mode.LOG_DECISIONS | Mode.LOG_FUNCTIONS
        self.known_sizes = known_sizes

    def probe(self, overrides: Overrides, seed: int | None = None) -> tuple[Snapshot, Log]:
        """Compiles once. With a seed, the network's answers are sampled."""
        request = wire.encode_request(
            self._policy,
            self._mode if seed is None else self._mode | Mode.SAMPLE,
            seed=seed or 0,
            overrides=overrides,
            known_functions=self.known_sizes,
        )
        content, log = self._server.compile(request)
        if not content.startswith(elf.MAGIC):
            raise ToolchainError(
                "Measuring single functions needs ELF objects. Capture the corpus for an ELF "
                "target, or train with gin_configs/inlining/ppo.gin."
            )
        measured = {name: f.size for f in elf.ElfFile(content).functions() for name in f.names}
        sizes, shared = {}, set()
        for (key, fingerprint, linkage), name in zip(
            log.functions.tolist(), log.function_names, strict=True
        ):
            if linkage == Linkage.IMPORTED:
                sizes[key] = _IMPORT_BYTES + len(name) + 1
            else:
                sizes[key] = self.known_sizes.setdefault(fingerprint, measured.get(name, 0))
            if linkage != Linkage.OWN:
                shared.add(key)
        return Snapshot(log.decisions, sizes, frozenset(shared), log.references), log


@contextlib.contextmanager
def probing(
    runner: CompilationRunner,
    module: Module,
    policy: Policy | None,
    known_sizes: Mapping[int, int] | None = None,
    extra: Mode | None = None,
) -> Iterator[Prober]:
    """Yields a Prober, whose logs hold what the `extra` modes add."""
    mode = plugin.mode_for(runner.toolchain, policy.spec if policy else runner.spec) | (extra or 0)
    arguments = [word for word in module.arguments() if word != "-fno-unique-section-names"]
    with plugin.serving(runner.toolchain, [*arguments, *_MEASURING_FLAGS], runner.limits) as server:
        yield Prober(server, policy, mode, dict(known_sizes or {}))
