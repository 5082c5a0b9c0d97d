"""Finds the decisions that could be reversed, and packs those that cannot interfere together."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from compiler_opt.decisions.inlining.snapshot import Snapshot
from compiler_opt.policy.policy import Overrides

# With this few calls, one answer decides whether the others can still remove the callee.
_FEW_SITES = 3


@dataclasses.dataclass(frozen=True)
class Flip:
    """A reversal of one decision, or of every decision about a callee.

    The second kind finds the gains that come only when the last call goes, and the callee with it.

    Attributes:
      site: The call site's key; None for the whole callee.
      inline: The new answer.
      rows: The snapshot's decisions that change.
      owns_callee: Whether the callee's other calls may change too.
      writes: The functions that it can change, one bit each.
      reads: The functions whose body it copies.
    """

    callee: int
    site: int | None
    inline: bool
    rows: tuple[int, ...]
    owns_callee: bool
    writes: int
    reads: int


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

    def order(
        self, flips: Sequence[Flip], margins: np.ndarray | None, rng: np.random.Generator
    ) -> list[Flip]:
        """Shuffles flips so that those that are cheap, or that the policy doubts, tend to lead.

        `margins` holds the network's margin at each of the snapshot's decisions.
        """
        weights = np.where([flip.site is None for flip in flips], float(self.whole_callee), 1.0)
        weights /= np.array([flip.writes.bit_count() for flip in flips]) ** self.thrift
        if margins is not None:
            certainty = np.abs(margins[[flip.rows[0] for flip in flips]])
            weights *= self.curiosity + np.exp(-certainty / self.doubt)
        return [flips[i] for i in np.argsort(rng.exponential(size=len(flips)) / weights)]


class FlipPlanner:
    """Plans compiles that differ from a snapshot by many independent flips."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._bits = {key: 1 << index for index, key in enumerate(snapshot.sizes)}
        self._homes = collections.defaultdict(int, self._bits)
        self._copied_into = collections.defaultdict(set)
        inlined = snapshot.decisions[snapshot.decisions["inlined"] != 0][::-1]
        # Callees are finished before their callers, so one backward pass reaches every home.
        for caller, callee in zip(
            inlined["caller"].tolist(), inlined["callee"].tolist(), strict=True
        ):
            self._homes[callee] |= self._homes[caller]
            self._copied_into[callee].add(caller)

    def bit(self, function: int) -> int:
        return self._bits.setdefault(function, 1 << len(self._bits))

    def homes(self, function: int) -> int:
        """Returns the remaining functions that hold a copy of this one's body, one bit each."""
        return self._homes[function]

    def flips(self) -> list[Flip]:
        """Returns every flip that could change the code that is left."""
        groups: dict[tuple[int, bool], dict[int, list[int]]] = collections.defaultdict(dict)
        site_homes: dict[int, int] = {}
        callee_homes: dict[int, int] = collections.defaultdict(int)
        for row, (site, caller, callee, action, _) in enumerate(self._snapshot.decisions.tolist()):
            if homes := self._homes[caller]:
                # Modules that share a caller share its sites.
                groups[callee, not action].setdefault(site, []).append(row)
                site_homes[site] = homes
                callee_homes[callee] |= homes

        flips = []
        for (callee, inline), sites in groups.items():
            own = self.bit(callee)
            reads = own if inline else 0
            revives = 0 if callee in self._snapshot.sizes else own
            all_homes = callee_homes[callee] | own
            few = len(sites) + len(groups.get((callee, not inline), ())) <= _FEW_SITES
            # Keeping calls to a callee that stays anyway leaves it as it is.
            writes = own if inline else revives
            for site, rows in sites.items():
                writes |= site_homes[site]
                if len(sites) > 1:
                    touched = all_homes if few else site_homes[site] | revives
                    flips.append(Flip(callee, site, inline, tuple(rows), few, touched, reads))
            every_row = tuple(row for rows in sites.values() for row in rows)
            flips.append(Flip(callee, None, inline, every_row, True, writes, reads))
        return flips

    def held(self, flips: Sequence[Flip]) -> np.ndarray:
        """Returns which of the snapshot's decisions to hold still while `flips` are made.

        Left to itself, the policy would react all over the module to the changed numbers of calls,
        and blur what each flip did. It still decides about new call sites, and about functions
        whose bodies the flips change.
        """
        decisions = self._snapshot.decisions
        rows = [row for flip in flips for row in flip.rows]
        pending, free = decisions["caller"][rows].tolist(), set()
        while pending:
            function = pending.pop()
            if function not in free:
                free.add(function)
                pending.extend(self._copied_into.get(function, ()))
        free.update(flip.callee for flip in flips if flip.site is not None and flip.owns_callee)
        freed = np.isin(decisions["callee"], np.fromiter(free, np.uint64))
        return ~(freed | np.isin(decisions["site"], self._snapshot.disputed_sites))

    @staticmethod
    def overrides(held: np.ndarray, rules: Overrides) -> Overrides:
        """Returns `rules`, and below them rules that repeat the `held` decisions."""
        sites = dict(zip(held["site"].tolist(), (held["action"] != 0).tolist(), strict=True))
        sites.update(rules.sites)
        return Overrides(sites, rules.callees)

    def rules(self, flips: Sequence[Flip], kept: Overrides) -> Overrides:
        """Returns `kept` and the rules of `flips` themselves."""
        sites, callees = dict(kept.sites), dict(kept.callees)
        for flip in flips:
            keys = self._snapshot.decisions["site"][list(flip.rows)].tolist()
            sites.update(dict.fromkeys(keys, flip.inline))
            if flip.site is None:
                callees[flip.callee] = flip.inline
        return Overrides(sites, callees)


def pack(flips: Iterable[Flip], num_batches: int) -> list[list[Flip]]:
    """Puts each flip, in order, in the first batch where it meets no other; or leaves it out."""
    batches: list[list[Flip]] = [[] for _ in range(num_batches)]
    written, read = [0] * num_batches, [0] * num_batches
    owned: list[set[int]] = [set() for _ in range(num_batches)]
    touched: list[set[int]] = [set() for _ in range(num_batches)]
    for flip in flips:
        used = flip.writes | flip.reads
        for index in range(num_batches):
            if used & written[index] or flip.writes & read[index]:
                continue
            if flip.callee in (touched if flip.owns_callee else owned)[index]:
                continue
            batches[index].append(flip)
            written[index] |= flip.writes
            read[index] |= flip.reads
            touched[index].add(flip.callee)
            if flip.owns_callee:
                owned[index].add(flip.callee)
            break
    return [batch for batch in batches if batch]
