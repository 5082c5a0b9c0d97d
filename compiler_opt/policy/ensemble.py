"""Joins networks into one, whose logits are the mean of theirs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from compiler_opt.policy.network import Layer


def joined(members: Sequence[Sequence[Layer]]) -> tuple[Layer, ...]:
    """The members have one shape. Their hidden units lie side by side."""
    count, last = len(members), len(members[0]) - 1
    layers = []
    for depth, parts in enumerate(zip(*members, strict=True)):
        kernels, biases = (np.stack(arrays) for arrays in zip(*parts, strict=True))
        # [member of the input, input, member of the output, output]
        kernel = np.einsum("mio,mn->mino", kernels, np.eye(count, dtype=np.float32))
        kernel = kernel.sum(axis=0) if depth == 0 else kernel.reshape(-1, *kernel.shape[2:])
        if depth == last:
            layers.append((kernel.mean(axis=1), biases.mean(axis=0)))
        else:
            layers.append((kernel.reshape(len(kernel), -1), biases.reshape(-1)))
    return tuple(layers)
