"""Predicts what the link will keep of measured functions, from what the last real link kept."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping

from compiler_opt.policy.rules import name_key
from compiler_opt.search.snapshot import Snapshot
from compiler_opt.search.unit import Function

# In a snapshot's references, the user that stands for data.
_DATA = 0


class LinkModel:
    """Allows for dropped sections and for folding. `start` is what that link was made from."""

    def __init__(
        self, start: Snapshot, functions: Mapping[str, Function], collects_garbage: bool
    ) -> None:
        linked = {name_key(name): function for name, function in functions.items()}
        # Its twin's code stays whatever happens to one of them, so it is free until it changes.
        self._folded = {key: start.sizes.get(key) for key, f in linked.items() if f.is_folded}
        self._roots: set[int] | None = None
        if collects_garbage:
            kept = {key for key, function in linked.items() if function.size}
            edges = start.references.tolist()
            called = {used for user, used in edges if user in kept and user != used}
            called -= {used for user, used in edges if user == _DATA}
            self._roots = {key for key in kept if key not in called or linked[key].is_exported}
            # Something outside the corpus keeps the rest.
            self._roots |= kept - _reached(self._roots, edges)

    def __call__(self, snapshot: Snapshot) -> Snapshot:
        sizes = {
            key: 0 if self._folded.get(key) == size else size
            for key, size in snapshot.sizes.items()
        }
        if self._roots:
            live = _reached(self._roots, snapshot.references.tolist())
            sizes = {key: size for key, size in sizes.items() if key in live}
        return dataclasses.replace(snapshot, sizes=sizes)


def _reached(roots: Iterable[int], edges: Iterable[tuple[int, int]]) -> set[int]:
    uses = collections.defaultdict(list)
    for user, used in edges:
        uses[user].append(used)
    reached, pending = set(), list(roots)
    while pending:
        if (function := pending.pop()) not in reached:
            reached.add(function)
            pending += uses[function]
    return reached
