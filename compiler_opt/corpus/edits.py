"""Adds, deletes and replaces flags on a corpus's command lines, as ml-compiler-opt does."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from compiler_opt.core.errors import ConfigError

_TAKE_A_FLAG = ("-mllvm", "-Xclang")


@dataclasses.dataclass(frozen=True)
class FlagEdits:
    """Changes to every module's command line.

    Attributes:
      add: Words to append.
      delete: Each flag that starts with one of these goes, and its value with it.
      replace: Pairs of a flag and its new value. Every module must have the flag.
    """

    add: tuple[str, ...] = ()
    delete: tuple[str, ...] = ()
    replace: tuple[tuple[str, str], ...] = ()

    def apply(self, words: Sequence[str], module: str) -> list[str]:
        """Deletes and replaces. `add` is left to the caller, to put after its own flags."""
        edited: list[str] = []
        unused = dict(self.replace)
        position = 0
        while position < len(words):
            word = words[position]
            following = words[position + 1] if position + 1 < len(words) else "-"
            has_value = word in _TAKE_A_FLAG or ("=" not in word and not following.startswith("-"))
            replacement = next((pair for pair in self.replace if word.startswith(pair[0])), None)
            if word.startswith(tuple(self.delete)):
                if edited and edited[-1] in _TAKE_A_FLAG:
                    edited.pop()
                position += has_value
            elif replacement:
                flag, value = replacement
                unused.pop(flag, None)
                edited += [word, value] if has_value else [f"{flag.rstrip('=')}={value}"]
                position += has_value
            else:
                edited.append(word)
            position += 1
        if unused:
            raise ConfigError(
                f"The command of {module} has no {next(iter(unused))} to replace. "
                "Correct replace_flags, or use add_flags."
            )
        return edited


NO_EDITS = FlagEdits()
