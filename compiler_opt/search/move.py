"""A choice to try on one function."""

from __future__ import annotations

import dataclasses
import enum


class Edit(enum.Enum):
    """How a move changes the list of words that a function has for a kind of rule."""

    # Puts the word in, or takes it out.
    TOGGLE = enum.auto()
    APPEND = enum.auto()
    # Appends the word with a new seed, so it can be tried again and again.
    RESEED = enum.auto()
    # Starts the list afresh with the word.
    RESTART = enum.auto()
    # Takes any one word out.
    DROP = enum.auto()


@dataclasses.dataclass(frozen=True)
class Move:
    """A choice to try on one function at a time.

    Attributes:
      kind: The kind of rule.
      prior: The bytes that it is expected to save in a kilobyte of code.
      is_watched: Whether the word is a pass of the code generator, and the move is pointless where
        that pass changes nothing.
      is_learned: Whether a network may make it, with no link to check the result.
    """

    kind: str
    word: str
    edit: Edit
    prior: float
    is_watched: bool = False
    is_learned: bool = True
