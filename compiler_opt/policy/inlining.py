"""The inlining problem's actions, and the feature sets that a policy can learn from."""

from __future__ import annotations

from collections.abc import Iterable

from compiler_opt.core.spec import Spec

PROBLEM = "inlining"
ACTIONS = ("keep", "inline")
# The heuristic's answer.
DEFAULT_FEATURE = "inlining_default"


def inlining_spec(features: Iterable[str]) -> Spec:
    return Spec(PROBLEM, tuple(features), ACTIONS)


# Naming an extended feature selects the advisor that asks about every call the heuristic sees.
HEURISTIC_SPEC = inlining_spec([DEFAULT_FEATURE, "heuristic_cost"])
