"""Inlining, as a kind of decision for the flip engine."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from compiler_opt.compiler import protocol
from compiler_opt.compiler.request import InlinerFlag, Request
from compiler_opt.compiler.tables import Table
from compiler_opt.compiler.wire import Message
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.search.attribution import Measured, measure
from compiler_opt.search.decisions.inlining.plan import InliningPlan
from compiler_opt.search.flip import Flip, pack
from compiler_opt.search.probe import Prober
from compiler_opt.search.snapshot import Snapshot


@dataclasses.dataclass(frozen=True)
class FlipSampling:
    """Where a module's compiles are spent.

    Attributes:
      compiles: The most compiles with flips, after the one without.
      min_flips_per_kilobyte: Of the module's code. A sparser compile, but the first, is skipped.
      doubt: Logits over which the chance of trying a decision falls by a factor of e.
      curiosity: The chance of trying a decision that the policy is sure of, against a toss-up.
      thrift: How strongly flips that touch few functions are preferred, as an exponent.
      whole_callee: How much likelier a flip of a whole callee is than one of a single call.
    """

    compiles: int = 8
    min_flips_per_kilobyte: float = 0.6
    doubt: float = 1.5
    curiosity: float = 0.03
    thrift: float = 1.0
    whole_callee: float = 4.0


@dataclasses.dataclass(frozen=True, eq=False)
class Inlining:
    """Inlining under `policy`'s network, or else the heuristic.

    Attributes:
      extra: Modes that add to the logs.
      guide: A network that decides nothing, but says which flips to try first.
      logged: The features of `observations`, if not just those of the network.
    """

    compiler: Compiler
    policy: Policy | None
    extra: InlinerFlag = InlinerFlag.LOG_DECISIONS
    sampling: FlipSampling = dataclasses.field(default_factory=FlipSampling)
    guide: Network | None = None
    logged: Spec | None = None

    def request(self, rules: Rules, seed: int | None, full: bool) -> Request:
        mode = self.extra | InlinerFlag.LOG_DECISIONS | (0 if full else InlinerFlag.OMIT_FEATURES)
        return self.compiler.request(self.policy, mode, seed, rules)

    def decisions(self, log: Message) -> np.ndarray:
        return log.array(Table.INLINING_DECISIONS, protocol.DECISION)

    @property
    def spec(self) -> Spec:
        return self.logged or (self._network or self.compiler).spec

    @property
    def _network(self) -> Network | None:
        return self.guide or (self.policy.network if self.policy else None)

    def observations(self, log: Message) -> np.ndarray:
        return protocol.read_log(log).observations_for(self.spec)

    def margins(self, log: Message) -> np.ndarray | None:
        if (network := self._network) is None:
            return None
        logits = network.logits(protocol.read_log(log).observations_for(network.spec))
        return logits[:, 1] - logits[:, 0]

    def plan(self, snapshot: Snapshot) -> InliningPlan:
        return InliningPlan(snapshot)

    def order(
        self, flips: Sequence[Flip], margins: np.ndarray | None, rng: np.random.Generator
    ) -> list[Flip]:
        odds = self.sampling
        weights = np.where([flip.site is None for flip in flips], float(odds.whole_callee), 1.0)
        weights /= np.array([flip.writes.bit_count() for flip in flips]) ** odds.thrift
        if margins is not None:
            margin = margins[[flip.rows[0] for flip in flips]]
            # A guide is sure of the answer that was given only where it agrees with it.
            against = np.where([flip.action for flip in flips], -margin, margin)
            certainty = np.maximum(against, 0) if self.guide else np.abs(margin)
            weights *= odds.curiosity + np.exp(-certainty / odds.doubt)
        return [flips[i] for i in np.argsort(rng.exponential(size=len(flips)) / weights)]


def flip_alone(
    prober: Prober, before: Snapshot, flips: Sequence[Flip], compiles: int
) -> Iterator[Measured]:
    """Measures as many flips as fit in `compiles`, with every other decision held still."""
    measured = measure(prober, InliningPlan(before, holds_all=True), pack(flips, compiles))
    return (each for each in measured if each.effect is not None)


def callee_symbol(before: Snapshot, measured: Measured) -> str:
    """Returns an empty name if neither compile left the callee."""
    return (measured.after.symbols() | before.symbols()).get(measured.flip.subject, "")
