"""Works out which of a compile's many flips changed which function's size."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.decisions.inlining.flips import Flip
from compiler_opt.decisions.inlining.snapshot import Snapshot, differing_decisions

# The bytes that each function gained; it may have appeared or vanished.
Effect = dict[int, int]


class _Blame:
    """The flips, one bit each, that may have changed each function."""

    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self.of: dict[int, int] = collections.defaultdict(int)
        self._copied_into = collections.defaultdict(set)
        for decisions in (before.decisions, after.decisions):
            inlined = decisions[decisions["inlined"] != 0]
            for callee, caller in zip(
                inlined["callee"].tolist(), inlined["caller"].tolist(), strict=True
            ):
                self._copied_into[callee].add(caller)

    def add(self, function: int, flips: int) -> None:
        """Blames `flips` for a function, and so for whatever it was inlined into."""
        pending = [function]
        while pending:
            current = pending.pop()
            if flips & ~self.of[current]:
                self.of[current] |= flips
                pending.extend(self._copied_into.get(current, ()))


def attribute(before: Snapshot, after: Snapshot, flips: Sequence[Flip]) -> list[Effect | None]:
    """Returns each flip's effect; None where it changed a function that another flip did too."""
    blame = _Blame(before, after)
    by_callee = {}
    for index, flip in enumerate(flips):
        for caller in set(before.decisions["caller"][list(flip.rows)].tolist()):
            blame.add(caller, 1 << index)
        if flip.owns_callee:
            by_callee[flip.callee] = 1 << index
    _blame_reactions(blame, before, after, by_callee)
    toggled = _blame_toggled(blame, before, after)

    effects: list[Effect] = [{} for _ in flips]
    spoiled = 0
    for function in before.sizes.keys() | after.sizes.keys():
        growth = after.sizes.get(function, 0) - before.sizes.get(function, 0)
        culprits = toggled.get(function) or blame.of.get(function, 0)
        if not growth:
            continue
        if culprits.bit_count() > 1 and function not in toggled:
            spoiled |= culprits
        # Any one user is enough to bring a function back, but it takes all to remove it.
        elif culprits.bit_count() == 1 or growth > 0:
            while culprits:
                index = culprits.bit_length() - 1
                effects[index][function] = growth
                culprits ^= 1 << index
    return [None if spoiled >> index & 1 else effect for index, effect in enumerate(effects)]


def _blame_reactions(
    blame: _Blame, before: Snapshot, after: Snapshot, by_callee: Mapping[int, int]
) -> None:
    """A flip changes how many calls a callee has, and so the answers about it elsewhere."""
    differing = differing_decisions(before, after)
    pairs = list(
        dict.fromkeys(zip(differing["caller"].tolist(), differing["callee"].tolist(), strict=True))
    )
    disturbed: dict[int, int] = collections.defaultdict(int)
    for caller, callee in pairs:
        disturbed[callee] |= blame.of[caller]
    for caller, callee in pairs:
        if not blame.of[caller]:
            blame.add(caller, by_callee.get(callee) or disturbed[callee])


def _blame_toggled(blame: _Blame, before: Snapshot, after: Snapshot) -> dict[int, int]:
    """Blames a function that appeared or vanished on what changed the functions that use it."""
    toggled = dict.fromkeys(before.sizes.keys() ^ after.sizes.keys(), 0)
    keys = np.fromiter(toggled, np.uint64)
    references = np.concatenate([before.references, after.references])
    edges = references[np.isin(references["used"], keys)].tolist()
    changed = True
    while changed:
        changed = False
        for user, used in edges:
            culprits = toggled.get(user) or blame.of[user]
            if culprits & ~toggled[used]:
                toggled[used] |= culprits
                changed = True
    return toggled
