"""A flip, and how those that cannot interfere are packed into one compile."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable


@dataclasses.dataclass(frozen=True)
class Flip:
    """Another answer to one decision, or to every decision about one subject.

    Attributes:
      subject: The key of the function that the decisions are about.
      site: The decision's key; None for all about the subject.
      action: The new answer.
      rows: The snapshot's decisions that change.
      exclusive: Whether other decisions about the subject may change too.
      writes: The functions that it can change, one bit each.
      reads: The functions whose body it copies.
    """

    subject: int
    site: int | None
    action: bool
    rows: tuple[int, ...]
    exclusive: bool
    writes: int
    reads: int

    @property
    def key(self) -> int:
        return (self.subject if self.site is None else self.site) ^ self.action


def pack(flips: Iterable[Flip], num_batches: int) -> list[list[Flip]]:
    """Puts each flip, in order, in the first batch where it meets no other; or leaves it out."""
    batches: list[list[Flip]] = [[] for _ in range(num_batches)]
    written, read = [0] * num_batches, [0] * num_batches
    owned: list[set[int]] = [set() for _ in range(num_batches)]
    touched: list[set[int]] = [set() for _ in range(num_batches)]
    for flip in flips:
        used = flip.writes | flip.reads
        for index in range(num_batches):
            if used & written[index] or flip.writes & read[index]:
                continue
            if flip.subject in (touched if flip.exclusive else owned)[index]:
                continue
            batches[index].append(flip)
            written[index] |= flip.writes
            read[index] |= flip.reads
            touched[index].add(flip.subject)
            if flip.exclusive:
                owned[index].add(flip.subject)
            break
    return [batch for batch in batches if batch]
