"""Reads gin files and bindings as a list, with includes followed and macros filled in."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import webencodings
from gin import config_parser

import compiler_opt
from compiler_opt.core.errors import ConfigError, CorpusError, did_you_mean
from compiler_opt.corpus import words

_PACKAGE = Path(compiler_opt.__file__).parent
# In a wheel the files are inside the package, and in a checkout beside it.
_GIN_ROOT = _PACKAGE if (_PACKAGE / "gin_configs").is_dir() else _PACKAGE.parent
_MAX_FILE_BYTES = 1 << 20
# What stands in for ml-compiler-opt's own files, when its checkout is not here.
_UPSTREAM_FOLDER = "compiler_opt/rl/inlining/gin_configs/"
_STAND_INS = {
    "common.gin": None,
    "ppo_nn_agent.gin": "gin_configs/inlining/ppo.gin",
    "behavioral_cloning_nn_agent.gin": "gin_configs/inlining/behavioral_cloning.gin",
}


@dataclasses.dataclass(frozen=True)
class Reference:
    """`@name` or `@name()`."""

    name: str
    is_called: bool

    def __repr__(self) -> str:
        return f"@{self.name}{'()' * self.is_called}"


@dataclasses.dataclass(frozen=True)
class Macro:
    """`%name`. One that is left after reading was never defined."""

    name: str

    def __repr__(self) -> str:
        return f"%{self.name}"


@dataclasses.dataclass(frozen=True)
class Binding:
    """`target = value`, where the value's repr is gin's syntax."""

    target: str
    value: Any
    origin: str


class _Delegate(config_parser.ParserDelegate):
    def configurable_reference(self, scoped_configurable_name: str, evaluate: bool) -> Reference:
        return Reference(scoped_configurable_name, evaluate)

    def macro(self, macro_name: str) -> Macro:
        return Macro(macro_name)


def locate(name: str, beside: Path | None = None) -> Path:
    """Returns the absolute path of a file that is here, in the folder `beside`, or packaged."""
    for folder in (Path(), beside, _GIN_ROOT):
        if folder is not None and (candidate := folder / Path(name).expanduser()).is_file():
            return candidate.absolute()
    packaged = sorted(str(p.relative_to(_GIN_ROOT)) for p in _GIN_ROOT.glob("gin_configs/*/*.gin"))
    raise ConfigError(
        f"There is no gin file {name}.{did_you_mean(name, packaged)} "
        f"These are packaged: {', '.join(packaged)}."
    )


def read(
    gin_files: Sequence[str], gin_bindings: Sequence[str], kept_macros: Sequence[str] = ()
) -> list[Binding]:
    """Returns the bindings in order. A macro is among them if nothing refers to it, or if it
    is among `kept_macros`.

    Imports are passed over: whatever can be configured is registered already.
    """
    bindings = [binding for name in gin_files for binding in _read_file(name, ())]
    for text in gin_bindings:
        bindings += _read_text(text, f"--gin_bindings={text}", ())
    macros = {b.target: b.value for b in bindings if "." not in b.target}
    used: set[str] = set()
    filled = [dataclasses.replace(b, value=_fill_in(b.value, macros, used, ())) for b in bindings]
    return [binding for binding in filled if binding.target not in used - set(kept_macros)]


def _read_file(name: str, including: tuple[Path, ...]) -> Iterator[Binding]:
    try:
        path = locate(name, including[-1].parent if including else None)
    except ConfigError:
        file_name = name.rpartition(_UPSTREAM_FOLDER)[2]
        if _UPSTREAM_FOLDER not in name or file_name not in _STAND_INS:
            raise
        if stand_in := _STAND_INS[file_name]:
            yield from _read_file(stand_in, including)
        return
    if path.resolve() in including:
        raise ConfigError(f"{name} includes itself. Remove the loop.")
    try:
        text, _ = webencodings.decode(words.read_bytes(path, _MAX_FILE_BYTES), "utf-8", "strict")
    except (UnicodeError, CorpusError) as error:
        raise ConfigError(f"Cannot read {name} as UTF-8 text: {error}") from error
    yield from _read_text("\n".join(text.splitlines()), name, (*including, path.resolve()))


def _read_text(text: str, origin: str, including: tuple[Path, ...]) -> Iterator[Binding]:
    try:
        statements = list(config_parser.ConfigParser(text.strip(" \t") + "\n", _Delegate()))
    except Exception as error:  # Gin raises whatever its tokeniser does.
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(
            f"In {origin}: {cause}\nA binding is written Name.setting=value, with quotes around "
            "text."
        ) from error
    for statement in statements:
        if isinstance(statement, config_parser.IncludeStatement):
            yield from _read_file(statement.filename, including)
        elif isinstance(statement, config_parser.BindingStatement):
            name = ".".join(filter(None, (statement.selector, statement.arg_name)))
            yield Binding("/".join(filter(None, (statement.scope, name))), statement.value, origin)


def _fill_in(value: Any, macros: Mapping[str, Any], used: set[str], within: tuple[str, ...]) -> Any:
    if isinstance(value, Macro) and value.name in macros:
        if value.name in within:
            raise ConfigError(f"The macro {value} is defined by itself. Give it a value.")
        used.add(value.name)
        return _fill_in(macros[value.name], macros, used, (*within, value.name))
    if isinstance(value, list | tuple):
        return type(value)(_fill_in(item, macros, used, within) for item in value)
    if isinstance(value, dict):
        return {key: _fill_in(item, macros, used, within) for key, item in value.items()}
    return value


def undefined_macro(value: Any) -> Macro | None:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return next(filter(None, map(undefined_macro, items)), None)
    return value if isinstance(value, Macro) else None
