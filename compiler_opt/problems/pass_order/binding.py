"""Fits a stored policy to the LLVM in use. The policy says what it needs, and all binds by name."""

from __future__ import annotations

import collections
import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

from compiler_opt.core.errors import ConfigError, FormatError, SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.pass_order import features
from compiler_opt.problems.pass_order.objective import BYTES, check_objective
from compiler_opt.problems.pass_order.passes import Catalogue

# Where a policy's validation record keeps the sequences that did best.
SEQUENCES = "sequences"

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class EpisodeConfig:
    """How episodes go. A policy stores those that it was trained under."""

    objective: str = BYTES
    max_steps: int = 200
    prefix: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_objective(self.objective)
        if not isinstance(self.max_steps, int) or self.max_steps < 1:
            raise ConfigError(f"max_steps must be 1 or more, not {self.max_steps!r}.")

    def as_metadata(self) -> dict[str, Any]:
        return {features.PROBLEM: dataclasses.asdict(self)}

    @classmethod
    def of(cls, policy: Policy) -> EpisodeConfig:
        stored = policy.metadata.get(features.PROBLEM)
        if stored is None:
            return cls()
        try:
            return cls(stored["objective"], stored["max_steps"], tuple(map(str, stored["prefix"])))
        except (ConfigError, KeyError, TypeError) as error:
            raise FormatError(
                f"The policy's settings are damaged ({error!r}). Restore it or train it again."
            ) from error


def best_sequences(policy: Policy) -> list[tuple[str, ...]]:
    """Returns the sequences that did best when the policy was validated."""
    try:
        return [tuple(map(str, s)) for s in policy.metadata["validation"][SEQUENCES]]
    except (KeyError, TypeError):
        return []


def feature_columns(spec: Spec) -> list[int]:
    """Returns where each feature of `spec` stands among the 56 counts and the steps left."""
    return spec.columns_in(
        features.feature_names(steps_left=True),
        "this release's pass ordering",
        "Upgrade compiler-opt, or train the policy again.",
    )


def check_policy(policy: Policy) -> None:
    if policy.spec.problem != features.PROBLEM:
        raise SpecMismatchError(
            f"This is a policy for {policy.spec.problem}. Pass one for {features.PROBLEM}."
        )
    feature_columns(policy.spec)
    EpisodeConfig.of(policy)


def check_actions(actions: Sequence[str], passes: Catalogue) -> None:
    passes.require(actions)
    if not actions:
        raise ConfigError("The list of actions is empty. Name at least one pass.")
    name, count = collections.Counter(actions).most_common(1)[0]
    if count > 1:
        raise ConfigError(f"The actions name {name!r} {count} times. Name each pass once.")


def report_missing(policy: Policy, passes: Catalogue) -> list[str]:
    """Returns the policy's passes that this LLVM lacks, and warns that they are masked."""
    missing = [name for name in policy.spec.actions if name not in passes]
    if len(missing) == len(policy.spec.actions):
        raise SpecMismatchError(
            f"LLVM {passes.version} has none of the policy's passes. Train a policy with it."
        )
    if missing:
        _LOG.warning(
            "LLVM %s lacks these passes of the policy, which are masked: %s.",
            passes.version,
            ", ".join(missing),
        )
    return missing
