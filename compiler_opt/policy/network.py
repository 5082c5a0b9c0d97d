"""A network, and how it decides in NumPy."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy.scaling import Scaling

# Finite, so that a masked action's zero probability times its logit is still zero.
MASKED_LOGIT = -1e9

Layer = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """A spec, its normalisation and the weights of a ReLU network with one logit per action.

    Attributes:
      layers: float32 (kernel [inputs, outputs], bias [outputs]) pairs.
    """

    spec: Spec
    scaling: Scaling
    layers: tuple[Layer, ...]

    @classmethod
    def initial(cls, spec: Spec, scaling: Scaling, hidden: Sequence[int], seed: int) -> Network:
        """Returns an untrained network that chooses almost uniformly."""
        rng = np.random.default_rng(seed)
        widths = [scaling.width, *hidden, len(spec.actions)]
        layers = []
        for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            gain = 0.01 if index == len(hidden) else np.sqrt(2)
            kernel = rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
            layers.append((kernel.astype(np.float32), np.zeros(outputs, np.float32)))
        return cls(spec, scaling, tuple(layers))

    def logits(self, observations: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """Maps raw [rows, features], in the spec's order, to [rows, actions]."""
        values = self.scaling(observations)
        for kernel, bias in self.layers[:-1]:
            values = np.maximum(values @ kernel + bias, 0)
        kernel, bias = self.layers[-1]
        values = values @ kernel + bias
        return values if masks is None else np.where(masks, values, np.float32(MASKED_LOGIT))

    def decide(self, observations: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """Returns the index of each row's best action; the first, in a tie."""
        return self.logits(observations, masks).argmax(axis=1)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns its numbers, by name."""
        arrays = {"scaling": self.scaling.table}
        for index, (kernel, bias) in enumerate(self.layers):
            arrays |= {f"kernel{index}": kernel, f"bias{index}": bias}
        return arrays


def sample_actions(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws one action a row from the softmax of `logits`."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)
