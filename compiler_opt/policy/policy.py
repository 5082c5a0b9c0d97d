"""A policy: networks, rules and limits, any of which it may lack."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from compiler_opt.core.spec import Spec
from compiler_opt.policy.inlining import HEURISTIC_SPEC
from compiler_opt.policy.ir2vec import Vocabulary
from compiler_opt.policy.network import Network
from compiler_opt.policy.rules import Rule, Rules

MAX_EFFORT = 1000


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
    """`Policy()` decides as LLVM does.

    Attributes:
      network: The one for inlining, or for another problem. With None, LLVM's heuristic inlines.
      metadata: JSON values that say where the policy came from and what it scored.
      safety: None sets no limit.
      functions: The network that makes each function's choices.
      presets: Rules for every function, by target. A policy that has any leaves code for other
        targets to LLVM.
      effort: The trials that the plugin makes in an ordinary build. With 0 it makes none.
      rewrites: The network that chooses among ways to write each part of a function.
      ir2vec: The vocabulary of the embeddings that `network` reads, if it does.
    """

    network: Network | None = None
    rules: Rules = dataclasses.field(default_factory=Rules)
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    safety: Safety | None = None
    functions: Network | None = None
    presets: Mapping[str, tuple[Rule, ...]] = dataclasses.field(default_factory=dict)
    effort: int = 0
    rewrites: Network | None = None
    ir2vec: Vocabulary | None = None

    @property
    def spec(self) -> Spec:
        return self.network.spec if self.network else HEURISTIC_SPEC

    @property
    def networks(self) -> tuple[Network | None, ...]:
        return self.network, self.functions, self.rewrites

    def logits(self, observations: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        """Maps raw [rows, features], in the spec's order, to [rows, actions]. No rule counts."""
        if self.network:
            return self.network.logits(observations, masks)
        return np.eye(2, dtype=np.float32)[observations[:, 0].astype(np.int64)]

    def decide(self, observations: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return self.logits(observations, masks).argmax(axis=1)

    def with_rules(self, named: tuple[Rule, ...]) -> Policy:
        """Returns it with these in place of its named rules."""
        return dataclasses.replace(self, rules=dataclasses.replace(self.rules, named=named))

    def without_networks(self) -> Policy:
        return dataclasses.replace(self, network=None, functions=None, rewrites=None)

    def inlining_alone(self) -> Policy:
        """Returns it with no other network and no trials."""
        return dataclasses.replace(self, functions=None, rewrites=None, effort=0)

    def with_metadata(self, **entries: Any) -> Policy:
        return dataclasses.replace(self, metadata={**self.metadata, **entries})
