"""The network that makes each function's choices. native/policy/Choices.cpp applies it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from compiler_opt.compiler.wire import Message
from compiler_opt.core.spec import Spec
from compiler_opt.policy.rules import NONE
from compiler_opt.search.move import Edit, Move

PROBLEM = "functions"
# Has a compile log the features.
LOG = {"functions.log": b""}
_SIGNS = {Edit.TOGGLE: "+", Edit.APPEND: "+", Edit.RESTART: "="}


def action_of(move: Move) -> str | None:
    """Returns None for a move that draws lots, which no network can foresee."""
    return f"{move.kind} {_SIGNS[move.edit]}{move.word}" if move.edit in _SIGNS else None


def function_spec(features: Sequence[str], moves: Iterable[Move]) -> Spec:
    actions = dict.fromkeys(filter(None, map(action_of, moves)))
    return Spec(PROBLEM, tuple(features), (NONE, *actions))


def logged_features(log: Message) -> tuple[tuple[str, ...], dict[int, np.ndarray]]:
    """Returns the features' names, and their values by each function's key."""
    names, keys = log.words("functions.features"), log.array("functions.keys", np.uint64)
    rows = log.array("functions.observations", np.int64).reshape(len(keys), len(names))
    return names, dict(zip(keys.tolist(), rows, strict=True))


def logged_choices(log: Message) -> dict[str, dict[str, str]]:
    """Returns, by function and kind of rule, where the network departs from the rule for all."""
    words = log.words("functions.chosen")
    chosen: dict[str, dict[str, str]] = {}
    for name, kind, choice in zip(words[::3], words[1::3], words[2::3], strict=True):
        chosen.setdefault(name, {})[kind] = choice
    return chosen
