"""Skipping a pass of the optimiser for one function, as a kind of decision for the flip engine.

These passes run between inlinings, so skipping one can change the function's callers too.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.request import Request
from compiler_opt.compiler.tables import Table
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rule, Rules, edited
from compiler_opt.search.flip import Flip
from compiler_opt.search.kind import Plan
from compiler_opt.search.snapshot import Snapshot

RULE_KIND = "skip-ir"
# None of these lowers anything, and none is skipped where code depends on what is inlined.
# The numbers are the odds of trying each.
_PASSES = {
    "licm": 3,
    "gvn": 3,
    "earlycse": 2,
    "jumpthreading": 3,
    "looprotate": 1,
    "indvarsimplify": 2,
    "reassociate": 1,
    "correlatedvaluepropagation": 1,
    "slpvectorizer": 2,
    "loopidiomrecognize": 1,
    "memcpyopt": 1,
}
WORDS = list(_PASSES)
# SkipRecord, in Passes.cpp: a pass that changed a function, or was skipped there.
_DECISION = np.dtype([("function", "u8"), ("pass", "u4"), ("skipped", "u4")])


@dataclasses.dataclass(frozen=True, eq=False)
class IrSkipping:
    compiler: Compiler
    policy: Policy

    def request(self, rules: Rules, seed: int | None, full: bool) -> Request:
        request = self.compiler.request(dataclasses.replace(self.policy, rules=rules))
        return dataclasses.replace(request, uses_names=True, logged_passes=WORDS)

    def decisions(self, log: wire.Message) -> np.ndarray:
        return np.unique(log.array(Table.PASSES_DECISIONS, _DECISION))

    @property
    def spec(self) -> None:
        return None

    def observations(self, log: wire.Message) -> np.ndarray:
        return np.eye(len(WORDS))[self.decisions(log)["pass"]]

    def margins(self, log: wire.Message) -> np.ndarray:
        return np.log(list(_PASSES.values()))[self.decisions(log)["pass"]]

    def plan(self, snapshot: Snapshot) -> _SkippingPlan:
        return _SkippingPlan(snapshot, snapshot.decisions["function"])

    def order(
        self, flips: Sequence[Flip], margins: np.ndarray | None, rng: np.random.Generator
    ) -> list[Flip]:
        assert margins is not None
        odds = np.exp(margins[[flip.rows[0] for flip in flips]])
        return [flips[i] for i in np.argsort(rng.exponential(size=len(flips)) / odds)]


class _SkippingPlan(Plan):
    def flips(self) -> list[Flip]:
        rows: dict[tuple[int, int, int], list[int]] = {}
        for row, decision in enumerate(self.snapshot.decisions.tolist()):
            rows.setdefault(decision, []).append(row)
        return [
            Flip(
                key, key ^ (index + 1) << 1, not skipped, tuple(own), False, self.containers(key), 0
            )
            for (key, index, skipped), own in rows.items()
            if self.containers(key) and key in self.snapshot.names
        ]

    def named(self, flip: Flip, kept: Rules, saved: int = 0) -> list[Rule]:
        name = self.snapshot.names[flip.subject]
        word = WORDS[self.snapshot.decisions["pass"][flip.rows[0]]]
        old = [rule for rule in kept.named if (rule.function, rule.kind) == (name, RULE_KIND)]
        words = {each for rule in old for each in rule.choice.split(",")} - {"none"} ^ {word}
        saved += sum(rule.saved for rule in old)
        return [Rule(name, RULE_KIND, ",".join(sorted(words)) or "none", saved)]

    def rules(self, flips: Sequence[Flip], kept: Rules) -> Rules:
        added = {rule.slot: rule for flip in flips for rule in self.named(flip, kept)}
        return dataclasses.replace(kept, named=edited(kept.named, (), list(added.values())))
