"""Compares the environment's steps per CPU second with those of one `opt` process a step.

Both take the same steps: episodes of the default length, drawn evenly from the default actions.
"""

from __future__ import annotations

import argparse
import contextlib
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from workbench import Workbench

from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.problems.pass_order import features, passes
from compiler_opt.problems.pass_order.env import PassOrderEnv
from compiler_opt.problems.pass_order.objective import OBJECTIVES
from compiler_opt.problems.pass_order.program import Program

PROJECTS = ("lua", "brotli", "zstd", "bullet")


def env_seconds(env: PassOrderEnv, episodes: list[np.ndarray]) -> float:
    """Counts this process and the worker, resets included."""
    started = time.process_time() + env.cpu_seconds
    for episode in episodes:
        env.reset()
        for action in episode:
            if error := env.step(action)[-1].get("error"):
                raise SystemExit(error)
    return time.process_time() + env.cpu_seconds - started


def opt_seconds(module: Module, toolchain: Toolchain, episodes: list[list[str]]) -> float:
    """Counts only the processes, which compute no observation and no reward."""
    catalogue, opt = passes.catalogue(toolchain), toolchain.tool("opt")
    started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "step.bc")
        for episode in episodes:
            for step, name in enumerate(episode):
                source = output if step else module.bitcode
                command = [opt, f"-passes={catalogue.text(name)}", source, "-o", output]
                subprocess.run(command, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root_dir", type=Path, required=True)
    parser.add_argument("--clang_path")
    parser.add_argument("--instructions", type=int, nargs="+", default=[1_000, 15_000])
    parser.add_argument("--episodes", type=int, default=1)
    parser.add_argument("--objectives", nargs="+", choices=OBJECTIVES, default=OBJECTIVES)
    flags = parser.parse_args()
    toolchain = find_toolchain(flags.clang_path)
    bench = Workbench(flags.root_dir, toolchain, 1)
    modules = [module for project in PROJECTS for module in bench.corpus(project).modules]
    with contextlib.closing(Program.of(modules[0], toolchain).start_worker()) as worker:
        counts = {m: worker.load(m.bitcode.read_bytes())[features.INSTRUCTIONS] for m in modules}
    for size in flags.instructions:
        module = min(modules, key=lambda m: abs(counts[m] - size))
        print(f"{module.label}, {counts[module]:,} instructions")
        reference = None
        for objective in flags.objectives:
            with PassOrderEnv(module, objective=objective, toolchain=toolchain) as env:
                shape = flags.episodes, env.rules.max_steps
                episodes = list(np.random.default_rng(0).integers(len(env.actions), size=shape))
                seconds = env_seconds(env, episodes)
            steps = sum(map(len, episodes))
            if reference is None:
                named = [[env.actions[action] for action in episode] for episode in episodes]
                reference = opt_seconds(module, toolchain, named)
                print(f"  {'opt':<13}{steps / reference:>7.1f} steps/s")
            print(f"  {objective:<13}{steps / seconds:>7.1f} steps/s, {reference / seconds:.1f}x")


if __name__ == "__main__":
    main()
