"""The outcome of a measuring compile: the decisions taken, and the bytes of each function."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.compiler.tables import Table
from compiler_opt.compiler.wire import Message

FUNCTION = np.dtype(
    [
        *[("key", "u8"), ("fingerprint", "u8"), ("linkage", "u4")],
        *[("left_alone", "u2"), ("kept_fast", "u2")],
    ]
)
REFERENCE = np.dtype([("user", "u8"), ("used", "u8")])
COPY = np.dtype([("source", "u8"), ("target", "u8")])


@dataclasses.dataclass(frozen=True, eq=False)
class Snapshot:
    """One unit, or several. Functions go by their 64-bit keys.

    Attributes:
      decisions: The kind's own records, in the order in which they were taken.
      sizes: The bytes of each function that is left.
      shared: Those of them that the linker keeps once, however many modules have them.
      imported: Those that are defined elsewhere, and whose size is that of importing them.
      references: REFERENCE records: what keeps each function alive. A user of 0 is data.
      copies: A COPY record, in order, for each time that one function's body went into another.
      frames: The bytes of stack that each function takes.
      names: What rules call the functions, if the compile was asked.
      log: All that the compile reported. It is empty if the snapshot has travelled.
    """

    decisions: np.ndarray
    sizes: Mapping[int, int]
    shared: frozenset[int]
    imported: frozenset[int]
    references: np.ndarray
    copies: np.ndarray
    frames: Mapping[int, int]
    names: Mapping[int, str]
    log: Message = dataclasses.field(default_factory=Message)

    @property
    def total(self) -> int:
        return sum(self.sizes.values())

    def symbols(self) -> dict[int, str]:
        keys = self.log.array(Table.FUNCTIONS, FUNCTION)["key"].tolist()
        return dict(zip(keys, self.log.words(Table.SYMBOLS), strict=True))

    @classmethod
    def linked(cls, units: Sequence[Snapshot]) -> Snapshot:
        """Joins units as a linker does: the first copy of a shared function wins."""
        if len(units) == 1:
            return units[0]
        sizes: dict[int, int] = {}
        imports: dict[int, int] = {}
        for unit in units:
            for key, size in unit.sizes.items():
                if key in unit.imported:
                    imports[key] = size
                elif key not in unit.shared or key not in sizes:
                    sizes[key] = sizes.get(key, 0) + size
        imported = frozenset(imports.keys() - sizes.keys())
        return cls(
            np.concatenate([unit.decisions for unit in units]),
            sizes | {key: imports[key] for key in imports if key in imported},
            frozenset().union(*(unit.shared for unit in units)),
            imported,
            np.concatenate([unit.references for unit in units]),
            np.concatenate([unit.copies for unit in units]),
            {key: frame for unit in units[::-1] for key, frame in unit.frames.items()},
            {key: name for unit in units for key, name in unit.names.items()},
        )
