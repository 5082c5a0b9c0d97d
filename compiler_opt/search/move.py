"""The choices that the engine may try on one function. Each kind's C++ lists its own."""

from __future__ import annotations

import dataclasses
import enum


class Trait(enum.IntFlag):
    """Move::Trait, in Moves.h. With none of the first four, a move is for every target."""

    X86 = 1
    AARCH64 = 2
    ARM = 4
    RISCV = 8
    SLOWER = 16
    NEEDS_TRIAL = 32


_TARGETS = Trait.X86 | Trait.AARCH64 | Trait.ARM | Trait.RISCV


@dataclasses.dataclass(frozen=True)
class Move:
    """`action` is a kind of rule, a space, a sign and a word.

    The sign is + to add the word, = to start afresh with it, ~ to add it with a new seed, and - to
    take any word out.
    """

    action: str
    traits: int = 0

    @property
    def kind(self) -> str:
        return self.action.partition(" ")[0]

    @property
    def word(self) -> str:
        return self.action.partition(" ")[2][1:]

    @property
    def takes_seed(self) -> bool:
        return " ~" in self.action

    def is_for(self, architecture: str, allow_slower: bool) -> bool:
        targets = self.traits & _TARGETS
        is_ours = not targets or targets & Trait.__members__.get(architecture.upper(), 0)
        return bool(is_ours) and (allow_slower or not self.traits & Trait.SLOWER)
