"""IR2Vec's embeddings of the caller and the callee, as features of inlining.

LLVM gives each as one tensor of floats. Here each element is a feature of its own, a whole number
of 64ths, so that logs, traces and learners treat it as they do the others. An exported model takes
LLVM's tensors, and rounds them in the same way.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.core.errors import ConfigError, FormatError
from compiler_opt.core.spec import Spec

# In LLVM's order.
TENSORS = ("callee_embedding", "caller_embedding")
# Embeddings.cpp has it too.
STEPS = 64
FILE_NAME = "ir2vec_vocabulary.json"
FIRST_LLVM = 22

_SECTIONS = ("Opcodes", "Types", "Arguments")
_MAX_DIMENSIONS = 1024
_ELEMENT = re.compile(rf"({'|'.join(TENSORS)})_(\d+)")


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """`text` is the JSON that LLVM reads."""

    text: str = dataclasses.field(repr=False)
    dimensions: int

    @classmethod
    def parse(cls, content: bytes) -> Vocabulary:
        """Raises ValueError if LLVM would refuse it."""
        sections = json.loads(content)
        for name in _SECTIONS:
            if not (isinstance(sections, dict) and isinstance(sections.get(name), dict)):
                raise ValueError(f"it has no section {name!r}")
        kept = {name: sections[name] for name in _SECTIONS}
        vectors = [vector for section in kept.values() for vector in section.values()]
        if not (all(kept.values()) and all(map(_is_vector, vectors))):
            raise ValueError(f"each entry must be a list of 1 to {_MAX_DIMENSIONS} numbers")
        if len(lengths := set(map(len, vectors))) > 1:
            raise ValueError(f"its vectors have both {min(lengths)} and {max(lengths)} numbers")
        return cls(json.dumps(kept, sort_keys=True, allow_nan=False), lengths.pop())

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for tensor in TENSORS for name in elements(tensor, self.dimensions))


def _is_vector(value: Any) -> bool:
    is_list = isinstance(value, list) and 0 < len(value) <= _MAX_DIMENSIONS
    return is_list and all(type(number) in (int, float) for number in value)


def read_ir2vec(path: str | None) -> Vocabulary | None:
    if not path:
        return None
    remedy = "Name llvm/lib/Analysis/models/seedEmbeddingVocab75D.json of LLVM's source, or None."
    try:
        return Vocabulary.parse(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot read ir2vec_vocab_path: {error}. {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is no IR2Vec vocabulary: {error}. {remedy}") from None


def elements(tensor: str, dimensions: int) -> Iterator[str]:
    return (f"{tensor}_{index}" for index in range(dimensions))


def element_of(feature: str) -> tuple[str, int] | None:
    """Returns the tensor that a feature is from, and its place there."""
    found = _ELEMENT.fullmatch(feature)
    return (found[1], int(found[2])) if found else None


def scalars(features: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in features if not element_of(name))


def reads_embeddings(spec: Spec) -> bool:
    return scalars(spec.features) != spec.features


def rounded(floats: np.ndarray) -> np.ndarray:
    return (floats.astype(np.float32) * np.float32(STEPS)).astype(np.int64)


def llvm_options(path: Path) -> Sequence[str]:
    """The first only turns the embeddings on, and LLVM reads the file that the second names."""
    return f"-ml-inliner-ir2vec-vocab-file={path}", f"-ir2vec-vocab-path={path}"
