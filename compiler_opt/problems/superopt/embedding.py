"""Turns code into 100 numbers: by counting, by hashing, or with learned word vectors."""

from __future__ import annotations

import collections
import dataclasses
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
_VERSION = 1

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
    return _shipped_vectors().of(words)


@functools.cache
def _shipped_vectors() -> WordVectors:
    return WordVectors.load(VECTORS)


EMBEDDINGS: dict[str, Embedding] = {"histogram": histogram, "hashed": hashed, "word2vec": word2vec}


@dataclasses.dataclass(frozen=True, eq=False)
class WordVectors:
    """A unit vector for each word, near those of the words that keep the same company."""

    words: list[str]
    vectors: np.ndarray

    @classmethod
    def learn(cls, corpus: Iterable[Sequence[Words]], rarest: int = 20) -> WordVectors:
        """Factorises positive pointwise mutual information, as skip-gram does implicitly.

        A word's company is the words of its own instruction and of the next one each way.
        """
        pairs: collections.Counter[tuple[str, tuple[int, str]]] = collections.Counter()
        counts: collections.Counter[str] = collections.Counter()
        for code in corpus:
            for at, words in enumerate(code):
                near = [n for n in (-1, 0, 1) if 0 <= at + n < len(code)]
                company = [(n, text) for n in near for text in code[at + n].texts]
                counts.update(words.texts)
                pairs.update(itertools.product(words.texts, company))
        known = sorted(word for word, count in counts.items() if count >= rarest)
        contexts = list(itertools.product((-1, 0, 1), known))
        table = np.array([[pairs[word, context] for context in contexts] for word in known], float)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        information = np.log(np.maximum(table / np.maximum(expected, 1e-9), 1))
        left, strengths, _ = np.linalg.svd(information, full_matrices=False)
        vectors = np.zeros((len(known), SIZE))
        vectors[:, : len(strengths)] = (left * np.sqrt(strengths))[:, :SIZE]
        lengths = np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
        return cls(known, (vectors / lengths).astype(np.float16))

    def of(self, words: Words) -> np.ndarray:
        rows = [self.words.index(text) for text in words.texts if text in self.words]
        return self.vectors[rows].sum(axis=0, dtype=np.float32)

    def save(self, path: Path) -> None:
        arrays = {"format_version": _VERSION, "words": self.words, "vectors": self.vectors}
        files.write_arrays(path, {name: np.array(value) for name, value in arrays.items()})

    @classmethod
    def load(cls, path: Path) -> WordVectors:
        arrays = files.read_arrays(path)
        if arrays.get("format_version") != _VERSION:
            raise FormatError(
                f"{path} does not hold this release's word vectors. Install it again."
            )
        return cls(arrays["words"].tolist(), arrays["vectors"])
