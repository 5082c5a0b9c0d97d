"""Checks that what is placed stays where it is, and gains no reference to anywhere else.

Ordinary sections may refer to each other freely, since any change to a function changes that.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterator, Mapping

from compiler_opt.compiler.elf_image import Image
from compiler_opt.evaluation.link_checks.references import End, has_relocations, references
from compiler_opt.evaluation.link_checks.symbols import Entities, Entity
from compiler_opt.evaluation.link_checks.violation import Violation
from compiler_opt.evaluation.placement import Placement

_References = Mapping[tuple[End, End], int]
# A source's name and section, and a target's.
_Key = tuple[str, str, str, str]


class SectionCheck:
    """`own` names the functions that are compiled anew. No others' references can change."""

    def __init__(self, baseline: Image, entities: Entities, own: Collection[str]) -> None:
        self._placement = placement = Placement(baseline)
        self._entities = entities
        self._is_hosted = bool(baseline.named(".dynamic", ".note.ABI-tag"))
        self._placed = [name for name in own if self._placed_sizes(entities, name)]
        self.lacks_relocations = bool(self._placed) and not has_relocations(baseline)
        self._references = references(baseline, entities, placement)
        self._allowed = _totals(self._references)

    def violations(self, image: Image, entities: Entities) -> Iterator[Violation]:
        yield from self._moved(entities)
        if not self._placed:
            return
        if not self.lacks_relocations and has_relocations(image):
            found = references(image, entities, self._placement)
            yield from self._gained(found)
            yield from self._inlined(found, entities)
        else:
            yield from self._changed(entities)

    def _is_placed(self, entity: Entity) -> bool:
        return not self._placement.is_ordinary(entity.section, entity.is_function)

    def _moved(self, entities: Entities) -> Iterator[Violation]:
        for name, before in self._entities.by_name.items():
            after = entities.by_name.get(name, ())
            for new in after:
                if not any(self._is_alike(old, new) for old in before):
                    reason = f"{name} moves from {before[0].section.name} to {new.section.name}"
                    yield Violation(reason, frozenset([name]))
            for old in before:
                # A variable that was merged with others lives on with no name, perhaps elsewhere.
                if len(after) < len(before) and not old.is_function and self._is_placed(old):
                    yield Violation(f"{name} is no longer in {old.section.name}")

    def _is_alike(self, old: Entity, new: Entity) -> bool:
        if old.section.name == new.section.name:
            return True
        if self._is_placed(old) or self._is_placed(new):
            return False
        # On a device, a variable that is found to be constant would move from RAM to flash.
        return self._is_hosted or old.section.is_writable == new.section.is_writable

    def _gained(self, found: _References) -> Iterator[Violation]:
        totals = _totals(found)
        for source, target in found:
            is_counted = _is_counted(source, target)
            # Of aliases, one will do.
            if not any(
                self._allowed[key] >= (totals[key] if is_counted else 1)
                for key in _keys(source, target)
            ):
                yield Violation(
                    f"{_described(source, 'code or data')} gains a reference to "
                    f"{_described(target, 'data')}",
                    frozenset(filter(None, source.names + target.names)),
                )

    def _inlined(self, found: _References, entities: Entities) -> Iterator[Violation]:
        """A caller that no longer calls a placed function has taken a copy of it."""
        callers = _callers(found)
        for (name, section), before in _callers(self._references).items():
            after = callers.get((name, section), set())
            lost = {each for each in before - after if each in entities.by_name}
            # A call may also have moved to another function, by inlining or outlining.
            if not after or (lost and after <= before):
                blamed = frozenset(filter(None, lost or before))
                who = min(blamed, default="other code")
                reason = f"{who} in {section} no longer uses {name} where that is placed"
                yield Violation(reason, blamed | {name})

    def _changed(self, entities: Entities) -> Iterator[Violation]:
        """With no relocations to read, a placed function may not even change its size."""
        for name in self._placed:
            if self._placed_sizes(entities, name) != self._placed_sizes(self._entities, name):
                yield Violation(f"{name} changes, though it is placed", frozenset([name]))

    def _placed_sizes(self, entities: Entities, name: str) -> list[int]:
        return sorted(each.size for each in entities.by_name.get(name, ()) if self._is_placed(each))


def _is_counted(source: End, target: End) -> bool:
    """Whether each reference matters. If not, one of its kind in the baseline allows any more."""
    uses_variable = source.is_function and target.is_writable and not target.is_function
    return source.is_placed and source.names != ("",) and not uses_variable


def _keys(source: End, target: End) -> Iterator[_Key]:
    is_counted = _is_counted(source, target)
    # A table of pointers has no choice of targets, whose names change as functions are folded.
    is_named = source.is_function if is_counted else target.is_function and target.is_placed
    sources, targets = source.names if is_counted else [""], target.names if is_named else [""]
    section = source.section if source.is_placed else ""
    return ((a, section, b, target.section) for a, b in itertools.product(sources, targets))


def _totals(found: _References) -> collections.Counter[_Key]:
    totals: collections.Counter[_Key] = collections.Counter()
    for (source, target), count in found.items():
        totals.update(dict.fromkeys(_keys(source, target), count))
    return totals


def _callers(found: _References) -> dict[tuple[str, str], set[str]]:
    """Returns, for a placed function and another section, the functions there that use it."""
    callers: dict[tuple[str, str], set[str]] = collections.defaultdict(set)
    for source, target in found:
        if source.is_function and target.is_function and target.is_placed:
            for name in target.names:
                callers[name, source.section].update(source.names)
    return callers


def _described(end: End, nameless: str) -> str:
    return (end.names[0] or nameless) + (f" in {end.section}" if end.section else "")
