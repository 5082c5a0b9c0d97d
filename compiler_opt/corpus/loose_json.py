"""Reads JSON that people may have edited."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import words

_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"?'


def read(path: Path) -> Any:
    """Reads JSON. As a second try, allows comments, trailing commas and `clang -MJ` fragments."""
    text = words.read_text(path)
    try:
        try:
            return json.loads(text)
        except ValueError:
            return _read_loosely(text)
    except (ValueError, RecursionError) as error:
        raise CorpusError(
            f"{path} is not valid JSON: {error}. Correct it, or have it written again."
        ) from error


def _read_loosely(text: str) -> Any:
    def blank(match: re.Match[str]) -> str:
        # Spaces keep the line and column of any later error right.
        return match[0] if match[0].startswith('"') else re.sub(r"[^\n]", " ", match[0])

    text = re.sub(rf"{_STRING}|//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z)", blank, text, flags=re.DOTALL)
    bare = text.lstrip().startswith("{")
    text = re.sub(rf"{_STRING}|,(?=\s*[\]}}])", blank, f"[{text}]" if bare else text)
    document = json.loads(text, strict=False)
    return document[0] if bare and len(document) == 1 else document
