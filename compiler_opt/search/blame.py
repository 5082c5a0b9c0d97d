"""Tracks which flips may have changed each function."""

from __future__ import annotations

import collections

from compiler_opt.search.snapshot import Snapshot


class Blame:
    """`of` holds each function's suspects, one bit a flip."""

    def __init__(self, *snapshots: Snapshot) -> None:
        self.of: dict[int, int] = collections.defaultdict(int)
        self._copied_into = collections.defaultdict(set)
        for snapshot in snapshots:
            for source, target in snapshot.copies.tolist():
                self._copied_into[source].add(target)

    def add(self, function: int, flips: int) -> None:
        """Blames `flips` for a function, and so for whatever it was copied into."""
        pending = [function]
        while pending:
            current = pending.pop()
            if flips & ~self.of[current]:
                self.of[current] |= flips
                pending.extend(self._copied_into.get(current, ()))
