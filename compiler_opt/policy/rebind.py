"""Gives a trained network actions that it did not have."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_opt.policy.network import Network


def with_actions(network: Network, actions: Sequence[str]) -> Network:
    """Returns the network with exactly `actions`, matched by name.

    A known action keeps its logit. A new one gets the mean of the known ones', so that training
    tries it about as often as any other.
    """
    kernel, bias = network.layers[-1]
    position = {name: index for index, name in enumerate(network.spec.actions)}
    columns = [position.get(name, len(position)) for name in actions]
    kernel = np.column_stack([kernel, kernel.mean(axis=1)])[:, columns]
    bias = np.append(bias, bias.mean())[columns]
    return dataclasses.replace(
        network,
        spec=dataclasses.replace(network.spec, actions=tuple(actions)),
        layers=(*network.layers[:-1], (np.ascontiguousarray(kernel), bias)),
    )
