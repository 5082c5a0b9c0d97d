"""The choices for the whole program, each of whose trials is a real link."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from compiler_opt.policy.rules import EVERY, OPTION, Rule, Rules, words_of
from compiler_opt.search.search import Change, Option, apply_changes


@dataclasses.dataclass
class OptionQueue:
    """The options that are still to be tried. A trial turns one on, or off if it is on."""

    waiting: list[Option]

    @classmethod
    def of(cls, options: Sequence[Option]) -> OptionQueue:
        """Those that came in together with the first trial are put to the test last."""
        optional = [option for option in options if not option.is_for_speed]
        return cls(sorted(optional, key=lambda option: option.is_default))

    def take(self, count: int) -> list[Option]:
        taken, self.waiting = self.waiting[:count], self.waiting[count:]
        return taken


def with_defaults(rules: Rules, options: Sequence[Option]) -> Rules:
    """Returns `rules` with the options that usually pay."""
    for option in options:
        if option.is_default and not is_on(rules, option):
            rules = apply_changes(rules, [toggle(rules, option)])
    return rules


def preset(options: Sequence[Option]) -> tuple[Rule, ...]:
    """Returns the rules that a trained policy applies to every program of a target."""
    return with_defaults(Rules(), options).named


def is_on(rules: Rules, option: Option) -> bool:
    return any(option.word in _words(rule) for rule in _rules_for(rules, option))


def toggle(overrides: Rules, option: Option) -> Change:
    rules, gains = _rules_for(overrides, option), {OPTION: 1}
    if option.kind == OPTION:
        rule = Rule(EVERY, OPTION, option.word)
        return Change(gains, [], *(([rule], []) if rule in rules else ([], [rule])))
    words = sorted({word for rule in rules for word in _words(rule)} ^ {option.word})
    saved = sum(rule.saved for rule in rules)
    return Change(
        gains, [], rules, [Rule(EVERY, option.kind, ",".join(words), saved)][: len(words)]
    )


def _rules_for(rules: Rules, option: Option) -> list[Rule]:
    return [r for r in rules.named if (r.function, r.kind) == (EVERY, option.kind)]


def _words(rule: Rule) -> list[str]:
    return [rule.choice] if rule.kind == OPTION else list(words_of(rule.choice))
