"""The inlining problem's actions, and the feature sets that a policy can learn from."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling

PROBLEM = "inlining"
ACTIONS = ("keep", "inline")
# The heuristic's answer.
DEFAULT_FEATURE = "inlining_default"


def inlining_spec(features: Iterable[str]) -> Spec:
    return Spec(PROBLEM, tuple(features), ACTIONS)


def heuristic_policy() -> Policy:
    """Returns a policy that repeats the heuristic's answer."""
    # Naming an extended feature selects the advisor that asks about every call the heuristic sees.
    spec = inlining_spec([DEFAULT_FEATURE, "heuristic_cost"])
    layer = (np.array([[0, 2], [0, 0]], np.float32), np.array([1, 0], np.float32))
    return Policy(spec, Scaling.identity(2), (layer,))


def is_guarded_heuristic(policy: Policy) -> bool:
    """Whether the plugin can follow `policy` with no network, and so with no features."""
    plain = heuristic_policy()
    return (
        policy.safety is not None
        and policy.spec == plain.spec
        and np.array_equal(policy.scaling.table, plain.scaling.table)
        and len(policy.layers) == 1
        and all(map(np.array_equal, policy.layers[0], plain.layers[0]))
    )
