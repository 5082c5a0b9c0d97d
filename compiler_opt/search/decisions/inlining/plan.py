"""The inlining decisions that could be flipped, and the rules that flip them.

A flip's subject is the callee. Flipping every call to one finds the gains that come only when the
last call goes, and the callee with it.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from compiler_opt.compiler.rule_keys import is_site_rule, site_rule
from compiler_opt.policy.rules import EVERY, INLINE, KEEP, Rule, Rules, edited
from compiler_opt.search.blame import Blame
from compiler_opt.search.flip import Flip
from compiler_opt.search.kind import Plan
from compiler_opt.search.snapshot import Snapshot

# With this few calls, one answer decides whether the others can still remove the callee.
_FEW_SITES = 3


class InliningPlan(Plan):
    """With `holds_all`, a trial repeats every decision that it does not flip."""

    def __init__(self, snapshot: Snapshot, holds_all: bool = False) -> None:
        super().__init__(snapshot, snapshot.decisions["caller"])
        self._holds_all = holds_all

    @functools.cached_property
    def _disputed_sites(self) -> np.ndarray:
        """The sites in shared functions that modules answer differently, which no one rule fits."""
        sites, inline = self.snapshot.decisions["site"], self.snapshot.decisions["action"] != 0
        return np.intersect1d(sites[inline], sites[~inline])

    def flips(self) -> list[Flip]:
        groups: dict[tuple[int, bool], dict[int, list[int]]] = collections.defaultdict(dict)
        site_containers: dict[int, int] = {}
        callee_containers: dict[int, int] = collections.defaultdict(int)
        decisions = self.snapshot.decisions[["site", "caller", "callee", "action", "is_free"]]
        for row, (site, caller, callee, action, is_free) in enumerate(decisions.tolist()):
            if is_free and (containers := self.containers(caller)):
                # Modules that share a caller share its sites.
                groups[callee, not action].setdefault(site, []).append(row)
                site_containers[site] = containers
                callee_containers[callee] |= containers

        flips = []
        for (callee, inline), sites in groups.items():
            own = self.bit(callee)
            reads = own if inline else 0
            revives = 0 if callee in self.snapshot.sizes else own
            all_containers = callee_containers[callee] | own
            few = len(sites) + len(groups.get((callee, not inline), ())) <= _FEW_SITES
            # Keeping calls to a callee that stays anyway leaves it as it is.
            writes = own if inline else revives
            for site, rows in sites.items():
                writes |= site_containers[site]
                if len(sites) > 1:
                    touched = all_containers if few else site_containers[site] | revives
                    flips.append(Flip(callee, site, inline, tuple(rows), few, touched, reads))
            every_row = tuple(row for rows in sites.values() for row in rows)
            flips.append(Flip(callee, None, inline, every_row, True, writes, reads))
        return flips

    def _held(self, flips: Sequence[Flip]) -> np.ndarray:
        """Returns which of the snapshot's decisions to hold still while `flips` are made.

        Left to itself, the policy would react all over the module to the changed numbers of calls,
        and blur what each flip did. It still decides about new call sites, and about functions
        whose bodies the flips change.
        """
        decisions = self.snapshot.decisions
        if self._holds_all:
            return np.ones(len(decisions), bool)
        changed = Blame(self.snapshot)
        for caller in self.places[[row for flip in flips for row in flip.rows]].tolist():
            changed.add(caller, 1)
        free = {flip.subject for flip in flips if flip.site is not None and flip.exclusive}
        freed = np.isin(decisions["callee"], np.fromiter(free.union(changed.of), np.uint64))
        return ~(freed | np.isin(decisions["site"], self._disputed_sites))

    def rules(self, flips: Sequence[Flip], kept: Rules) -> Rules:
        sites, callees = dict(kept.sites), dict(kept.callees)
        for flip in flips:
            keys = self.snapshot.decisions["site"][list(flip.rows)].tolist()
            sites.update(dict.fromkeys(keys, flip.action))
            if flip.site is None:
                callees[flip.subject] = flip.action
        return dataclasses.replace(kept, sites=sites, callees=callees)

    def trial(
        self, flips: Sequence[Flip], kept: Rules, units: Sequence[slice] = (slice(None),)
    ) -> list[Rules]:
        held, rules = self._held(flips), self.rules(flips, kept)
        repeated = (_answers(self.snapshot.decisions[rows][held[rows]]) for rows in units)
        return [dataclasses.replace(rules, sites={**each, **rules.sites}) for each in repeated]

    def named(self, flip: Flip, kept: Rules, saved: int = 0) -> list[Rule]:
        names, first = self.snapshot.names, self.snapshot.decisions[flip.rows[0]]
        if flip.site is None and len(flip.rows) > 1:
            return [Rule(EVERY, INLINE if flip.action else KEEP, names[flip.subject], saved)]
        caller, rank = names[int(first["caller"])], int(first["rank"])
        return [site_rule(caller, names[flip.subject], rank, flip.action, saved)]

    def settled(self, kept: Rules, added: Sequence[Rule]) -> Rules:
        """Keeps a rule for one call only where the wider rules would answer otherwise."""
        rules = edited(kept.named, (), added)
        saved = {rule: rule.saved for rule in rules}
        wider = [rule for rule in rules if not is_site_rule(rule)]
        answers = {
            (r.function, r.choice): r.kind == INLINE for r in wider if r.kind in (INLINE, KEEP)
        }
        decisions, names, needed = self.snapshot.decisions, self.snapshot.names, set()
        decisions = decisions[~np.isin(decisions["site"], self._disputed_sites)]
        for _, source, target, rank, action, _, unprompted, is_free in decisions.tolist():
            caller, callee = names[source], names[target]
            scopes = ((caller, callee), (caller, EVERY), (EVERY, callee))
            if is_free and action != next((answers[s] for s in scopes if s in answers), unprompted):
                rule = site_rule(caller, callee, rank, action)
                needed.add(dataclasses.replace(rule, saved=saved.get(rule, 0)))
        return dataclasses.replace(kept, named=tuple(sorted([*wider, *needed])))

    def blame_reactions(self, blame: Blame, after: Snapshot, flips: Sequence[Flip]) -> None:
        """A flip changes how many calls a callee has, and so the answers about it elsewhere."""
        first, second = self.snapshot.decisions, after.decisions
        one, other = (each["site"] + each["action"] for each in (first, second))
        differing = np.concatenate([first[~np.isin(one, other)], second[~np.isin(other, one)]])
        pairs = list(dict.fromkeys(differing[["caller", "callee"]].tolist()))
        owners = {flip.subject: 1 << index for index, flip in enumerate(flips) if flip.exclusive}
        disturbed: dict[int, int] = collections.defaultdict(int)
        for caller, callee in pairs:
            disturbed[callee] |= blame.of[caller]
        for caller, callee in pairs:
            if not blame.of[caller]:
                blame.add(caller, owners.get(callee) or disturbed[callee])

    def counterparts(self, flip: Flip, after: Snapshot) -> tuple[list[int], list[int]]:
        """The features tell of earlier answers, so a whole callee's other side is other states."""
        if flip.site is not None or len(flip.rows) == 1:
            return [], []
        about = np.flatnonzero(after.decisions["callee"] == flip.subject)
        same = about[np.isin(after.decisions["caller"][about], self.places[list(flip.rows)])]
        return same.tolist(), after.decisions["caller"][same].tolist()


def _answers(decisions: np.ndarray) -> dict[int, bool]:
    return dict(zip(decisions["site"].tolist(), (decisions["action"] != 0).tolist(), strict=True))
