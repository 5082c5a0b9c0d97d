"""Lists and checks the settings of a config, by the names that gin knows them by."""

from __future__ import annotations

import dataclasses
import math
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compiler_opt.core.errors import ConfigError

# A bare name means the same in every config. A number that is not listed here must be 0 or more.
_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "above 0": (
        lambda value: value > 0,
        """adam_epsilon adaptive_kl_target batch_size c_loss_aversion compiles curve_points
        directions_per_round doubt ensemble episodes_per_task hidden learning_rate loss_aversion
        max_modules max_rows max_stake_bytes max_steps megabytes_per_round noise num_epochs
        num_policy_iterations proposals_per_step replay_steps reward_unit steps steps_per_round
        tasks_per_round temperature validation_repeats value_hidden PassOrder.reward_limit""",
    ),
    "from 0 to 1": (
        lambda value: 0 <= value <= 1,
        """curiosity discount_factor lambda_value loss_weight moving_average_decay_rate
        project_balance raw_share removal_credit""",
    ),
    "above 0 and under 1": (lambda value: 0 < value < 1, "estimator_share validation_fraction"),
    "above 0 and at most 1": (lambda value: 0 < value <= 1, "target_update_tau"),
    "at least 0 and under 1": (lambda value: 0 <= value < 1, "fraction"),
    "at least 0 and under 0.5": (lambda value: 0 <= value < 0.5, "exploration"),
    "0 or more": (
        lambda value: value >= 0,
        "FlipSampling.compiles FunctionChoices.compiles RewriteChoices.compiles",
    ),
    "2 or more": (lambda value: value >= 2, "generated_kernels"),
    "of either sign": (lambda value: True, "caution_bytes"),
}
_RANGE_OF = {name: words for words, (_, names) in _RANGES.items() for name in names.split()}


def resolved(config: Any, classes: Mapping[str, type]) -> dict[str, Any]:
    """Returns every setting that `config` holds, defaults included, as JSON values."""
    names = {cls: name for name, cls in classes.items()}
    settings: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        key, value = f"{names[type(config)]}.{field.name}", getattr(config, field.name)
        if type(value) in names:
            settings |= {key: f"@{names[type(value)]}()", **resolved(value, classes)}
        else:
            settings[key] = value
    return settings


def check(config: Any, classes: Mapping[str, type]) -> None:
    """Refuses a setting of `config`, or of a config in it, of the wrong type or out of range."""
    names = {cls: name for name, cls in classes.items()}
    for field, kind in typing.get_type_hints(type(config)).items():
        value, name = getattr(config, field), f"{names[type(config)]}.{field}"
        if wanted := _unmet(kind, value, name if name in _RANGE_OF else field, names):
            shown = f"@{names[type(value)]}()" if type(value) in names else repr(value)
            raise ConfigError(f"{name} must be {wanted}, not {shown}.")
        if type(value) in names:
            check(value, classes)


def _unmet(kind: Any, value: Any, field: str, names: Mapping[type, str]) -> str | None:
    """Says what a value of this type has to be, unless `value` is that."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return None
    if origin is types.UnionType:
        return None if value is None else _unmet(parts[0], value, field, names)
    if origin is Sequence:
        if not isinstance(value, list | tuple):
            return "a list"
        wrong = filter(None, (_unmet(parts[0], item, field, names) for item in value))
        return next((f"a list in which each item is {wanted}" for wanted in wrong), None)
    if origin is Mapping:
        fits = isinstance(value, Mapping) and all(type(w) is str for w in (*value, *value.values()))
        wanted = "written {'-flag': 'new value'}"
    elif origin is typing.Literal:
        fits, wanted = value in parts, f"one of {parts}"
    elif kind in (int, float):
        words = _RANGE_OF.get(field)
        is_number = isinstance(value, int | kind) and not isinstance(value, bool)
        fits = (
            is_number
            and abs(value) < math.inf
            and (_RANGES[words][0](value) if words else value >= 0)
        )
        wanted = f"a {'whole ' * (kind is int)}number, {words or '0 or more'}"
    else:
        fits = isinstance(value, kind)
        wanted = {str: "text in quotes", bool: "True or False"}.get(kind) or f"@{names.get(kind)}()"
    return None if fits else wanted
