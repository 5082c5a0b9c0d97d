"""Finds the decisions that could be reversed, and packs those that cannot interfere together."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Sequence

from compiler_opt.policy.policy import Overrides
from compiler_opt.problems.inlining.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class Flip:
    """A reversal of one decision, or of every decision about a callee.

    The second kind finds the gains that come only when the last call goes, and the callee with it.

    Attributes:
      site: The call site's key; None for the whole callee.
      inline: The new answer.
      rows: The snapshot's decisions that change.
      writes: The functions that it can change, one bit each.
      reads: The functions whose body it copies.
    """

    callee: int
    site: int | None
    inline: bool
    rows: tuple[int, ...]
    writes: int
    reads: int


class Footprints:
    """Knows in which of a snapshot's remaining functions each function's body ended up."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._bits = {key: 1 << index for index, key in enumerate(snapshot.sizes)}
        self._homes = collections.defaultdict(int, self._bits)
        inlined = snapshot.decisions[snapshot.decisions["inlined"] != 0]
        # Callees are finished before their callers, so one backward pass reaches every home.
        for caller, callee in zip(
            inlined["caller"][::-1].tolist(), inlined["callee"][::-1].tolist(), strict=True
        ):
            self._homes[callee] |= self._homes[caller]

    def bit(self, function: int) -> int:
        return self._bits.setdefault(function, 1 << len(self._bits))

    def homes(self, function: int) -> int:
        return self._homes[function]


def find_flips(snapshot: Snapshot, footprints: Footprints) -> list[Flip]:
    """Returns every flip that could change the code that is left."""
    groups: dict[tuple[int, bool], dict[int, list[int]]] = collections.defaultdict(dict)
    site_homes: dict[int, int] = {}
    for row, (site, caller, callee, action, _) in enumerate(snapshot.decisions.tolist()):
        if homes := footprints.homes(caller):
            # Modules that share a caller share its sites.
            groups[callee, not action].setdefault(site, []).append(row)
            site_homes[site] = homes

    flips = []
    for (callee, inline), sites in groups.items():
        own = footprints.bit(callee)
        reads = own if inline else 0
        revives = 0 if callee in snapshot.sizes else own
        # Sparing a callee that stays anyway leaves it as it is.
        writes = own if inline else revives
        for site, rows in sites.items():
            writes |= site_homes[site]
            if len(sites) > 1:
                flips.append(
                    Flip(callee, site, inline, tuple(rows), site_homes[site] | revives, reads)
                )
        every_row = tuple(row for rows in sites.values() for row in rows)
        flips.append(Flip(callee, None, inline, every_row, writes, reads))
    return flips


def pack(flips: Iterable[Flip], num_batches: int) -> list[list[Flip]]:
    """Puts each flip, in order, in the first batch where it meets no other; or leaves it out."""
    batches: list[list[Flip]] = [[] for _ in range(num_batches)]
    written, read = [0] * num_batches, [0] * num_batches
    whole: list[set[int]] = [set() for _ in range(num_batches)]
    touched: list[set[int]] = [set() for _ in range(num_batches)]
    for flip in flips:
        for index in range(num_batches):
            if (flip.writes | flip.reads) & written[index] or flip.writes & read[index]:
                continue
            if flip.callee in (touched if flip.site is None else whole)[index]:
                continue
            batches[index].append(flip)
            written[index] |= flip.writes
            read[index] |= flip.reads
            touched[index].add(flip.callee)
            if flip.site is None:
                whole[index].add(flip.callee)
            break
    return [batch for batch in batches if batch]


def apply_flips(base: Overrides, snapshot: Snapshot, flips: Sequence[Flip]) -> Overrides:
    """Returns `base`, under which `snapshot` was compiled, with `flips` made."""
    sites, callees = dict(base.sites), dict(base.callees)
    for flip in flips:
        if flip.site is not None:
            sites[flip.site] = flip.inline
            continue
        callees[flip.callee] = flip.inline
        if base.sites:
            for site in snapshot.decisions["site"][list(flip.rows)].tolist():
                sites.pop(site, None)
    return Overrides(sites, callees)
