"""Reads --gin_files and --gin_bindings into the library's frozen configs."""

from __future__ import annotations

import collections
import dataclasses
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gin
from absl import flags

from compiler_opt.cli import gin_reader, upstream_gin
from compiler_opt.cli.gin_reader import Binding, Reference
from compiler_opt.cli.upstream_gin import NoEffect
from compiler_opt.core.errors import ConfigError, did_you_mean
from compiler_opt.workflows.problem_setup import Recipe
from compiler_opt.workflows.settings import check

_LOG = logging.getLogger(__name__)
DEFAULT_RECIPE = "gin_configs/inlining/counterfactual.gin"


def define_gin_flags(default_file: str | None = None) -> None:
    flags.DEFINE_multi_string(
        "gin_files",
        [default_file] if default_file else [],
        "Configuration files. A gin_configs/... path that is not here means the packaged copy.",
    )
    flags.DEFINE_multi_string("gin_bindings", [], "Settings such as 'Ppo.learning_rate=1e-4'.")


def load(
    classes: Mapping[str, type],
    roots: Sequence[str],
    gin_files: Sequence[str] | None = None,
    gin_bindings: Sequence[str] | None = None,
) -> list[Any]:
    """Parses the files and bindings, by default the flags', and builds each of `roots`.

    `classes` are the dataclasses that may be configured, by the names that gin knows them by.
    ml-compiler-opt's bindings are translated, and any binding that has no effect is reported.
    """
    gin_files = flags.FLAGS.gin_files if gin_files is None else gin_files
    gin_bindings = flags.FLAGS.gin_bindings if gin_bindings is None else gin_bindings
    gin.clear_config()
    with gin.config.interactive_mode():
        makers = {
            name: gin.external_configurable(cls, name, module="compiler_opt")
            for name, cls in classes.items()
        }
    bindings = gin_reader.read(gin_files, gin_bindings, upstream_gin.TOOLS)
    upstream_gin.refuse_what_is_lacking(bindings, roots)
    names_learner = any(binding.target == "train_eval.learner" for binding in bindings)
    if "train_eval" in roots and not names_learner and any(map(upstream_gin.is_upstream, bindings)):
        bindings = [*gin_reader.read([upstream_gin.base_recipe(bindings)], []), *bindings]
    ignored = collections.defaultdict(list)
    for item in _effective(bindings, classes, roots):
        if isinstance(item, NoEffect):
            ignored[item.reason].append(item.binding)
        else:
            _bind(item)
    for reason, names in ignored.items():
        _LOG.warning("No effect, as %s: %s", reason, ", ".join(dict.fromkeys(names)))
    try:
        configs = [makers[root]() for root in roots]
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The gin configuration is incomplete: {_first_line(error)}") from error
    for config in configs:
        check(config, classes)
    return configs


def load_recipe(
    gin_files: Sequence[str] = (DEFAULT_RECIPE,), gin_bindings: Sequence[str] = ()
) -> Recipe:
    """Returns what `train_locally` would train with these files and bindings."""
    from compiler_opt.workflows.registry import CONFIGS

    return load(CONFIGS, ["train_eval"], gin_files, gin_bindings)[0]


def _settings(classes: Mapping[str, type]) -> list[str]:
    return [f"{name}.{f.name}" for name, cls in classes.items() for f in dataclasses.fields(cls)]


def _every_config() -> dict[str, type]:
    """Imports TensorFlow, so it is asked only about names that the command does not know."""
    from compiler_opt.workflows.registry import CONFIGS

    return CONFIGS


def _effective(
    bindings: Sequence[Binding], classes: Mapping[str, type], roots: Sequence[str]
) -> Iterator[Binding | NoEffect]:
    """Gin would also accept tf-agents' bindings and stray macros, and nothing would read them."""
    known, in_use = _settings(classes), list(roots)
    final = {binding.target: binding.value for binding in bindings}
    for name in in_use:
        held = (value for target, value in final.items() if target.partition(".")[0] == name)
        in_use += {v.name for v in held if isinstance(v, Reference)} - set(in_use)
    for item in upstream_gin.translate(bindings, set(in_use) & set(classes)):
        if isinstance(item, NoEffect):
            yield item
            continue
        if item.target not in known and item.target not in _settings(_every_config()):
            hint = did_you_mean(item.target, [*known, *upstream_gin.KNOWN])
            raise ConfigError(
                f"In {item.origin}: there is no setting {item.target!r}.{hint} "
                "The files in gin_configs/ list the settings."
            )
        named = item.value.name if isinstance(item.value, Reference) else None
        if item.target not in known or item.target.partition(".")[0] not in in_use:
            yield NoEffect(item.target, upstream_gin.unused(item.target))
        elif named and named not in classes and named in _every_config():
            yield NoEffect(item.target, upstream_gin.unused(named))
        else:
            yield item


def _bind(binding: Binding) -> None:
    if macro := gin_reader.undefined_macro(binding.value):
        raise ConfigError(f"In {binding.origin}: nothing defines {macro}. Add {macro.name}=VALUE.")
    if binding.value in (math.inf, -math.inf):
        raise ConfigError(f"In {binding.origin}: {binding.target} must be a finite number.")
    try:
        gin.parse_config(f"{binding.target} = {binding.value!r}")
    except (ValueError, SyntaxError) as error:
        raise ConfigError(f"In {binding.origin}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
