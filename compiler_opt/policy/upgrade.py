"""Brings what earlier releases stored up to date. No other module knows how they differed."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compiler_opt.core.errors import ConfigError
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.policy.inlining import HEURISTIC_SPEC
from compiler_opt.policy.policy import Safety

Arrays = Mapping[str, np.ndarray]

_LOG = logging.getLogger(__name__)
# Up to version 3 every policy had a network, and this one repeated the heuristic's answer.
_HEURISTIC = {
    "scaling": np.array([[0, 1], [0, 1]], np.float32),
    "kernel0": np.array([[0, 2], [0, 0]], np.float32),
    "bias0": np.array([1, 0], np.float32),
}
_FIRST_PRETRAINED = "b02b6f43c8cb"
_NO_LIMITS = Safety(max_frame_growth=2**32, all_functions=True)


def manifest(stored: Mapping[str, Any], arrays: Arrays) -> Mapping[str, Any]:
    """Returns a policy.json, or a checkpoint's, as version 5 has it.

    Version 2 added `safety` and rules.txt, and 3 `functions` and `presets`. Version 4 added
    `effort`, moved the first network under `network`, and let that be absent or pretrained.
    Version 5 added `rewrites`, and IR2Vec's vocabulary.
    """
    stored = {"rewrites": None, **stored}
    if "network" in stored:
        return stored
    network = {name: stored[name] for name in ("spec", "scaling", "num_layers")}
    is_heuristic = tuple(network["spec"]["features"]) == HEURISTIC_SPEC.features and (
        network["num_layers"] == 1
        and all(np.array_equal(arrays[name], each) for name, each in _HEURISTIC.items())
    )
    lacked: dict[str, Any] = {"safety": None, "functions": None, "presets": {}, "effort": 0}
    return {**lacked, **stored, "network": None if is_heuristic else network}


def start_digest(arrays: Arrays, is_pretrained: bool) -> str:
    """Returns what the run.json of every release calls a tuning's starting policy.

    One digest stands for whichever pretrained policy ships, so that a run outlives an upgrade.
    """
    weights = b"".join(array.tobytes() for array in {**_HEURISTIC, **arrays}.values())
    return _FIRST_PRETRAINED if is_pretrained else hashlib.sha256(weights).hexdigest()[:12]


def _predates(run: RunFolder, setting: str) -> bool:
    """Whether the run was begun by a release that did not have this part of its identity."""
    return run.earlier is not None and setting not in run.earlier


def tuning_limits(run: RunFolder, stored: Safety | None, goes_on: bool) -> Safety:
    """The first release set none, and a run that `goes_on` from its result is not to lose that."""
    if _predates(run, "--sections") or (goes_on and not stored):
        return _NO_LIMITS
    return stored or Safety()


def tuning_record(stored: Mapping[str, Any], fresh: Mapping[str, Any]) -> Mapping[str, Any]:
    """The first release searched inlining alone, by other keys. Only its rules are kept."""
    return stored if "searches" in stored else {**fresh, "rounds": stored["rounds"], "searches": {}}


def training_limits(run: RunFolder, wanted: Safety | None, prefix: str = "") -> Safety | None:
    """A run of the first release goes on as it began. `prefix` leads its settings' names."""
    if wanted and _predates(run, f"{prefix}Inlining.max_frame_growth"):
        _LOG.info("This run began before policies had limits, so its policies have none.")
        return None
    return wanted


def learner_config(run: RunFolder, config: Any) -> Any:
    """Returns `config` itself, unless the run began before the counterfactual learner's caution."""
    if hasattr(config, "ensemble") and _predates(run, "Counterfactual.ensemble"):
        return dataclasses.replace(config, ensemble=1, loss_aversion=1, caution_per_instruction=0)
    return config


def labelled_rows(observations: np.ndarray, num_features: int) -> np.ndarray:
    """The first release did not log LLVM's answer for a network that is not told it."""
    missing = num_features - observations.shape[1]
    return np.pad(observations, ((0, 0), (0, missing)), constant_values=0.5)


def measured(
    features: Sequence[str], observations: np.ndarray, wanted: Sequence[str]
) -> tuple[Sequence[str], np.ndarray]:
    """Rows from before late inlining are all of moves, for which its features are 0."""
    missing = [name for name in wanted if name.startswith("late_") and name not in features]
    return [*features, *missing], np.pad(observations, ((0, 0), (0, len(missing))))


def refuse_links(run: RunFolder, setting: str, remedy: str) -> None:
    """Raises if the run began before the `setting` that says whether it uses a project's link."""
    if _predates(run, setting):
        raise ConfigError(
            f"{run.root} holds a run with no link, which cannot go on with one. {remedy}"
        )
