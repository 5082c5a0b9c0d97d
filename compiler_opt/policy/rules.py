"""Named rules, and `rules.txt`, in which people review and edit them."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import webencodings

from compiler_opt.core import files
from compiler_opt.core.errors import FormatError, did_you_mean

FILE_NAME = "rules.txt"
# In place of a function: the whole program, or every function with no rule of its own.
EVERY = "*"
# A function's own list, when it is to have none of what EVERY's rule lists.
NONE = "none"
OPTION, INLINE, KEEP, PLACEMENT = "option", "inline", "keep", "placement"
LATE_INLINE = "late-inline"
# Their choice is a callee.
CALL_KINDS = (INLINE, KEEP, LATE_INLINE)

# Version 2 added PLACEMENT, LATE_INLINE, "rewrite", and folders in the names of files.
_VERSION = 2
_HEADER = f"""# compiler-opt rules, version {_VERSION}
# FUNCTION KIND CHOICE, and the bytes that it saved when measured. Lines may be deleted or added.
"""
_CONFLICT_MARKER = r"([<=>|])\1{6,}(\s|$)"
_CALL = (r".+?(@[1-9]\d{0,8})?", "a callee, and for one of its calls @1, @2 and so on")
_WORDS = (r"[\w-]+(,[\w-]+)*", "names of passes, with commas between")
_STEP = r"(most-used|hinted-most-used|densest|shortest|\d{1,3}:\d+)"
_ORDER = r"(source|list-burr|\d{1,3}:\d+)"
_EFFORT = r"(relay|\d{1,2}(:\d+)?)"
_REWRITE = r"(learned|\d{1,3}:\d+)"
_OUR_OPTIONS = (
    "rerun-oz",
    "rerun-oz-in-link",
    "inline-late",
    "match-registers",
    "merge-similar",
    "narrow-switches",
    "narrow-tables",
    "near-addresses",
    "order-functions",
    "outline",
    "pass-tables",
    "pin-arguments",
    "reassign-registers",
    "relative-tables",
    "reuse-flags",
    "steer-compiles",
    "save-restore",
    "share-tails",
    "spare-loops",
    "store-arguments",
)
# Stored files have these. See retired.py.
_RETIRED_OPTIONS = ("no-plt", "no-plt-in-link", "merge-functions", "tiny-code-model")
_CHOICES = {
    OPTION: (
        "|".join([r"-[\w-]+(=\S+)?", *_OUR_OPTIONS, *_RETIRED_OPTIONS]),
        f"one of LLVM's -mllvm options, or one of {', '.join(_OUR_OPTIONS)}",
    ),
    INLINE: _CALL,
    KEEP: _CALL,
    LATE_INLINE: (r"(?!\*$|.*@\d+$).+", "one callee, for all of its calls"),
    "skip": _WORDS,
    "skip-ir": _WORDS,
    "add": (r"[\w<>()=;,-]+", "function passes, as `opt -passes` takes them"),
    "layout": (f"{NONE}|{_EFFORT}(,{_EFFORT})*", "steps such as relay or 2:123"),
    "schedule": (f"{NONE}|{_ORDER}(,{_ORDER})*", "steps such as source, list-burr or 20:123"),
    "registers": (f"{NONE}|{_STEP}(,{_STEP})*", "steps such as most-used or 8:123"),
    "rewrite": (f"{NONE}|{_REWRITE}(,{_REWRITE})*", "steps such as learned or 2:123"),
    PLACEMENT: ("default", "the word default"),
}


@dataclasses.dataclass(frozen=True, order=True)
class Rule:
    """`function` is a symbol, "FILE:SYMBOL" if it is local in its source, or EVERY."""

    function: str
    kind: str
    choice: str
    saved: int = dataclasses.field(default=0, compare=False)

    @property
    def slot(self) -> tuple[str, str, str]:
        """Two rules with the same slot contradict each other."""
        if self.kind in (INLINE, KEEP):
            return self.function, INLINE, self.choice
        if self.kind == LATE_INLINE:
            return self.function, self.kind, self.choice
        return self.function, self.kind, self.choice.partition("=")[0] * (self.kind == OPTION)

    def __str__(self) -> str:
        return " ".join(map(_quoted, (self.function, self.kind, self.choice)))


@dataclasses.dataclass(frozen=True)
class Rules:
    """Decisions that take precedence over the networks. Only the plugin can apply them.

    Attributes:
      sites, callees: Answers by 64-bit hashes of symbol names. One for a site wins.
      named: Those of rules.txt, sorted, which win over both.
    """

    sites: Mapping[int, bool] = dataclasses.field(default_factory=dict)
    callees: Mapping[int, bool] = dataclasses.field(default_factory=dict)
    named: tuple[Rule, ...] = ()

    def __len__(self) -> int:
        return len(self.sites) + len(self.callees) + len(self.named)


def words_of(choice: str) -> tuple[str, ...]:
    # A comma between brackets is inside a pass.
    return () if choice in ("", NONE) else tuple(re.split(r",(?![^()]*\))", choice))


def files_of(rules: Iterable[Rule]) -> set[str]:
    """Returns what the rules call the files of their functions and callees."""
    names = (
        name
        for rule in rules
        for name in (rule.function, rule.choice if rule.kind in CALL_KINDS else "")
    )
    return {name.rpartition(":")[0] for name in names if ":" in name}


def name_key(name: str) -> int:
    """Returns a function's 64-bit key: nameKey, in Keys.h."""
    digest = hashlib.md5(os.fsencode(name), usedforsecurity=False).digest()
    return int.from_bytes(digest[:8], "little")


