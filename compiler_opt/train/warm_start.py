"""Starts a learner from a clone of the heuristic that is still willing to explore."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.policy.policy import Policy


def scaled(policy: Policy, factor: float) -> Policy:
    """Multiplies the logits by `factor`, which changes no best action."""
    last = tuple(array * np.float32(factor) for array in policy.layers[-1])
    return dataclasses.replace(policy, layers=(*policy.layers[:-1], (last[0], last[1])))


def with_exploration(policy: Policy, episodes: Sequence[Episode], share: float) -> Policy:
    """Softens `policy` until `share` of its sampled actions in `episodes` are not its best.

    A good clone is so sure of itself that it never tries anything else, and so never learns.
    """
    logits = policy.logits(np.concatenate([e.observations_for(policy.spec) for e in episodes]))
    gaps = (logits - logits.max(axis=1, keepdims=True)).astype(np.float64)
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        departing = 1 - np.mean(1 / np.exp(middle * gaps).sum(axis=1))
        low, high = (middle, high) if departing >= share else (low, middle)
    return scaled(policy, high)
