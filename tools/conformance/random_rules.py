"""Draws rules of every kind that `tune` may try."""

from __future__ import annotations

import collections
from collections.abc import Sequence

import numpy as np

from compiler_opt.policy.rules import EVERY, INLINE, KEEP, LATE_INLINE, OPTION, Rule
from compiler_opt.search.decisions.passes import ir_skipping
from compiler_opt.search.move import Move
from compiler_opt.search.search import SearchSpace


def random_rules(
    spaces: Sequence[SearchSpace], functions: Sequence[str], rng: np.random.Generator
) -> tuple[Rule, ...]:
    """Returns about half of the options, and for most functions a few words of each kind."""
    options = [option for space in spaces for option in space.options]
    rules = [Rule(EVERY, OPTION, o.word) for o in options if o.kind == OPTION and rng.integers(2)]
    moves = collections.defaultdict(list)
    for move in (
        *(move for space in spaces for move in space.moves if move.word),
        *(Move(f"{o.kind} +{o.word}") for o in options if o.kind != OPTION),
        *(Move(f"{ir_skipping.RULE_KIND} +{word}") for word in ir_skipping.WORDS),
    ):
        moves[move.kind].append(move)
    for function in (EVERY, *functions):
        for kind, own in moves.items():
            words = [
                own[pick].word + f":{rng.integers(1000)}" * own[pick].takes_seed
                for pick in rng.integers(len(own), size=rng.integers(6))
            ]
            rules += [Rule(function, kind, ",".join(words))] if words else []
    for callee in functions:
        for caller in (EVERY, str(rng.choice(functions))):
            if rng.random() < 0.6:
                rank = f"@{rng.integers(1, 3)}" * int(caller != EVERY and rng.integers(2))
                rules.append(Rule(caller, str(rng.choice([INLINE, KEEP])), callee + rank))
        rules += [Rule(caller, LATE_INLINE, callee) for caller in functions if rng.integers(2)]
    return tuple(sorted(rules))
