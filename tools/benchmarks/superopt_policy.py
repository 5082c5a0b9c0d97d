"""Compares a policy with uniform proposals on the 25 kernels, which training never sees.

Both get the same seeds, and either as many proposals or as much CPU time. The score is the shortest
program found from -O0, proved or not.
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
    parser.add_argument("--proposals", type=int, nargs="*", default=[10_000, 200_000])
    parser.add_argument("--seconds", type=float, nargs="*", default=[0.7])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    toolchain = find_toolchain(options.clang_path)
    path = Path(superopt.__file__).with_name("kernels.c")
    kernels = load_kernels(toolchain, path, "x86-64-v3", ["-O0"])
    arms = uniform, PolicySteering(load_policy(options.policy_path, PROBLEM))
    print("Instructions in all 25 kernels, as a mean over seeds; the error is one standard error.")
    print(f"{'budget':<18}uniform  policy  difference  policy wins/ties/losses  policy's speed")
    budgets = {f"{count:,} proposals": (math.inf, count) for count in options.proposals}
    budgets |= {f"{limit:g} CPU s": (limit, math.inf) for limit in options.seconds}
    for label, budget in budgets.items():
        sizes = np.zeros((len(arms), options.seeds, len(kernels)))
        seconds, proposals = np.zeros((2, len(arms)))
        # The arms take turns, so that both meet the same load.
        for seed, number, arm in np.ndindex(options.seeds, len(kernels), len(arms)):
            config = SearchConfig(
                *budget,
                seed=seed,
                proof_effort=_PROOF_EFFORT,
                steering=arms[arm],
                clock=time.process_time,
            )
            result = Search(toolchain, kernels[number].target, parse_cost("size"), config).run()
            sizes[arm, seed, number] = (result.tested or result.proved).cost
            seconds[arm] += result.seconds
            proposals[arm] += result.proposals
        rates = proposals / seconds
        totals, gap = sizes.sum(axis=2).mean(axis=1), sizes[1] - sizes[0]
        error = gap.mean(axis=0).std(ddof=1) * math.sqrt(len(kernels))
        record = f"{(gap < 0).sum()}/{(gap == 0).sum()}/{(gap > 0).sum()}"
        print(
            f"{label:<18}{totals[0]:>7.1f}{totals[1]:>8.1f}{totals[1] - totals[0]:>+7.1f} ±"
            f"{error:<4.1f}{record:>24}{rates[1] / rates[0]:>15.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
