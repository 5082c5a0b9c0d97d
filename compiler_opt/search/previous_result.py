"""A policy that was tuned on an earlier state of the project, and what has changed since."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Collection, Mapping

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Failure
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.search.program import LinkResult
from compiler_opt.search.search import Change, Proposal, apply_changes
from compiler_opt.search.user_tests import UncheckedError
from compiler_opt.search.verifier import LinkVerifier, Verdict

# What the report calls the bytes that such a policy still saves.
KEPT = "kept"

_LOG = logging.getLogger(__name__)
# Enough links for halving to find two bad rules among a thousand.
_SALVAGE_LINKS = 40


@dataclasses.dataclass(frozen=True, eq=False)
class PreviousResult:
    """It takes the place of the starting policy, and of a checkpoint's.

    Attributes:
      edited: The functions to search first. With None, all are searched alike.
      callers: The functions that name each function.
      spare_seconds: The other functions are searched only if this much time is then left.
    """

    policy: Policy
    edited: frozenset[str] | None = None
    callers: Mapping[str, Collection[str]] = dataclasses.field(default_factory=dict)
    spare_seconds: float = 0.0

    def reverify(
        self, verifier: LinkVerifier, linked: LinkResult | Failure, deadline: Deadline
    ) -> None:
        """Keeps the policy, whose link is `linked`, or else those of its rules that hold.

        This may pass `deadline`. Where it cannot tell which rules hold it raises, since a rule
        that was not checked would be lost.
        """
        with verifier.guarding():
            verdict = verifier.submit(linked, KEPT, NEVER)
            if verdict and not salvage(
                verifier, self.policy, linked, verdict, deadline, _SALVAGE_LINKS
            ):
                raise UncheckedError(
                    "The time budget ran out while looking for the saved rules that still hold, "
                    "so they are left as they are. Raise --time_budget."
                )

    def focus(self, best: LinkResult) -> frozenset[str]:
        """Returns the edited functions, and those that they were inlined into."""
        found, pending = set(), list(self.edited or ())
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                if name not in best.functions or not best.functions[name].size:
                    pending += self.callers.get(name, ())
        return frozenset(found)


def salvage(
    verifier: LinkVerifier,
    policy: Policy,
    linked: LinkResult | Failure,
    verdict: Verdict,
    deadline: Deadline,
    sure_links: int = 0,
) -> bool:
    """Keeps the rules that hold, of a policy whose link was refused as a whole.

    Returns false if it ran out of time.
    """
    if not (rules := policy.rules.named):
        return True
    _LOG.info("Looking for the rules that still hold. With all: %s", verdict.reason)
    plain: Rules = verifier.policy.rules
    changes = [Change({KEPT: 1}, [rule.function], added=[rule]) for rule in rules]
    proposal = Proposal(changes, lambda some: apply_changes(plain, some))
    return verifier.settle(proposal, linked, deadline, sure_links, verdict.is_fault)
