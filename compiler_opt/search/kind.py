"""What the engine needs from a kind of decision."""

from __future__ import annotations

import abc
import collections
import dataclasses
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from compiler_opt.compiler.request import Request
from compiler_opt.compiler.wire import Message
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.rules import Rule, Rules, edited
from compiler_opt.search.blame import Blame
from compiler_opt.search.flip import Flip
from compiler_opt.search.snapshot import Snapshot


class Plan(abc.ABC):
    """The flips on offer from one snapshot, and the rules that make them.

    Attributes:
      places: The function in which each of the snapshot's decisions was taken.
    """

    def __init__(self, snapshot: Snapshot, places: np.ndarray) -> None:
        self.snapshot = snapshot
        self.places = places
        self._bits = {key: 1 << index for index, key in enumerate(snapshot.sizes)}
        self._containers = collections.defaultdict(int, self._bits)
        # A function is finished before it is copied, so one backward pass reaches every copy.
        for source, target in snapshot.copies[::-1].tolist():
            self._containers[source] |= self._containers[target]

    def bit(self, function: int) -> int:
        return self._bits.setdefault(function, 1 << len(self._bits))

    def containers(self, function: int) -> int:
        """Returns the remaining functions that hold a copy of this one's body, one bit each."""
        return self._containers[function]

    @abc.abstractmethod
    def flips(self) -> list[Flip]:
        """Returns every flip that could change the code that is left."""

    @abc.abstractmethod
    def rules(self, flips: Sequence[Flip], kept: Rules) -> Rules:
        """Returns `kept` and the rules of `flips`."""

    def trial(
        self, flips: Sequence[Flip], kept: Rules, units: Sequence[slice] = (slice(None),)
    ) -> list[Rules]:
        """Returns what to compile each unit under, given its rows, to measure `flips`."""
        return [self.rules(flips, kept)] * len(units)

    @abc.abstractmethod
    def named(self, flip: Flip, kept: Rules, saved: int = 0) -> list[Rule]:
        """Returns the flip as rules.txt would have it, on top of `kept`."""

    def settled(self, kept: Rules, added: Sequence[Rule]) -> Rules:
        """Returns the rules with which an ordinary compile takes the snapshot's decisions.

        The snapshot is that of a trial of flips on top of `kept`, and `added` names those flips.
        """
        return dataclasses.replace(kept, named=edited(kept.named, (), added))

    def blame_reactions(self, blame: Blame, after: Snapshot, flips: Sequence[Flip]) -> None:
        """Adds the functions in which the compiler decided otherwise because of the flips."""
        return

    def counterparts(self, flip: Flip, after: Snapshot) -> tuple[list[int], list[int]]:
        """Returns the rows of `after` that its label holds for too, and their places."""
        return [], []


class DecisionKind(Protocol):
    """One kind of yes-or-no decision, under one network. It travels to workers."""

    @property
    def compiler(self) -> Compiler: ...

    @property
    def spec(self) -> Spec | None:
        """Names the columns of `observations`. None if no network learns this kind."""

    def request(self, rules: Rules, seed: int | None, full: bool) -> Request:
        """Asks the plugin to compile under `rules`, and to log this kind's decisions.

        Unless `full`, the log needs no features and no names.
        """

    def decisions(self, log: Message) -> np.ndarray: ...

    def observations(self, log: Message) -> np.ndarray:
        """Returns [decisions, features], as a network for this kind takes them."""

    def margins(self, log: Message) -> np.ndarray | None:
        """Returns how much the network prefers yes at each decision, in logits."""

    def plan(self, snapshot: Snapshot) -> Plan: ...

    def order(
        self, flips: Sequence[Flip], margins: np.ndarray | None, rng: np.random.Generator
    ) -> list[Flip]:
        """Shuffles flips so that the promising ones tend to lead."""
