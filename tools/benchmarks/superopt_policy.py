"""Compares a policy with uniform proposals on the 25 kernels, which training never sees.

Both get the same seeds and as many proposals. The score is the shortest program found, from -O0.
"""

from __future__ import annotations

import argparse
import math
import time
from pathlib import Path

import numpy as np

from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy.store import PRETRAINED, load_policy
from compiler_opt.problems import superopt
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.problem import load_kernels
from compiler_opt.problems.superopt.search import Search, SearchConfig, uniform
from compiler_opt.problems.superopt.steering import PROBLEM, PolicySteering

# The comparison is of searches, so proofs that come slowly are not waited for.
_PROOF_EFFORT = 1_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang_path")
    parser.add_argument("--policy_path", default=PRETRAINED)
    parser.add_argument("--proposals", type=int, nargs="+", default=[5_000, 100_000, 2_000_000])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    toolchain = find_toolchain(options.clang_path)
    path = Path(superopt.__file__).with_name("kernels.c")
    kernels = load_kernels(toolchain, path, "x86-64-v3", ["-O0"])
    arms = uniform, PolicySteering(load_policy(options.policy_path, PROBLEM))
    print("Instructions in all 25 kernels, as a mean over seeds; the error is one standard error.")
    print(
        "proposals  uniform  policy  difference  policy wins/ties/losses  CPU time, policy/uniform"
    )
    for proposals in options.proposals:
        sizes, seconds = np.zeros((len(arms), options.seeds, len(kernels))), np.zeros(len(arms))
        for arm, seed, number in np.ndindex(sizes.shape):
            config = SearchConfig(
                math.inf,
                proposals,
                seed=seed,
                proof_effort=_PROOF_EFFORT,
                steering=arms[arm],
                clock=time.process_time,
            )
            result = Search(toolchain, kernels[number].target, parse_cost("size"), config).run()
            sizes[arm, seed, number] = (result.tested or result.proved).cost
            seconds[arm] += result.seconds
        totals, gap = sizes.sum(axis=2).mean(axis=1), sizes[1] - sizes[0]
        error = gap.mean(axis=0).std(ddof=1) * math.sqrt(len(kernels))
        record = f"{(gap < 0).sum()}/{(gap == 0).sum()}/{(gap > 0).sum()}"
        print(
            f"{proposals:>9,}{totals[0]:>9.1f}{totals[1]:>8.1f}{totals[1] - totals[0]:>+7.1f} ±"
            f"{error:<4.1f}{record:>24}{seconds[1] / seconds[0]:>26.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
