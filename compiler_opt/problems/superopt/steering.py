"""Lets a trained policy pick transforms, for our search or for one that calls the service."""

from __future__ import annotations

import numpy as np

from compiler_opt.core.errors import SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.policy.network import sample_actions
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.superopt import embedding, words
from compiler_opt.problems.superopt.engine import Engine
from compiler_opt.problems.superopt.proposals import TRANSFORMS, transform_bits

PROBLEM = "superopt"


def spec_for(state_function: str, transforms: tuple[str, ...]) -> Spec:
    embedding.embedding_named(state_function)
    return Spec(PROBLEM, embedding.feature_names(state_function), transforms)


class PolicySteering:
    """Binds a policy's features to an embedding, and its actions to transforms, by name."""

    def __init__(self, policy: Policy) -> None:
        spec = policy.spec
        self.state_function = spec.features[0].rpartition("_")[0]
        known = self.state_function in embedding.EMBEDDINGS
        offered = embedding.feature_names(self.state_function) if known else ()
        self._columns = np.array(spec.columns_in(offered, "the superoptimizer", "Train it again."))
        for action in set(spec.actions) - set(TRANSFORMS):
            raise SpecMismatchError(f"The policy picks {action!r}, which is not a transform.")
        self.transforms = np.array([TRANSFORMS.index(action) for action in spec.actions])
        self._embed = embedding.embedding_named(self.state_function)
        self._policy = policy
        self._batch = max(1, int(policy.metadata.get("proposals_per_step", 200)))

    def logits(self, features: np.ndarray, possible: np.ndarray) -> np.ndarray:
        """Takes a mask over all transforms, and returns a logit for each of the policy's own."""
        row, mask = features[None, self._columns], possible[None, self.transforms]
        return self._policy.logits(row, mask)[0]

    def pick(self, code: list[words.Words], possible: np.ndarray, rng: np.random.Generator) -> int:
        """Samples, because always taking the likeliest transform would leave the search stuck."""
        return int(self.transforms[sample_actions(self.logits(self._embed(code), possible), rng)])

    def pick_for_text(self, text: str, rng: np.random.Generator) -> int:
        code = words.words_of_text(text)
        return self.pick(code, words.mask_of_words(code), rng)

    def __call__(self, engine: Engine, count: int, rng: np.random.Generator) -> None:
        for done in range(0, count, self._batch):
            action = self.pick(words.words_of_chain(engine), words.mask_of_chain(engine), rng)
            engine.advance(transform_bits([TRANSFORMS[action]]), min(self._batch, count - done))
