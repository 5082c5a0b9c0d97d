"""The sequences that a search begins with, because they did well on other modules."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import FormatError, did_you_mean
from compiler_opt.problems.pass_order import oz, passes

FILE = "starts.json"
_FORMAT = "compiler-opt pass starts"
_VERSION = 1

Passes = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Starts:
    """What earlier searches found.

    Attributes:
      sequences: The most useful first, since a large module has time for few.
      wins: How many of those searches kept each tweak of -Oz, and each pass before it.
    """

    sequences: tuple[Passes, ...] = ()
    wins: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def fitted(self, catalogue: passes.Catalogue, optimised: bool) -> list[Passes]:
        """Returns the sequences for this LLVM, with plain -Oz second.

        For a module that is already `optimised`, they are only what follows their -Oz.
        """
        found = [tuple(name for name in s if name in catalogue) for s in self.sequences]
        found.insert(1, (oz.CLANG_OZ,))
        if optimised:
            found = [(), *(s[first_oz(s) + 1 :] for s in found)]
        return list(dict.fromkeys(found))

    def including(self, sequences: Sequence[Passes]) -> Starts:
        """Puts those of `sequences` that a search may use after the first two of these."""
        sound = [s for s in sequences if passes.is_sound(s, optimised=False)]
        return Starts((*self.sequences[:2], *sound, *self.sequences[2:]), self.wins)


def first_oz(sequence: Sequence[str]) -> int:
    """Returns the position of the first -Oz, or -1."""
    return next((index for index, name in enumerate(sequence) if oz.is_oz(name)), -1)


def _parts(sequence: Passes) -> tuple[Passes, Passes, Passes]:
    """Returns what comes before the first -Oz, its tweaks, and what comes after."""
    at = first_oz(sequence)
    return sequence[:at], tuple(sorted(oz.tweaks_of(sequence[at]) or ())), sequence[at + 1 :]


def count_wins(winners: Sequence[Passes]) -> dict[str, int]:
    counts = collections.Counter[str]()
    for early, tweaks, _ in map(_parts, winners):
        counts.update({*early, *(oz.variant([tweak]) for tweak in tweaks)})
    return dict(sorted(counts.items()))


def consensus(winners: Sequence[Passes], share: float) -> Passes:
    """Returns what at least `share` of the winners have in common, in its usual order."""

    def common(parts: Sequence[Passes]) -> list[str]:
        places = collections.defaultdict(list)
        for part in parts:
            for name in dict.fromkeys(part):
                places[name].append((part.index(name) + 0.5) / len(part))
        kept = [name for name, found in places.items() if len(found) >= share * len(parts)]
        return sorted(kept, key=lambda name: float(np.mean(places[name])))

    early, tweaks, late = map(common, zip(*map(_parts, winners), strict=True))
    sequence = [*early, oz.variant({"slp", *tweaks}), *late]
    return tuple(name for i, name in enumerate(sequence) if passes.may_follow(name, sequence[:i]))


def choose(savings: np.ndarray, count: int) -> list[int]:
    """Picks the rows of [sequences, modules] whose best on each module is highest, greedily."""
    best, chosen = np.zeros(savings.shape[1]), list[int]()
    while len(chosen) < count:
        gains = (np.maximum(savings, best) - best).sum(axis=1)
        if gains.max() <= 0:
            break
        chosen.append(int(gains.argmax()))
        best = np.maximum(best, savings[chosen[-1]])
    return chosen


def write_starts(path: Path, starts: Starts, origin: Mapping[str, object]) -> None:
    files.write_json(path, _FORMAT, _VERSION, {**origin, **dataclasses.asdict(starts)})


def read_starts(path: Path) -> Starts:
    document = files.read_json(path, _FORMAT, _VERSION)
    sequences, wins = document.get("sequences"), document.get("wins", {})
    if not (
        isinstance(sequences, list)
        and all(isinstance(s, list) and all(isinstance(n, str) for n in s) for s in sequences)
        and isinstance(wins, dict)
        and all(isinstance(count, int) and count >= 0 for count in wins.values())
    ):
        raise FormatError(
            f'In {path}, "sequences" must be lists of pass names, and "wins" counts by name.'
        )
    for number, sequence in enumerate(sequences, 1):
        for name in sequence:
            if not passes.is_safe(name):
                raise FormatError(
                    f"Sequence {number} of {path} has {name!r}, which a search may not use."
                    f"{did_you_mean(name, passes.SAFE)} Take it out."
                )
        if not passes.is_sound(sequence, optimised=False):
            raise FormatError(
                f"Sequence {number} of {path} must run {oz.OZ} or a variant of it, and must not "
                "inline after it merges or outlines. Correct it or take it out."
            )
    return Starts(tuple(map(tuple, sequences)), wins)
