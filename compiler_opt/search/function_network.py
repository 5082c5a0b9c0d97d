"""The network for functions: its outputs, and what teaches each. Choices.cpp applies it.

A move has up to three outputs. Its plain one says whether to make it with no trial. The other two
forecast the bytes that it gains and loses, by which the engine ranks its trials.

The network for functions starts each function with every action that it scores above doing nothing,
if this LLVM has it. `KIND +WORD` adds a word to the rule for `*`, and the best `KIND =WORD`
replaces that rule. A function's own rule wins over both. Functions with inline assembly, on a cycle
of tail calls, or of more than 2,500 instructions start with none. Its outputs `ACTION gain` and
`ACTION loss` forecast bytes, by which trials are ranked.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from compiler_opt.compiler.tables import Table
from compiler_opt.compiler.wire import Message
from compiler_opt.core.spec import Spec
from compiler_opt.policy.rules import LATE_INLINE, NONE
from compiler_opt.search.move import Move, Trait

PROBLEM, REWRITES = "functions", "rewrites"
GAIN, LOSS = " gain", " loss"
INLINING = f"{LATE_INLINE} *"
# Choices.cpp has these too.
_COST_UNIT, _COST_OF_FUNCTION = 100, 12


def network_spec(features: Sequence[str], moves: Iterable[Move]) -> Spec:
    outputs = [INLINING + GAIN]
    for move in moves:
        is_foreseeable = move.word and not move.takes_seed and not move.traits & Trait.NEEDS_TRIAL
        outputs += [move.action] * bool(is_foreseeable) + [move.action + GAIN, move.action + LOSS]
    return Spec(PROBLEM, tuple(features), (NONE, *outputs))


def rewrites_spec(features: Sequence[str], rewrites: Iterable[str]) -> Spec:
    """That network has only the two forecasts, each the logarithm of the bytes for one site."""
    outputs = (name + side for name in rewrites for side in (GAIN, LOSS))
    return Spec(REWRITES, tuple(features), (NONE, *outputs))


def measured_spec(network: Spec) -> Spec:
    """Returns the spec of the measurements that teach such a network."""
    actions = (output.removesuffix(GAIN).removesuffix(LOSS) for output in network.actions)
    return Spec(network.problem, network.features, tuple(dict.fromkeys(actions)))


def cost_units(spec: Spec, observations: np.ndarray) -> np.ndarray:
    """A forecast is the logarithm of the bytes for one of these."""
    return (observations[:, spec.features.index("instructions")] + _COST_OF_FUNCTION) / _COST_UNIT


def logged_choices(log: Message) -> dict[str, dict[str, str]]:
    """Returns, by function and kind of rule, where the network departs from the rule for all."""
    words = log.words(Table.FUNCTIONS_CHOSEN)
    chosen: dict[str, dict[str, str]] = {}
    for name, kind, choice in zip(words[::3], words[1::3], words[2::3], strict=True):
        chosen.setdefault(name, {})[kind] = choice
    return chosen
