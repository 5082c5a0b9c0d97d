"""Turns named inlining rules into the keys by which the plugin looks calls up."""

from __future__ import annotations

import functools
import re

from compiler_opt.policy.rules import EVERY, INLINE, KEEP, Rule, Rules, name_key

_MASK = 2**64 - 1


def _mix(first: int, second: int) -> int:
    """Is `mix`, in Keys.h."""
    x = (first * 0x9E3779B97F4A7C15 + second) & _MASK
    x = ((x ^ x >> 30) * 0xBF58476D1CE4E5B9) & _MASK
    x = ((x ^ x >> 27) * 0x94D049BB133111EB) & _MASK
    return x ^ x >> 31


def site_rule(caller: str, callee: str, rank: int, inline: bool, saved: int = 0) -> Rule:
    """People count a caller's calls to one callee from 1, and `rank` counts from 0."""
    return Rule(caller, INLINE if inline else KEEP, f"{callee}@{rank + 1}", saved)


def is_site_rule(rule: Rule) -> bool:
    return rule.kind in (INLINE, KEEP) and re.search(r"@\d+$", rule.choice) is not None


@functools.lru_cache(maxsize=1 << 16)
def _key(rule: Rule) -> tuple[str, int]:
    if rule.function == EVERY:
        return "callees", name_key(rule.choice)
    if rule.choice == EVERY:
        return "callers", name_key(rule.function)
    if not is_site_rule(rule):
        return "sites", _mix(name_key(rule.function), name_key(rule.choice))
    callee, _, number = rule.choice.rpartition("@")
    return "sites", _mix(_mix(name_key(rule.function), name_key(callee)), int(number) - 1)


def keyed_rules(rules: Rules) -> dict[str, dict[int, bool]]:
    """Returns the tables of Decider.h. A trial's keyed answers win over the named rules."""
    tables: dict[str, dict[int, bool]] = {"sites": {}, "callees": {}, "callers": {}}
    for rule in rules.named:
        if rule.kind in (INLINE, KEEP):
            table, key = _key(rule)
            tables[table][key] = rule.kind == INLINE
    tables["sites"].update(rules.sites)
    tables["callees"].update(rules.callees)
    return tables
