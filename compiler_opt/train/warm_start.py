"""Starts a learner from a given network, or from a clone that is still willing to explore."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from compiler_opt.core.episode import Episode
from compiler_opt.policy.network import Network

_LOG = logging.getLogger(__name__)


def starting_network(
    start: Network | None, config: str, hidden: Sequence[int], may_be_joined: bool = False
) -> Network | None:
    """Returns `start`, and says so if it overrides the `hidden` of `config`.

    With `may_be_joined`, several networks of that shape side by side count as that shape.
    """
    if start is None:
        return None
    own = tuple(len(bias) for _, bias in start.layers[:-1])
    copies = max(own[0] // hidden[0], 1) if may_be_joined and own and hidden else 1
    if own != tuple(copies * width for width in hidden):
        _LOG.warning(
            "No effect, as the starting policy has layers of %s: %s.hidden (fc_layer_params) = %s",
            *(own, config, tuple(hidden)),
        )
    return start


def scaled(network: Network, factor: float) -> Network:
    """Multiplies the logits by `factor`, which changes no best action."""
    last = tuple(array * np.float32(factor) for array in network.layers[-1])
    return dataclasses.replace(network, layers=(*network.layers[:-1], (last[0], last[1])))


def with_exploration(network: Network, episodes: Sequence[Episode], share: float) -> Network:
    """Softens `network` until `share` of its sampled actions in `episodes` are not its best.

    A good clone is so sure of itself that it never tries anything else, and so never learns.
    """
    logits = network.logits(np.concatenate([e.observations_for(network.spec) for e in episodes]))
    gaps = (logits - logits.max(axis=1, keepdims=True)).astype(np.float64)
    low, high = 0.0, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        departing = 1 - np.mean(1 / np.exp(middle * gaps).sum(axis=1))
        low, high = (middle, high) if departing >= share else (low, middle)
    return scaled(network, high)
