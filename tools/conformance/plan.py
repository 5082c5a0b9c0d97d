"""Chooses the builds of a run, since the whole cross product takes days."""

from __future__ import annotations

import collections
import dataclasses
import fnmatch
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence

from compiler_opt.problems.inlining.runner import CompilationRunner
from conformance import catalogue, transformations
from conformance.comparison import Trial
from conformance.machines import CONFIGURATIONS, MACHINES, Configuration
from conformance.program import Program

# How many mixtures a sample gives a program in one configuration.
_MIXTURES_OF_WRITTEN, _MIXTURES_OF_GENERATED, _MIXTURES_OF_FOREIGN = 4, 4, 2
_TAKE_EVERY_OPTION = ("lean-exceptions", "contexts", "look-alikes")

_Subject = tuple[str, Configuration, Program]


@dataclasses.dataclass(frozen=True)
class Selection:
    """Glob patterns of names. With `is_exhaustive`, all that match are built, and not a sample."""

    programs: Sequence[str] = ("*",)
    configurations: Sequence[str] = ("*",)
    transformations: Sequence[str] = ("*",)
    is_exhaustive: bool = False


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return [name for name in names if any(fnmatch.fnmatchcase(name, each) for each in patterns)]


class _Deck:
    """Deals every card once before it deals any again."""

    def __init__(self, cards: Sequence, rng: random.Random) -> None:
        self._cards = collections.deque(rng.sample(cards, len(cards)))

    def deal(self, count: int) -> list:
        hand = list(self._cards)[:count]
        self._cards.rotate(-count)
        return hand


class Plan:
    """The trials of one seed."""

    def __init__(self, runner: CompilationRunner, selection: Selection, seed: int) -> None:
        self._runner, self._selection, self._seed = runner, selection, seed
        self._rng = random.Random(seed)
        self._configurations = [
            CONFIGURATIONS[name] for name in matching(CONFIGURATIONS, selection.configurations)
        ]

    def own_trials(self) -> Iterator[Trial]:
        """A sample has each program on each machine, and there each single transformation."""
        for machine in MACHINES.values():
            suited = {
                name: [
                    (name, configuration, program)
                    for configuration in self._configurations
                    if configuration.machine == machine
                    and (program := catalogue.RECIPES[name](configuration, self._seed))
                ]
                for name in matching(catalogue.RECIPES, self._selection.programs)
            }
            if not any(suited.values()):
                continue
            single, mixed = self._names(machine.family)
            if self._selection.is_exhaustive:
                for subjects in suited.values():
                    yield from self._trials((each, [*mixed, *single]) for each in subjects)
            else:
                yield from self._trials(self._sample(suited, single, mixed))

    def foreign_trials(self, recipes: Mapping[str, catalogue.Recipe], most: int) -> Iterator[Trial]:
        """A sample has `most` of the programs, each in one configuration."""
        names = matching(recipes, self._selection.programs)
        is_exhaustive = self._selection.is_exhaustive
        configurations = _Deck(self._configurations, self._rng)
        for name in names if is_exhaustive else _Deck(names, self._rng).deal(most):
            for configuration in self._configurations if is_exhaustive else configurations.deal(1):
                single, mixed = self._names(configuration.machine.family)
                chosen = [*mixed, *single]
                if not is_exhaustive:
                    chosen = _Deck(mixed, self._rng).deal(_MIXTURES_OF_FOREIGN)
                if program := recipes[name](configuration, self._seed):
                    yield from self._trials([((name, configuration, program), chosen)])

    def _names(self, family: str) -> tuple[list[str], list[str]]:
        offered = transformations.on_offer(self._runner, family)
        patterns = self._selection.transformations
        return matching(offered.single, patterns), matching(offered.mixed, patterns)

    def _sample(
        self, suited: Mapping[str, list[_Subject]], single: list[str], mixed: list[str]
    ) -> list[tuple[_Subject, list[str]]]:
        mixtures = _Deck(mixed, self._rng)
        written, generated = [], []
        for name, subjects in suited.items():
            # One at each level, since -Os inlines and -Oz outlines.
            by_level = {each[1].level: each for each in self._rng.sample(subjects, len(subjects))}
            for subject in by_level.values():
                if name in catalogue.GENERATED:
                    generated.append((subject, mixtures.deal(_MIXTURES_OF_GENERATED)))
                else:
                    written.append((subject, mixtures.deal(_MIXTURES_OF_WRITTEN)))
        takers = generated or written
        for index, name in enumerate(self._rng.sample(single, len(single))):
            takers[index % len(takers)][1].append(name)
        # Some options act only at -Oz, with no asynchronous unwind tables and no unusual function.
        for (program, _, _), names in generated + written:
            if program in _TAKE_EVERY_OPTION:
                names += [name for name in matching(single, ["option:*"]) if name not in names]
        return generated + written

    def _trials(self, chosen: Iterable[tuple[_Subject, list[str]]]) -> Iterator[Trial]:
        is_control_wanted = transformations.CONTROL in self._selection.transformations
        for (name, configuration, program), names in chosen:
            if names or is_control_wanted:
                yield Trial(name, program, configuration, self._seed, tuple(names))
