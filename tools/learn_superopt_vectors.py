"""Learns the word vectors that the superoptimizer's `word2vec` embedding ships with.

The text is clang's output for generated kernels, and the programs that a search of them visits.
Policies trained with the old vectors must be trained again.
"""

from __future__ import annotations

import argparse
import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.embedding import SIZE, VECTORS, VERSION
from compiler_opt.problems.superopt.problem import generated_kernels
from compiler_opt.problems.superopt.proposals import TRANSFORMS
from compiler_opt.problems.superopt.searchers import OwnChain
from compiler_opt.problems.superopt.words import Words

_KERNELS, _SAMPLES, _PROPOSALS_BETWEEN = 200, 10, 2000


def corpus(toolchain: Toolchain) -> Iterator[list[Words]]:
    rng, cost = np.random.default_rng(0), parse_cost("size")
    for cpu, level in (("x86-64-v3", "-O0"), ("x86-64-v3", "-O2"), ("x86-64", "-O2")):
        for kernel in generated_kernels(toolchain, _KERNELS, cpu, [level]):
            chain = OwnChain(toolchain, kernel.target, cost, TRANSFORMS)
            yield chain.reset(rng).code
            for _ in range(_SAMPLES):
                yield chain.step(TRANSFORMS.index("weighted"), _PROPOSALS_BETWEEN).code


def learn(corpus: Iterable[Sequence[Words]], rarest: int = 20) -> dict[str, np.ndarray]:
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
    return dict(zip(known, (vectors / lengths).astype(np.float16), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang_path")
    parser.add_argument("--output", type=Path, default=VECTORS)
    options = parser.parse_args()
    vectors = learn(corpus(find_toolchain(options.clang_path)), rarest=10)
    arrays = {"format_version": VERSION, "words": [*vectors], "vectors": [*vectors.values()]}
    files.write_arrays(options.output, {name: np.array(value) for name, value in arrays.items()})
    print(f"Wrote vectors for {len(vectors)} words to {options.output}.")


if __name__ == "__main__":
    main()
