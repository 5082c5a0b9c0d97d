"""Reads --gin_files and --gin_bindings into the library's frozen configs."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gin
from absl import flags

import compiler_opt
from compiler_opt.core.errors import ConfigError, did_you_mean

_PACKAGE = Path(compiler_opt.__file__).parent
# In a wheel the files are inside the package, and in a checkout beside it.
_GIN_ROOT = _PACKAGE if (_PACKAGE / "gin_configs").is_dir() else _PACKAGE.parent


def define_gin_flags(default_file: str | None = None) -> None:
    flags.DEFINE_multi_string(
        "gin_files",
        [default_file] if default_file else [],
        "Configuration files. A gin_configs/... path that is not here means the packaged copy.",
    )
    flags.DEFINE_multi_string("gin_bindings", [], "Settings such as 'Ppo.learning_rate=1e-4'.")


def locate(name: str) -> Path:
    """Returns an absolute path, because gin crashes on a relative one that is missing."""
    for candidate in (Path(name), _GIN_ROOT / name):
        if candidate.is_file():
            return candidate.absolute()
    packaged = sorted(str(p.relative_to(_GIN_ROOT)) for p in _GIN_ROOT.glob("gin_configs/*/*.gin"))
    raise ConfigError(
        f"There is no gin file {name}.{did_you_mean(name, packaged)} "
        f"These are packaged: {', '.join(packaged)}."
    )


def load(
    classes: Mapping[str, type],
    roots: Sequence[str],
    gin_files: Sequence[str] | None = None,
    gin_bindings: Sequence[str] | None = None,
) -> list[Any]:
    """Parses the files and bindings, by default the flags', and builds each of `roots`.

    `classes` are the dataclasses that may be configured, by the names that gin knows them by.
    """
    gin_files = flags.FLAGS.gin_files if gin_files is None else gin_files
    gin_bindings = flags.FLAGS.gin_bindings if gin_bindings is None else gin_bindings
    gin.clear_config()
    with gin.config.interactive_mode():
        makers = {
            name: gin.external_configurable(cls, name, module="compiler_opt")
            for name, cls in classes.items()
        }
    for name in gin_files:
        try:
            _parse(locate(name).read_text(encoding="utf-8-sig"), name, classes)
        except UnicodeDecodeError as error:
            raise ConfigError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    for binding in gin_bindings:
        _parse(binding, f"--gin_bindings={binding}", classes)
    try:
        configs = [makers[root]() for root in roots]
    except (TypeError, ValueError) as error:
        raise ConfigError(f"The gin configuration is incomplete: {_first_line(error)}") from error
    for config in configs:
        _check_values(config, classes)
    return configs


def _parse(text: str, origin: str, classes: Mapping[str, type]) -> None:
    text = re.sub(
        r"""^include +['"](.+?)['"]""",
        lambda match: f"include {str(locate(match[1]))!r}",
        text,
        flags=re.MULTILINE,
    )
    known = [f"{name}.{f.name}" for name, cls in classes.items() for f in dataclasses.fields(cls)]
    # Gin would also accept tf-agents' own bindings and stray macros, and nothing would read them.
    for target in re.findall(r"^([\w./]+) *=", text, flags=re.MULTILINE):
        if target not in known and f"%{target}" not in text:
            raise ConfigError(
                f"In {origin}: there is no setting {target!r}.{did_you_mean(target, known)} "
                "The files in gin_configs/ list the settings."
            )
    try:
        gin.parse_config(text)
    except Exception as error:  # Gin raises whatever its tokeniser and importer do.
        raise ConfigError(
            f"In {origin}: {_first_line(error)}\nA binding is written Name.setting=value, with "
            "quotes around text."
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _check_values(config: Any, classes: Mapping[str, type]) -> None:
    """Checks each value against the kind of its default."""
    name = next(name for name, cls in classes.items() if isinstance(config, cls))
    for field in dataclasses.fields(config):
        value, default = getattr(config, field.name), field.default
        if isinstance(value, tuple(classes.values())):
            _check_values(value, classes)
            continue
        if isinstance(default, bool | str):
            fits, wanted = isinstance(value, type(default)), f"a {type(default).__name__}"
        elif isinstance(default, int):
            fits, wanted = isinstance(value, int) and value >= 0, "a whole number, 0 or more"
        elif isinstance(default, float):
            fits, wanted = isinstance(value, int | float), "a number"
        elif isinstance(default, tuple):
            fits, wanted = isinstance(value, list | tuple), "a list"
        else:
            continue
        if not fits:
            raise ConfigError(f"{name}.{field.name} must be {wanted}, not {value!r}.")


def resolved(config: Any, classes: Mapping[str, type]) -> dict[str, Any]:
    """Returns every setting that `config` holds, defaults included, as JSON values."""
    names = {cls: name for name, cls in classes.items()}
    settings = {}
    for field in dataclasses.fields(config):
        key, value = f"{names[type(config)]}.{field.name}", getattr(config, field.name)
        if type(value) in names:
            settings |= {key: f"@{names[type(value)]}()", **resolved(value, classes)}
        else:
            settings[key] = value
    return settings
