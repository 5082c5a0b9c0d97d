"""Learns the word vectors that the superoptimizer's `word2vec` embedding ships with.

The text is clang's output for generated kernels, and the programs that a search of them visits.
Policies trained with the old vectors must be trained again.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.embedding import VECTORS, WordVectors
from compiler_opt.problems.superopt.problem import generated_kernels
from compiler_opt.problems.superopt.proposals import TRANSFORMS
from compiler_opt.problems.superopt.walkers import OwnChain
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang_path")
    parser.add_argument("--output", type=Path, default=VECTORS)
    options = parser.parse_args()
    vectors = WordVectors.learn(corpus(find_toolchain(options.clang_path)), rarest=10)
    vectors.save(options.output)
    print(f"Wrote vectors for {len(vectors.words)} words to {options.output}.")


if __name__ == "__main__":
    main()
