"""Turns code into 100 numbers: by counting, by hashing, or with learned word vectors."""

from __future__ import annotations

import functools
import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError, FormatError, did_you_mean
from compiler_opt.problems.superopt import isa
from compiler_opt.problems.superopt.words import Words

SIZE = 100
VECTORS = Path(__file__).with_name("word_vectors.npz")
VERSION = 1

Embedding = Callable[[Sequence[Words]], np.ndarray]


def embedding_named(name: str) -> Embedding:
    if (embed := EMBEDDINGS.get(str(name).lower())) is None:
        raise ConfigError(
            f"There is no embedding {name!r}.{did_you_mean(str(name), EMBEDDINGS)} "
            f"Choose state_function from: {', '.join(EMBEDDINGS)}."
        )
    return embed


def feature_names(name: str) -> tuple[str, ...]:
    return tuple(f"{name.lower()}_{index}" for index in range(SIZE))


def _summed(vector_of: Callable[[Words], np.ndarray], code: Iterable[Words]) -> np.ndarray:
    """The logarithm keeps long code from swamping the differences between short ones."""
    total = np.sum([np.zeros(SIZE, np.float32), *map(vector_of, code)], axis=0)
    return np.copysign(np.log1p(np.abs(total)), total)


@functools.cache
def _histogram_columns() -> dict[str, int]:
    operations = dict.fromkeys(form.operation for form in isa.forms() if not form.is_vector)
    shapes = ["", "r", "m", "r r", "r m", "m r", "i r", "i m", "a r", "r r r", "i r r", "r m r"]
    shapes += ["m r r", "x x", "m x", "x m", "r x", "x r", "i x", "x x x", "i x x", "m x x"]
    names = [*operations, "Unknown", "vector", "sse", "avx", "any", "8", "16", "32", "64"]
    names += [f"shape {shape}" for shape in shapes] + [f"has {kind}" for kind in "rximal"]
    names += ["reads flags", "writes flags", "undefines flags", "slow", "extension"]
    names += ["control", "implied operands"]
    names += [f"{count} operands" for count in range(5)]
    assert len(names) == SIZE, len(names)
    return {name: column for column, name in enumerate(names)}


@functools.lru_cache(maxsize=1 << 14)
def _counted(words: Words) -> np.ndarray:
    form, kinds = words.form, words.shape.split()
    names = ["Unknown" if form is None else form.operation]
    if not words.is_nop:
        names += ["any", f"shape {words.shape}", f"{len(kinds)} operands"]
        names += [f"has {kind}" for kind in kinds]
    if form and not words.is_nop:
        facts = {
            str(form.bits): not form.is_control,
            "vector": form.is_vector,
            "avx" if form.is_avx else "sse": form.is_vector,
            "reads flags": form.flags_read,
            "writes flags": form.flags_written,
            "undefines flags": form.flags_undefined,
            "slow": form.latency > 1,
            "extension": form.feature,
            "control": form.is_control,
            "implied operands": any(parameter.implied for parameter in form.parameters),
        }
        names += [name for name, holds in facts.items() if holds]
    columns = [_histogram_columns()[name] for name in names if name in _histogram_columns()]
    return np.bincount(columns, minlength=SIZE).astype(np.float32)


def histogram(code: Sequence[Words]) -> np.ndarray:
    """Counts operations, operand shapes, widths and uses of the flags."""
    return _summed(_counted, code)


def hashed(code: Sequence[Words]) -> np.ndarray:
    """Hashes words, and pairs of neighbouring instructions, so that order shows."""
    real = [words.family for words in code if not words.is_nop]
    grams = [text for words in code for text in words.texts]
    grams += [f"{first};{second}" for first, second in itertools.pairwise(real)]
    hashes = np.array([zlib.crc32(gram.encode()) for gram in grams], np.int64)
    total = np.bincount(hashes % SIZE, 1.0 - 2 * (hashes >> 31), SIZE).astype(np.float32)
    return np.copysign(np.log1p(np.abs(total)), total)


def word2vec(code: Sequence[Words]) -> np.ndarray:
    """Sums the shipped vectors of the code's words."""
    return _summed(_learned, code)


@functools.lru_cache(maxsize=1 << 14)
def _learned(words: Words) -> np.ndarray:
    known, vectors = _shipped_vectors()
    return vectors[[known.index(t) for t in words.texts if t in known]].sum(0, dtype=np.float32)


@functools.cache
def _shipped_vectors() -> tuple[list[str], np.ndarray]:
    """Returns words, and for each a unit vector near those of words that keep the same company."""
    arrays = files.read_arrays(VECTORS)
    if arrays.get("format_version") != VERSION:
        raise FormatError(f"{VECTORS} does not hold this release's word vectors. Install it again.")
    return arrays["words"].tolist(), arrays["vectors"]


EMBEDDINGS: dict[str, Embedding] = {"histogram": histogram, "hashed": hashed, "word2vec": word2vec}
