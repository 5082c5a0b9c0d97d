"""Keeps the programs that have passed every test case, and what z3 has said of them."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.program import Program

_KEPT_PER_COST = 4


@dataclasses.dataclass(frozen=True)
class Candidate:
    """A program with its cost. `rank` breaks ties in favour of the short and fast."""

    program: Program
    rank: tuple[int, int, int]

    @property
    def cost(self) -> int:
        return self.rank[0]


class Candidates:
    """A few programs of each cost, as places to start from and as candidates for a proof."""

    def __init__(self, engine: Engine, original: Program) -> None:
        self._engine = engine
        self._original = self.proved = self._ranked(original)
        self._by_cost: dict[int, list[Candidate]] = {}
        self._hard: set[Program] = set()
        self._refuted: set[Program] = set()

    def _ranked(self, program: Program) -> Candidate:
        score = self._engine.score(program)
        terms = score.terms
        return Candidate(program, (score.cost, terms["latency"] + terms["size"], terms["binsize"]))

    def add(self, program: Program) -> Candidate | None:
        """Returns the new candidate, or None if the program is known or wrong."""
        if program in self._refuted or not self._engine.score(program).passes:
            return None
        candidate = self._ranked(program)
        peers = self._by_cost.setdefault(candidate.cost, [])
        if candidate in peers:
            return None
        peers.append(candidate)
        if len(peers) > _KEPT_PER_COST:
            # The oldest goes, so that the rest keep drifting, unless it ranks best.
            peers.pop(int(peers[0] is min(peers, key=lambda peer: peer.rank)))
        return candidate

    def _all(self) -> list[Candidate]:
        candidates = [candidate for peers in self._by_cost.values() for candidate in peers]
        return sorted(candidates, key=lambda candidate: candidate.rank)

    def cheapest(self) -> Candidate:
        return min([self.proved, *self._all()[:1]], key=lambda candidate: candidate.rank)

    def unproved(self) -> list[Candidate]:
        """Returns the candidates that cost less than the best proved one, cheapest first."""
        return [candidate for candidate in self._all() if candidate.cost < self.proved.cost]

    def pick(self, rng: np.random.Generator) -> Candidate:
        """Returns a place to start: mostly among the cheapest, at times the target itself."""
        chance = rng.random()
        if chance < 0.1 or not self._by_cost:
            return self._original
        if chance < 0.3:
            return self.proved
        costs = sorted(self._by_cost)
        peers = self._by_cost[costs[min(rng.geometric(0.65), len(costs)) - 1]]
        return peers[rng.integers(len(peers))]

    def next_to_prove(self) -> Candidate | None:
        """Returns the best; after z3 has given up on some, one halfway to the proved best."""
        better = [candidate for candidate in self._all() if candidate.rank < self.proved.rank]
        hard = [candidate.cost for candidate in better if candidate.program in self._hard]
        untried = [candidate for candidate in better if candidate.program not in self._hard]
        if not untried or not hard or untried[0].cost < min(hard):
            return next(iter(untried), None)
        middle = (max(hard) + self.proved.cost) / 2
        cheaper = [candidate for candidate in untried if candidate.cost < self.proved.cost]
        return min(cheaper, key=lambda candidate: abs(candidate.cost - middle)) if cheaper else None

    def mark_proved(self, candidate: Candidate) -> None:
        self.proved = min(self.proved, candidate, key=lambda candidate: candidate.rank)

    def mark_hard(self, candidate: Candidate) -> None:
        self._hard.add(candidate.program)

    def mark_refuted(self, candidate: Candidate) -> None:
        """Drops `candidate`, and every other that the engine's new test case catches."""
        self._refuted.add(candidate.program)
        survivors = self._all()
        self._by_cost = {}
        for survivor in survivors:
            self.add(survivor.program)
