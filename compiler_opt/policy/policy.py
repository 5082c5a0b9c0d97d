"""A policy, and how it decides in NumPy."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy.rules import Rule
from compiler_opt.policy.scaling import Scaling

# Finite, so that a masked action's zero probability times its logit is still zero.
MASKED_LOGIT = -1e9

Layer = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Overrides:
    """Decisions that take precedence over the network. Only the plugin can apply them.

    Attributes:
      sites, callees: Answers by 64-bit hashes of symbol names. One for a site wins.
      rules: Named rules, sorted, which win over both.
    """

    sites: Mapping[int, bool] = dataclasses.field(default_factory=dict)
    callees: Mapping[int, bool] = dataclasses.field(default_factory=dict)
    rules: tuple[Rule, ...] = ()

    def __len__(self) -> int:
        return len(self.sites) + len(self.callees) + len(self.rules)


@dataclasses.dataclass(frozen=True)
class Safety:
    """What the plugin leaves as LLVM would have it, whatever the network and the rules say.

    Attributes:
      max_frame_growth: The bytes that a function's frame may grow beyond LLVM's own choice.
      keep_fast: Glob patterns of functions to leave alone.
      all_functions: Whether to change even those that are hot, or are not built for size.
    """

    max_frame_growth: int = 128
    keep_fast: tuple[str, ...] = ()
    all_functions: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Policy:
    """A spec, its normalisation and the weights of a ReLU network with one logit per action.

    Attributes:
      layers: float32 (kernel [inputs, outputs], bias [outputs]) pairs.
      metadata: JSON values that say where the policy came from and what it scored.
      safety: None, as in the first release's policies, sets no limit.
      functions: The network that makes each function's choices, where this one inlines.
      presets: Rules for every function, by target. A policy that has any leaves code for other
        targets to LLVM.
    """

    spec: Spec
    scaling: Scaling
    layers: tuple[Layer, ...]
    overrides: Overrides = dataclasses.field(default_factory=Overrides)
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    safety: Safety | None = None
    functions: Policy | None = None
    presets: Mapping[str, tuple[Rule, ...]] = dataclasses.field(default_factory=dict)

    @classmethod
    def initial(cls, spec: Spec, scaling: Scaling, hidden: Sequence[int], seed: int) -> Policy:
        """Returns an untrained policy that chooses almost uniformly."""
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

    def with_metadata(self, **entries: Any) -> Policy:
        return dataclasses.replace(self, metadata={**self.metadata, **entries})


def sample_actions(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws one action a row from the softmax of `logits`."""
    return (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)
