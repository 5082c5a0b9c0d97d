"""Works out which of a compile's many flips changed which function's size."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from compiler_opt.policy.rules import Rules
from compiler_opt.search.blame import Blame
from compiler_opt.search.flip import Flip
from compiler_opt.search.kind import Plan
from compiler_opt.search.probe import Prober
from compiler_opt.search.snapshot import Snapshot

# The bytes that each function gained; it may have appeared or vanished.
Effect = dict[int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Measured:
    """A flip and its compile. It has no effect if it changed a function that another did too."""

    flip: Flip
    effect: Effect | None
    after: Snapshot

    @property
    def growth(self) -> int:
        return sum((self.effect or {}).values())


def measure(prober: Prober, plan: Plan, batches: Iterable[Sequence[Flip]]) -> Iterator[Measured]:
    """Compiles one unit once a batch."""
    for batch in batches:
        yield from attribute(plan, prober.probe(plan.trial(batch, Rules())[0]), batch)


def attribute(plan: Plan, after: Snapshot, flips: Sequence[Flip]) -> list[Measured]:
    before = plan.snapshot
    blame = Blame(before, after)
    for index, flip in enumerate(flips):
        for function in set(plan.places[list(flip.rows)].tolist()):
            blame.add(function, 1 << index)
    plan.blame_reactions(blame, after, flips)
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
    return [
        Measured(flip, None if spoiled >> index & 1 else effects[index], after)
        for index, flip in enumerate(flips)
    ]


def _blame_toggled(blame: Blame, before: Snapshot, after: Snapshot) -> dict[int, int]:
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
