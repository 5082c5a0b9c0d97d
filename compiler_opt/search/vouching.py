"""Rules that vouch for the files that a link shows its script not to place.

A compile cannot see the linker script, so it moves no code of freestanding files without such a
rule (native/safety/Placement.h). They follow from the link, so no search or checkpoint holds them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from compiler_opt.evaluation.placement import placed_symbols
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import EVERY, PLACEMENT, Rule


def unplaced_files(
    binary: bytes, symbols: Mapping[str, Collection[str]], are_merged: bool
) -> tuple[str, ...]:
    """`symbols` are by file. Files that `are_merged` by the link stand or fall together."""
    placed = placed_symbols(binary)
    files = sorted(file for file, own in symbols.items() if placed.isdisjoint(own))
    return () if are_merged and len(files) < len(symbols) else tuple(files)


def vouching_for(policy: Policy, files: Iterable[str]) -> Policy:
    """Returns `policy` with rules for just these files. A person's rule for all of them stays."""
    rules = [r for r in policy.rules.named if r.kind != PLACEMENT or r.function == EVERY]
    rules += [Rule(f"{file}:{EVERY}", PLACEMENT, "default") for file in files]
    return policy.with_rules(tuple(sorted(rules)))
