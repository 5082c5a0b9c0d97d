"""What an environment steps: our own chain, or a search that calls in over gRPC."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import queue
from collections.abc import Callable, Collection

import numpy as np

from compiler_opt.core.errors import CompilerOptError, ConfigError
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.superopt import words
from compiler_opt.problems.superopt.cost import Cost
from compiler_opt.problems.superopt.engine import ChainConfig, Engine, Snapshot
from compiler_opt.problems.superopt.program import Program, format_program
from compiler_opt.problems.superopt.proposals import PoolMaker
from compiler_opt.problems.superopt.target import Target

# The middle of the range that the search draws from, per the cost of one instruction.
_BETA = 1.2


class SilentSearchError(CompilerOptError):
    """No outside search has called in time."""


@dataclasses.dataclass(frozen=True, eq=False)
class SearchState:
    """Where a search stands. `text` gives the code without its nops, until the next step."""

    code: list[words.Words]
    cost: float
    possible: np.ndarray
    text: Callable[[], str]


class OwnChain:
    """The engine's chain, started from the target."""

    def __init__(
        self, toolchain: Toolchain, target: Target, cost: Cost, transforms: Collection[str]
    ) -> None:
        self._engine = Engine(toolchain, target, cost)
        self._pools = PoolMaker(target, transforms)
        self._first_cases = self._engine.active
        self._best = target.program

    def reset(self, rng: np.random.Generator) -> SearchState:
        engine, start = self._engine, self._engine.target.program
        instruction_cost, _ = engine.cost_units()
        pools = self._pools.draw(start, rng, slack=4, scratch=1, bias=0.7)
        engine.set_active(self._first_cases)
        walk = ChainConfig(pools, _BETA / instruction_cost)
        engine.restart(start, walk, int(rng.integers(2**63)), (engine.original.cost, 2**62))
        self._best = start
        return self._report()

    def step(self, action: int, proposals: int) -> SearchState:
        self.advance(1 << action, proposals)
        return self._report()

    def advance(self, transforms: int, proposals: int) -> None:
        self._engine.advance(transforms, proposals)

    @property
    def best_cost(self) -> int:
        """Of the programs in this episode that passed every test case."""
        return self._engine.progress.best_cost

    def best(self) -> Program:
        return next(iter(self._engine.finds(latest=False)), self._best)

    def snapshot(self) -> tuple[Snapshot, Program]:
        return self._engine.snapshot(), self.best()

    def resume(self, snapshot: tuple[Snapshot, Program]) -> SearchState:
        self._engine.resume(snapshot[0])
        self._best = snapshot[1]
        return self._report()

    def close(self) -> None:
        pass

    def _report(self) -> SearchState:
        engine = self._engine
        return SearchState(
            words.words_of_chain(engine),
            engine.progress.cost,
            words.mask_of_chain(engine),
            lambda: format_program(engine.current()),
        )


class OutsideSearch:
    """Each call reports the outcome of the last action, and waits for the next."""

    def __init__(self, address: str, cost: Cost, patience_seconds: float) -> None:
        # grpc starts threads, which training's workers can do without.
        from compiler_opt.problems.superopt.service import ScheduleServer

        if {"binsize", "nongoal"}.intersection(cost.postfix):
            raise ConfigError(
                "binsize and nongoal are not known for an outside search's code. Leave them out "
                "of reward_function, and have the search count them in the cost that it reports."
            )
        self._cost, self.patience_seconds = cost, patience_seconds
        self._calls: queue.Queue[tuple[str, float, concurrent.futures.Future[int]]] = queue.Queue()
        self._waiting: tuple[SearchState, concurrent.futures.Future[int]] | None = None
        self._server = ScheduleServer(self._on_call, address)
        self.address = self._server.address

    def reset(self, rng: np.random.Generator) -> SearchState:
        """An episode starts with the call that the last one left unanswered, or the next."""
        if self._waiting and not self._waiting[1].cancelled():
            return self._waiting[0]
        if (report := self._next_call()) is None:
            raise SilentSearchError(
                f"No search called {self.address} within {self.patience_seconds:g} s. Start one, "
                "or raise the timeout."
            )
        return report

    def step(self, action: int, proposals: int) -> SearchState | None:
        """Returns None if the search has gone, or has stalled."""
        waiting, self._waiting = self._waiting, None
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            if waiting:
                waiting[1].set_result(action)
                return self._next_call()
        return None

    def close(self) -> None:
        self._server.close()

    def _on_call(self, code: str, cost: float) -> concurrent.futures.Future[int]:
        answer: concurrent.futures.Future[int] = concurrent.futures.Future()
        self._calls.put((code, cost, answer))
        return answer

    def _next_call(self) -> SearchState | None:
        try:
            while (call := self._calls.get(timeout=self.patience_seconds))[2].cancelled():
                pass
        except queue.Empty:
            return None
        text, reported, answer = call
        code = words.words_of_text(text)
        cost = self._cost.evaluate({**_static_terms(code), "correctness": reported})
        report = SearchState(
            code, cost, words.mask_of_words(code), lambda: words.without_nops(text)
        )
        self._waiting = report, answer
        return report


def _static_terms(code: list[words.Words]) -> dict[str, float]:
    forms = [each.form for each in code if not each.is_nop]
    # As in the engine, the closing `ret` counts.
    return {
        "size": len(forms) + 1,
        "measured": len(forms) + 1,
        "latency": sum(form.latency if form else 1 for form in forms) + 1,
        "sseavx": len({form.is_avx for form in forms if form and form.is_vector}) == 2,
    }
