"""The kinds of decision that `tune` searches. A new kind adds a line."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from compiler_opt.compiler import server, wire
from compiler_opt.compiler.request import Mode, Request
from compiler_opt.compiler.tables import Table
from compiler_opt.core.errors import ConfigError, did_you_mean
from compiler_opt.llvm.process import DEFAULT_LIMITS
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.search.decisions.inlining.space import search_space as inlining
from compiler_opt.search.decisions.options import search_space as options
from compiler_opt.search.decisions.passes.space import search_space as passes
from compiler_opt.search.decisions.registers import search_space as registers
from compiler_opt.search.move import Move
from compiler_opt.search.search import SearchContext, SearchSpace

# From the coarsest to the finest.
KINDS: dict[str, Callable[[SearchContext], SearchSpace]] = {
    "options": options,
    "inlining": inlining,
    "passes": passes,
    "registers": registers,
}

_LOG = logging.getLogger(__name__)
_ARCHITECTURES = {
    "x86": "x86",
    "i386": "i.86",
    "thumb-1": r"(arm|thumb)(eb)?v(6s?m|8m\.base)",
    "aarch64": "aarch64|arm64",
    "arm": "arm|thumb",
    "riscv": "riscv",
    "wasm": "wasm",
}


def check_kinds(names: Iterable[str]) -> None:
    for name in names:
        if name not in KINDS:
            raise ConfigError(
                f"{name!r} is no kind of decision.{did_you_mean(name, KINDS)} Choose --decisions "
                f"from {', '.join(KINDS)}."
            )


def architecture(triple: str) -> str:
    found = (name for name, start in _ARCHITECTURES.items() if re.match(start, triple))
    return next(found, triple.partition("-")[0])


def _ask(toolchain: Toolchain, choices: Sequence[tuple[str, str]]) -> wire.Message:
    command = server.compiler_command(toolchain, ["-Oz", "-c", "-x", "c", os.devnull])
    request = Request(Mode.DESCRIBE, choices=choices)
    (report,) = server.run_once(command, request, DEFAULT_LIMITS)[1]
    return report.log


def lacking(toolchain: Toolchain, choices: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """Returns those of the (kind of rule, choice) pairs that name what this LLVM does not have."""
    flags = _ask(toolchain, choices).array(Table.LACKING, np.uint8).tolist()
    return [choice for choice, is_lacking in zip(choices, flags, strict=True) if is_lacking]


@functools.cache
def _description(toolchain: Toolchain) -> wire.Message:
    return _ask(toolchain, [])


def moves_and_features(toolchain: Toolchain) -> tuple[Sequence[Move], Sequence[str]]:
    """Returns the engine's moves for all targets, and the features that it ranks them by."""
    log = _description(toolchain)
    traits = log.array(Table.MOVES_TRAITS, np.uint64).tolist()
    return list(map(Move, log.words(Table.MOVES), traits)), log.words(Table.FUNCTIONS_FEATURES)


def rewrites_and_features(toolchain: Toolchain) -> tuple[Sequence[str], Sequence[str]]:
    log = _description(toolchain)
    return log.words(Table.REWRITES_NAMES), log.words(Table.REWRITES_FEATURES)


def search_spaces(
    names: Sequence[str], context: SearchContext
) -> tuple[list[SearchSpace], list[str]]:
    """Returns what the named kinds offer and this LLVM has; and what it lacks, which is logged."""
    toolchain = context.compiler.toolchain
    moves = moves_and_features(toolchain)[0]
    moves = [move for move in moves if move.is_for(context.architecture, context.allow_slower)]
    found = [
        dataclasses.replace(space, moves=[move for move in moves if move.kind in space.measured])
        for space in (make(context) for name, make in KINDS.items() if name in names)
    ]
    choices = [(option.kind, option.word) for each in found for option in each.options]
    choices += [(move.kind, move.word) for each in found for move in each.moves if move.word]
    missing = lacking(toolchain, choices)
    whole = {kind for kind, _ in choices} - {k for k, word in choices if (k, word) not in missing}
    skipped = [*sorted(whole), *(f"{kind} {word}" for kind, word in missing if kind not in whole)]
    if skipped:
        _LOG.info("Skipping what LLVM %d lacks: %s.", toolchain.major, ", ".join(skipped))
    return [
        dataclasses.replace(
            each,
            options=[o for o in each.options if (o.kind, o.word) not in missing],
            moves=[
                m for m in each.moves if (m.kind, m.word) not in missing and m.kind not in whole
            ],
        )
        for each in found
    ], skipped
