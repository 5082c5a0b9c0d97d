"""The search: many short chains, whose candidates are proved or refuted as they come."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import logging
import math
import time
from collections.abc import Callable

import numpy as np

from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt import isa
from compiler_opt.problems.superopt.candidates import Candidate, Candidates
from compiler_opt.problems.superopt.cost import Cost
from compiler_opt.problems.superopt.engine import ChainConfig, Engine
from compiler_opt.problems.superopt.program import Instruction, Program
from compiler_opt.problems.superopt.proof import FULL_EFFORT, Prover
from compiler_opt.problems.superopt.proposals import TRANSFORMS, PoolMaker, transform_bits
from compiler_opt.problems.superopt.target import Target

_LOG = logging.getLogger(__name__)

# Makes so many proposals on an engine, choosing their transforms.
Steering = Callable[[Engine, int, np.random.Generator], None]

_SHORTEST_CHAIN = 20_000
# The clock is read between slices of a chain.
_SLICE = 20_000
# Of the time, what is kept for a last, long attempt at a proof.
_PROOF_SHARE = 0.2


def uniform(engine: Engine, count: int, rng: np.random.Generator) -> None:
    engine.advance(transform_bits(TRANSFORMS), count)


@dataclasses.dataclass(frozen=True)
class SearchConfig:
    """The search ends at the first limit that it meets.

    Attributes:
      seconds: On `clock`, proofs included.
      patience: Proposals since the cost last fell.
      num_workers: Chains that run at once, each on a thread.
      proof_effort: For the last attempt at a proof. Those on the way get a twentieth.
    """

    seconds: float = 60.0
    max_proposals: float = math.inf
    patience: float = 50e6
    seed: int = 0
    num_cases: int = 32
    num_workers: int = 1
    proof_effort: int = FULL_EFFORT
    steering: Steering = uniform
    clock: Callable[[], float] = time.monotonic


@dataclasses.dataclass(frozen=True)
class SearchResult:
    """`proved` is at worst the target. `tested` is cheaper, and neither proved nor refuted."""

    proved: Candidate
    tested: Candidate | None
    proposals: int
    counterexamples: int
    seconds: float
    stopped_by: str


@dataclasses.dataclass(frozen=True)
class _ChainPlan:
    start: Program
    walk: ChainConfig
    proposals: int
    seed: int
    from_scratch: bool


def luby(index: int) -> int:
    """Returns 1, 1, 2, 1, 1, 2, 4, ... for 1, 2, 3, ...: restart lengths that suit any problem."""
    while index & (index + 1):
        index -= (1 << (index.bit_length() - 1)) - 1
    return (index + 1) // 2


class Search:
    def __init__(self, toolchain: Toolchain, target: Target, cost: Cost, config: SearchConfig):
        self._config = config
        self._started = config.clock()
        self._engines = [
            Engine(toolchain, target, cost, config.seed, config.num_cases)
            for _ in range(config.num_workers)
        ]
        self.engine = self._engines[0]
        self._rng = np.random.default_rng(config.seed)
        self._pools = PoolMaker(target)
        self._prover = Prover(target, self._seconds_left)
        self._quick_effort = config.proof_effort // 20
        tidied = self.engine.without_dead_code(target.program)
        same = tidied == target.program or self._prover.prove(tidied, self._quick_effort).proved
        self._candidates = Candidates(self.engine, tidied if same else target.program)
        self._units = self.engine.cost_units()
        self._attempts = self._counterexamples = self._improved_at = 0
        self._interrupted = False
        # Each proof that z3 gives up on doubles the wait for the next.
        self._next_proof_at = self._proof_wait = 0
        self._fresh: list[Candidate] = []

    def run(self) -> SearchResult:
        """Ctrl-C ends the search, and keeps what it has found."""
        with concurrent.futures.ThreadPoolExecutor(len(self._engines)) as threads:
            try:
                while not (stopped_by := self._reason_to_stop()):
                    attempts = [self._plan() for _ in self._engines]
                    # The first chain runs here, where Ctrl-C arrives.
                    others = threads.map(self._walk, self._engines[1:], attempts[1:])
                    self._walk(self.engine, attempts[0])
                    list(others)
                    for engine, attempt in zip(self._engines, attempts, strict=True):
                        self._collect(engine, attempt)
                    self._prove_some()
                self._prove_last()
            except KeyboardInterrupt:
                self._interrupted, stopped_by = True, "interrupt"
        return SearchResult(
            self._candidates.proved,
            next(iter(self._candidates.unproved()), None),
            self._proposals(),
            self._counterexamples,
            self._config.clock() - self._started,
            stopped_by,
        )

    def _proposals(self) -> int:
        return sum(engine.progress.proposals for engine in self._engines)

    def _seconds_left(self) -> float:
        return self._started + self._config.seconds - self._config.clock()

    def _out_of_time(self) -> bool:
        kept = _PROOF_SHARE * min(self._config.seconds, 300) if self._candidates.unproved() else 0
        return self._seconds_left() <= kept

    def _reason_to_stop(self) -> str | None:
        if self._proposals() >= self._config.max_proposals:
            return "max_proposals"
        if self._proposals() - self._improved_at >= self._config.patience:
            return "patience"
        return "time_budget" if self._out_of_time() else None

    def _plan(self) -> _ChainPlan:
        """Chains take turns to refine a program that is right, and to start from nothing."""
        rng, (instruction_cost, error_cost) = self._rng, self._units
        self._attempts += 1
        proposals = _SHORTEST_CHAIN * luby((self._attempts + 1) // 2)
        from_scratch = self._attempts % 2 == 0 and not self._fresh

        def between(low: float, high: float) -> float:
            return math.exp(rng.uniform(math.log(low), math.log(high)))

        if from_scratch:
            longest = max(2, min(len(self._candidates.cheapest().program), 8))
            length = int(rng.integers(2, longest + 3))
            start: Program = (Instruction(isa.form_named("nop")),) * length
            pools = self._pools.draw(start, rng, slack=2, scratch=int(rng.integers(3)), bias=1.2)
            walk = ChainConfig(pools, beta=between(0.03, 1) / error_cost)
        else:
            start = (self._fresh.pop() if self._fresh else self._candidates.pick(rng)).program
            slack, scratch = int(rng.integers(2, 8)), int(rng.integers(3))
            pools = self._pools.draw(start, rng, slack=slack, scratch=scratch, bias=0.7)
            strictness = math.ceil(between(0.5, 16) * instruction_cost / error_cost)
            walk = ChainConfig(pools, between(0.4, 3) / instruction_cost, strictness)
            proposals *= 2
        share = (self._config.max_proposals - self._proposals()) / len(self._engines)
        proposals = math.ceil(min(proposals, share))
        return _ChainPlan(start, walk, proposals, int(rng.integers(2**63)), from_scratch)

    def _walk(self, engine: Engine, attempt: _ChainPlan) -> None:
        engine.restart(attempt.start, attempt.walk, attempt.seed)
        rng = np.random.default_rng(attempt.seed)
        # Policies learn to refine code, and have never seen a chain start from nothing.
        steering = uniform if attempt.from_scratch else self._config.steering
        for done in range(0, attempt.proposals, _SLICE):
            if self._interrupted or self._seconds_left() <= 0:
                return
            steering(engine, min(_SLICE, attempt.proposals - done), rng)

    def _collect(self, engine: Engine, attempt: _ChainPlan) -> None:
        before = self._candidates.cheapest().cost
        added = list(filter(None, map(self._candidates.add, engine.finds())))
        if attempt.from_scratch:
            self._fresh += added[:1]
        if self._candidates.cheapest().cost < before:
            self._improved_at = self._proposals()

    def _prove_some(self) -> None:
        while self._proposals() >= self._next_proof_at and not self._out_of_time():
            candidate = self._candidates.next_to_prove()
            if candidate is None:
                return
            if not self._settle(candidate, self._quick_effort):
                self._proof_wait = 2 * self._proof_wait + 250_000
                self._next_proof_at = self._proposals() + self._proof_wait

    def _prove_last(self) -> None:
        """Tries hard on the cheapest, after a quick try on those that may stand in for it."""
        for _ in range(4):
            if self._seconds_left() > 0 and (candidate := self._candidates.next_to_prove()):
                self._settle(candidate, self._quick_effort)
        while self._seconds_left() > 0 and (unproved := self._candidates.unproved()):
            if not self._settle(unproved[0], self._config.proof_effort):
                return

    def _settle(self, candidate: Candidate, effort: int) -> bool:
        """Returns whether z3 proved or refuted `candidate`."""
        outcome = self._prover.prove(candidate.program, effort)
        if outcome.proved:
            if candidate.cost < self._candidates.proved.cost:
                self._improved_at = self._proposals()
                elapsed = self._config.clock() - self._started
                _LOG.info("%6.1f s  cost %d, proved", elapsed, candidate.cost)
            self._candidates.mark_proved(candidate)
        elif outcome.counterexample is None:
            self._candidates.mark_hard(candidate)
            return False
        else:
            self._counterexamples += 1
            for engine in self._engines:
                engine.add_counterexample(outcome.counterexample)
            self._candidates.mark_refuted(candidate)
            self._fresh.clear()
        return True
