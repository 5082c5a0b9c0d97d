"""Lets real links, the limits on stack and the user's own tests decide what a policy keeps."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import logging
from collections.abc import Sequence

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Failure
from compiler_opt.evaluation.link_checks.violation import Violation
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import EVERY, Rules
from compiler_opt.search.inspector import Inspector
from compiler_opt.search.mending import Mender
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Change, Option, Proposal
from compiler_opt.search.stack_limits import ChainLimit, max_frames, overgrown_frames
from compiler_opt.search.user_tests import UserTests

_LOG = logging.getLogger(__name__)
# Links that halving may spend on a round that is only no smaller. A wrong one gets all it needs.
_MAX_HALVINGS = 4
# Enough for halving to find two bad rules among a thousand.
_MAX_MENDING_LINKS = 40


@dataclasses.dataclass(frozen=True)
class Verdict:
    """Why a link is not kept. `is_fault` is false if it is only no smaller, or a frame grew."""

    reason: str
    is_fault: bool = False
    suspects: frozenset[str] = frozenset()


class LinkVerifier:
    """Holds the best link so far.

    Attributes:
      saved: The bytes that links have confirmed, by the kind of rule.
      dropped: The rules that broke the build, a check or the user's tests, with the reason.
    """

    def __init__(
        self,
        program: Program,
        baseline: LinkResult,
        start: Policy,
        tests: UserTests | None,
        chain_limit: ChainLimit | None = None,
    ) -> None:
        """`start` must build just as the baseline does."""
        assert start.safety is not None
        self._program = program
        self._tests = tests
        self._chain_limit = chain_limit
        self._inspector = Inspector(program, baseline)
        self.baseline = baseline
        self.best = self._plain = dataclasses.replace(baseline, policy=start)
        self.max_frames = max_frames(baseline, start.safety.max_frame_growth)
        self.saved: collections.Counter[str] = collections.Counter()
        self.dropped: dict[str, str] = {}
        self.links = 0

    @property
    def link_seconds(self) -> float:
        """How long it takes to confirm a change: a link, and the user's tests."""
        links = 2 if self._inspector.links_again else 1
        return links * self.best.seconds + (self._tests.seconds if self._tests else 0)

    @property
    def policy(self) -> Policy:
        assert self.best.policy is not None
        return self.best.policy

    def guarding(self) -> contextlib.AbstractContextManager[None]:
        """Within this block it judges saved rules, which a flaky or slow test is not to cost."""
        return self._tests.guarding() if self._tests else contextlib.nullcontext()

    def link(self, rules: Sequence[Rules], deadline: Deadline) -> list[LinkResult | Failure]:
        policies = [dataclasses.replace(self.policy, rules=each) for each in rules]
        results = self._program.link(policies, deadline)
        self.links += len(rules)
        return results

    def judge(self, linked: LinkResult | Failure, spares: bool = False) -> Verdict | None:
        """Returns None if `linked` should be the new best.

        With `spares`, a function that is to be kept fast must not have changed size.
        """
        if isinstance(linked, Failure):
            return Verdict(f"the build fails: {linked.message.splitlines()[0]}", is_fault=True)
        old, new = self.best.functions, linked.functions
        # Padding can hide a gain, which a later one may then add to.
        if (linked.cost, linked.code_bytes) >= (self.best.cost, self.best.code_bytes):
            return Verdict("it is no smaller")
        if spares and any(
            f.is_kept_fast and name in new and new[name].size != f.size for name, f in old.items()
        ):
            return Verdict("it changes a function that is to be left alone")
        if deep := overgrown_frames(linked, self.max_frames):
            return Verdict(deep.reason, suspects=deep.functions)
        return self._fault(linked)

    def _fault(self, linked: LinkResult) -> Verdict | None:
        if found := self._overgrown_chains(linked) or self._violation(linked):
            return Verdict(found.reason, is_fault=True, suspects=found.functions)
        if self._tests and (complaint := self._tests.complaint(linked.build.binary)):
            return Verdict(complaint, is_fault=True)
        return None

    def _violation(self, linked: LinkResult) -> Violation | None:
        old, new = self.best.functions, linked.functions
        found = self._inspector.violations(linked)
        named = frozenset(n for each in found for n in each.functions if n in old or n in new)
        return Violation(found[0].reason, named) if found else None

    def _overgrown_chains(self, linked: LinkResult) -> Violation | None:
        return self._chain_limit.violation(linked) if self._chain_limit else None

    def _overgrown(self, linked: LinkResult) -> Violation | None:
        return overgrown_frames(linked, self.max_frames) or self._overgrown_chains(linked)

    def submit(
        self, linked: LinkResult | Failure, kind: str, deadline: Deadline, spares: bool = False
    ) -> Verdict | None:
        """Keeps a link of whole-program choices if it is better, mending it if need be."""
        verdict, last = self.judge(linked, spares), self.links + _MAX_MENDING_LINKS

        def link(policy: Policy) -> LinkResult | Failure | None:
            if self.links >= last or deadline.remaining() < 1.2 * self.link_seconds:
                return None
            self.links += 1
            return self._program.link([policy], deadline)[0]

        if verdict and (verdict.is_fault or verdict.suspects) and isinstance(linked, LinkResult):
            is_deep = bool(self._overgrown(linked))
            mender = Mender(link, self._overgrown if is_deep else self._violation)
            mended = (
                mender.mend(linked, self.best, is_deep) if is_deep or verdict.suspects else None
            )
            if mended and not self.judge(mended, spares):
                linked, verdict = mended, None
                for rule, reason in mender.blamed.items():
                    self.drop(str(rule), reason)
        if verdict is None:
            assert isinstance(linked, LinkResult)
            self._keep(linked, [Change({kind: 1}, [])])
        return verdict

    def settle(
        self,
        proposal: Proposal,
        first: LinkResult | Failure,
        deadline: Deadline,
        sure_links: int = 0,
        seeks_fault: bool = False,
    ) -> bool:
        """Keeps as many of the changes as links bear out. `first` is the link of them all.

        It may make `sure_links` however late it is. Returns false if it ran out of time.
        With `seeks_fault` it checks even a link that is no smaller, lest a guilty change that is
        also costly take the others of its group with it.
        """
        kept: list[Change] = []
        pending = collections.deque([list(proposal.changes)])
        halvings, linked = 0, first
        while pending:
            group = pending.popleft()
            if len(group) < len(proposal.changes):
                ending, sure_links = NEVER if sure_links > 0 else deadline, sure_links - 1
                if ending.remaining() < 1.2 * self.link_seconds:
                    return False
                (linked,) = self.link([proposal.rules(kept + group)], ending)
            before, verdict = self.best, self.judge(linked)
            if seeks_fault and verdict and not verdict.is_fault and isinstance(linked, LinkResult):
                verdict = self._fault(linked) or verdict
            if verdict is None:
                assert isinstance(linked, LinkResult)
                self._keep(linked, group)
                kept += group
            elif len(group) == 1:
                if verdict.is_fault:
                    self.drop(str(group[0]), verdict.reason)
            elif innocent := _innocent(group, verdict, before, linked):
                if verdict.is_fault:
                    # The guilty are still to be told from the other suspects, and named.
                    cleared = set(map(id, innocent))
                    pending.appendleft([change for change in group if id(change) not in cleared])
                pending.appendleft(innocent)
            elif verdict.is_fault or (halvings := halvings + 1) <= _MAX_HALVINGS // 2:
                pending.extendleft([group[len(group) // 2 :], group[: len(group) // 2]])
        return True

    def may_retreat_to(self, linked: LinkResult | Failure) -> bool:
        """Says whether a larger link beats the baseline and passes every check."""
        best, saved = self.best, self.saved
        self.give_up()
        verdict = self.judge(linked)
        self.best, self.saved = best, saved
        return verdict is None

    def retreat_to(self, linked: LinkResult) -> None:
        """Makes the best a link that `may_retreat_to` has allowed."""
        saved = self.saved
        self.give_up()
        self._keep(linked, [Change(+saved, [])])

    def give_up(self) -> None:
        """Goes back to LLVM's own choices, under the limits that the best has."""
        assert self._plain.policy is not None
        plain = dataclasses.replace(self._plain.policy, safety=self.policy.safety)
        self.best = dataclasses.replace(self._plain, policy=plain)
        self.saved = collections.Counter()

    def credit(self, option: Option, saved: int) -> None:
        """Notes, beside the rule that an option has just changed, what that saved."""
        rules = tuple(
            dataclasses.replace(rule, saved=rule.saved + saved)
            if (rule.function, rule.kind) == (EVERY, option.kind)
            and option.word in rule.choice.split(",")
            else rule
            for rule in self.policy.rules.named
        )
        overrides = dataclasses.replace(self.policy.rules, named=rules)
        policy = dataclasses.replace(self.policy, rules=overrides)
        self.best = dataclasses.replace(self.best, policy=policy)

    def drop(self, rules: str, reason: str) -> None:
        _LOG.warning("Dropped `%s`: %s", rules, reason)
        self.dropped[rules] = reason

    def _keep(self, linked: LinkResult, changes: Sequence[Change]) -> None:
        """Shares the link's gain among the kinds of rule as the measurements did."""
        claims: collections.Counter[str] = collections.Counter()
        for change in changes:
            claims.update(change.gains)
        left, unshared = self.best.cost - linked.cost, claims.total()
        for kind, claim in claims.items():
            share = round(left * claim / unshared) if claim else 0
            self.saved[kind] += share
            left, unshared = left - share, unshared - claim
        self.best = linked


def _innocent(
    group: Sequence[Change], verdict: Verdict, before: LinkResult, after: LinkResult | Failure
) -> list[Change]:
    """Returns the changes that the link shows to be good; none if it shows all or none to be."""
    if (verdict.is_fault and not verdict.suspects) or isinstance(after, Failure):
        return []

    def size(linked: LinkResult, change: Change) -> int:
        return sum(linked.functions[n].size for n in change.functions if n in linked.functions)

    if verdict.suspects:
        good = [change for change in group if verdict.suspects.isdisjoint(change.functions)]
    else:
        good = [change for change in group if size(after, change) < size(before, change)]
    return good if len(good) < len(group) else []
