"""Looks for the least to take from a policy, so that its link keeps to the limits on stack."""

from __future__ import annotations

import collections
import dataclasses
import logging
from collections.abc import Callable, Collection, Sequence

from compiler_opt.core.executor import Failure
from compiler_opt.evaluation.link_checks.violation import Violation
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import EVERY, KEEP, NONE, Rule, edited
from compiler_opt.search.program import LinkResult

_LOG = logging.getLogger(__name__)
_LISTED = 3
_MAY_SPILL = {"add", "skip", "schedule", "registers", "rewrite"}
# Mending the deepest chain may bare the next.
_MAX_RESTRAINTS = 6


@dataclasses.dataclass
class Mender:
    """`link` returns None once there is no time for another.

    Attributes:
      objection: Says what is wrong with a link, and in which functions.
      blamed: The rules that links have shown to be at fault, with the reason.
    """

    link: Callable[[Policy], LinkResult | Failure | None]
    objection: Callable[[LinkResult], Violation | None]
    blamed: dict[Rule, str] = dataclasses.field(default_factory=dict)

    def mend(self, linked: LinkResult, best: LinkResult, may_drop: bool) -> LinkResult | None:
        """Returns a link with no objection. It `may_drop` rules that `best` does not have."""
        assert linked.policy is not None and best.policy is not None
        if (mended := self._restrain(linked)) or not may_drop:
            return mended
        rules = sorted(set(linked.policy.rules.named) - set(best.policy.rules.named))
        bare = _edited(linked.policy, removed=rules)
        if bare.networks != best.policy.networks:
            first = self.link(bare) if rules else None
        else:
            # The trial of a single option has nothing to be told from.
            first = best if len(rules) > 1 else None
        return self._sift(linked, first, rules) if isinstance(first, LinkResult) else None

    def _restrain(self, linked: LinkResult) -> LinkResult | None:
        """Adds rules that leave the functions at fault to LLVM."""
        for _ in range(_MAX_RESTRAINTS):
            if not (found := self.objection(linked)):
                return linked
            assert linked.policy is not None
            if not (added := _restraints(linked.policy, found.functions)):
                return None
            names = ", ".join(sorted(found.functions)[:_LISTED])
            _LOG.info("Linking again, as %s: %s", found.reason, names)
            if not isinstance(again := self.link(_edited(linked.policy, added=added)), LinkResult):
                return None
            linked = again
        return None if self.objection(linked) else linked

    def _sift(self, linked: LinkResult, first: LinkResult, rules: list[Rule]) -> LinkResult | None:
        """`linked` has all the rules and `first` none. Puts back those that do no harm."""
        if not (kept := self._restrain(first)):
            return None
        found, pending = self.objection(linked), collections.deque[Sequence[Rule]]([rules])
        if found and kept is first:
            pending = collections.deque(self._narrowed(rules, found))
        while pending:
            assert kept.policy is not None
            group = pending.popleft()
            if (tried := self.link(_edited(kept.policy, added=group))) is None:
                return None
            if isinstance(tried, Failure):
                found = Violation(f"the build fails: {tried.message.splitlines()[0]}")
            elif not (found := self.objection(tried)):
                kept = tried
                continue
            pending.extendleft(reversed(self._narrowed(group, found)))
        return kept

    def _narrowed(self, rules: Sequence[Rule], found: Violation) -> list[Sequence[Rule]]:
        """Blames a lone rule. Parts those of other functions from the rest, or else halves them."""
        if len(rules) == 1:
            self.blamed[rules[0]] = found.reason
            return []
        suspects = {EVERY, *found.functions}
        others = [rule for rule in rules if rule.function not in suspects]
        if 0 < len(others) < len(rules):
            return [others, sorted(set(rules) - set(others))]
        return [rules[: len(rules) // 2], rules[len(rules) // 2 :]]


def _edited(policy: Policy, removed: Sequence[Rule] = (), added: Sequence[Rule] = ()) -> Policy:
    return policy.with_rules(edited(policy.rules.named, removed, added))


def _restraints(policy: Policy, suspects: Collection[str]) -> list[Rule]:
    """First against spills, then against other functions' locals. None replaces a rule."""
    taken = {rule.slot for rule in policy.rules.named}
    common = {rule.kind for rule in policy.rules.named if rule.function == EVERY}
    kinds = _MAY_SPILL if policy.functions or policy.rewrites else _MAY_SPILL & common
    own_code = [Rule(name, kind, NONE) for name in suspects for kind in kinds]
    no_inlining = [Rule(name, KEEP, EVERY) for name in suspects]
    unused = ([rule for rule in some if rule.slot not in taken] for some in (own_code, no_inlining))
    return next(filter(None, unused), [])
