"""The outcome of a measuring compile: the decisions taken, and the bytes of each function."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.plugin.wire import Message

FUNCTION = np.dtype([("key", "u8"), ("fingerprint", "u8"), ("linkage", "u8")])
REFERENCE = np.dtype([("user", "u8"), ("used", "u8")])
COPY = np.dtype([("source", "u8"), ("target", "u8")])


@dataclasses.dataclass(frozen=True, eq=False)
class Snapshot:
    """One unit, or several. Functions go by their 64-bit keys.

    Attributes:
      decisions: The kind's own records, in the order in which they were taken.
      sizes: The bytes of each function that is left.
      shared: Those of them that the linker keeps once, however many modules have them.
      references: REFERENCE records: what keeps each discardable function alive.
      copies: A COPY record, in order, for each time that one function's body went into another.
      log: All that the compile reported. It is empty if the snapshot has travelled.
    """

    decisions: np.ndarray
    sizes: Mapping[int, int]
    shared: frozenset[int]
    references: np.ndarray
    copies: np.ndarray
    log: Message = dataclasses.field(default_factory=Message)

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def symbols(self) -> dict[int, str]:
        keys = self.log.array("functions", FUNCTION)["key"].tolist()
        return dict(zip(keys, self.log.words("symbols"), strict=True))

    @classmethod
    def linked(cls, units: Sequence[Snapshot]) -> Snapshot:
        """Joins units as a linker does: the first copy of a shared function wins."""
        sizes: dict[int, int] = {}
        for unit in units:
            for key, size in unit.sizes.items():
                if key not in unit.shared:
                    sizes[key] = sizes.get(key, 0) + size
                elif key not in sizes:
                    sizes[key] = size
        return cls(
            np.concatenate([unit.decisions for unit in units]),
            sizes,
            frozenset().union(*(unit.shared for unit in units)),
            np.concatenate([unit.references for unit in units]),
            np.concatenate([unit.copies for unit in units]),
        )
