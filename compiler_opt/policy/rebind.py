"""Gives a trained policy actions that it did not have."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_opt.policy.policy import Policy


def with_actions(policy: Policy, actions: Sequence[str]) -> Policy:
    """Returns the policy with exactly `actions`, matched by name.

    A known action keeps its logit. A new one gets the mean of the known ones', so that training
    tries it about as often as any other.
    """
    kernel, bias = policy.layers[-1]
    position = {name: index for index, name in enumerate(policy.spec.actions)}
    columns = [position.get(name, len(position)) for name in actions]
    kernel = np.column_stack([kernel, kernel.mean(axis=1)])[:, columns]
    bias = np.append(bias, bias.mean())[columns]
    return dataclasses.replace(
        policy,
        spec=dataclasses.replace(policy.spec, actions=tuple(actions)),
        layers=(*policy.layers[:-1], (np.ascontiguousarray(kernel), bias)),
    )