def edited(rules: Iterable[Rule], remove: Iterable[Rule], add: Sequence[Rule]) -> tuple[Rule, ...]:
    """Returns sorted rules. One that is added takes the place of any that it contradicts."""
    gone = {rule.slot for rule in (*remove, *add)}
    return tuple(sorted({*(rule for rule in rules if rule.slot not in gone), *add}))


def format_rules(rules: Iterable[Rule]) -> str:
    return _HEADER + "".join(
        f"{rule}  # {rule.saved} bytes\n" if rule.saved else f"{rule}\n" for rule in sorted(rules)
    )


def read_rules(path: Path) -> tuple[Rule, ...]:
    try:
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", "surrogateescape")
    except (OSError, UnicodeError) as error:
        raise FormatError(f"Cannot read {path}: {error}. Restore it, or tune again.") from error
    version = re.search(r"^# compiler-opt rules, version (\d+)", text, re.MULTILINE)
    files.require_version(path, int(version[1]) if version else 1, _VERSION)
    lines = re.split(r"\r\n?|\n", text)
    # A conflict comes first, since its two sides may well contradict each other.
    for number, line in enumerate(lines, 1):
        if re.match(_CONFLICT_MARKER, line):
            raise FormatError(
                f"{path}, line {number}: a merge conflict is not resolved. Keep one side's rules, "
                "and delete the other side and the lines that mark the conflict."
            )
    found: dict[tuple[str, str, str], tuple[int, Rule]] = {}
    for number, line in enumerate(lines, 1):
        try:
            if rule := _parse(line):
                first, other = found.setdefault(rule.slot, (number, rule))
                if other != rule:
                    raise ValueError(f"it contradicts line {first}.")
        except ValueError as error:
            raise FormatError(
                f"{path}, line {number}: {error} Correct the line, or delete it."
            ) from None
    return tuple(sorted(rule for _, rule in found.values()))


def _parse(line: str) -> Rule | None:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.whitespace += "\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
    try:
        fields = list(lexer)
    except ValueError:
        raise ValueError("a quotation is not closed.") from None
    if not fields:
        return None
    if len(fields) != 3 or not all(fields) or "\0" in line:
        raise ValueError("a rule is three words: FUNCTION KIND CHOICE.")
    function, kind, choice = fields
    if kind not in _CHOICES:
        hint = did_you_mean(kind.lower(), _CHOICES) or f" The kinds are {', '.join(_CHOICES)}."
        raise ValueError(f"{kind!r} is no kind of rule.{hint}")
    pattern, wanted = _CHOICES[kind]
    if not re.fullmatch(pattern, choice):
        raise ValueError(f"{kind} takes {wanted}, not {choice!r}.")
    if kind == OPTION and function != EVERY:
        raise ValueError(f"an option holds for the whole program, so its function is {EVERY}.")
    if kind == PLACEMENT and function.rpartition(":")[2] != EVERY:
        raise ValueError(f"placement holds for a file, as FILE:{EVERY}, or for all, as {EVERY}.")
    if pattern == _CALL[0] and function == EVERY and re.fullmatch(r"\*|.*@\d+", choice):
        raise ValueError(f"{choice!r} needs a caller in place of {EVERY}.")
    if kind == LATE_INLINE and function == EVERY:
        raise ValueError(f"{kind} needs a caller in place of {EVERY}.")
    saved = re.search(r"#\s*(-?\d+) bytes\s*$", line)
    return Rule(function, kind, choice, int(saved[1]) if saved else 0)


def _quoted(word: str) -> str:
    return shlex.quote(word) if re.search(r"""[\s#'"\\]|^$""", word) else word
