"""Sets up the superoptimizer's problem for training."""

from __future__ import annotations

import dataclasses
import hashlib

import numpy as np

from compiler_opt.core.errors import ConfigError, SpecMismatchError
from compiler_opt.core.executor import Executor
from compiler_opt.policy.store import load_policy
from compiler_opt.workflows.problem_setup import Prepared, TrainConfig


@dataclasses.dataclass(frozen=True)
class SuperoptSetup:
    """`Superopt` in gin. See gin_configs/superopt/ppo.gin for what each field means."""

    state_function: str = "histogram"
    action_function: str = "all"
    reward_function: str = "3*correctness + size"
    sql_path: str = "steps.db"
    proposals_per_step: int = 200
    max_steps: int = 128
    cpu: str = "x86-64-v3"
    cflags: str = "-O0"
    generated_kernels: int = 240
    validation_fraction: float = 0.15
    validation_repeats: int = 3

    def prepare(self, run: TrainConfig, executor: Executor) -> Prepared:
        # The registry imports this module for every problem's training.
        from compiler_opt.problems.superopt import problem as superopt
        from compiler_opt.problems.superopt.cost import parse_cost
        from compiler_opt.problems.superopt.environment import EnvConfig
        from compiler_opt.problems.superopt.job import split_cflags
        from compiler_opt.problems.superopt.program import format_program

        if not 0 < self.validation_fraction < 1:
            raise ConfigError("Superopt.validation_fraction must be between 0 and 1.")
        parse_cost(self.reward_function, "Superopt.reward_function")
        config = EnvConfig(
            self.state_function,
            self.action_function,
            self.reward_function,
            (run.root_dir / self.sql_path).absolute() if self.sql_path else None,
            proposals_per_step=self.proposals_per_step,
            max_steps=self.max_steps,
        )
        toolchain, cflags = run.project.toolchain(), split_cflags(self.cflags)
        problem = superopt.SuperoptProblem(toolchain, config)
        spec = problem.spec
        start = load_policy(run.start_from, spec.problem) if run.start_from else None
        if start is not None and start.spec != spec:
            raise SpecMismatchError(
                f"{run.start_from} was trained with another state_function or action_function. "
                "Set the same ones, or start afresh."
            )
        if run.project.data_path:
            kernels = superopt.load_kernels(toolchain, run.project.data_path, self.cpu, cflags)
        else:
            kernels = superopt.generated_kernels(
                toolchain, self.generated_kernels, self.cpu, cflags
            )
        code = "".join(format_program(kernel.target.program) for kernel in kernels)
        shuffled = [kernels[n] for n in np.random.default_rng(0).permutation(len(kernels))]
        held_out = min(max(1, round(self.validation_fraction * len(kernels))), len(kernels) - 1)
        return Prepared(
            problem,
            shuffled[held_out:],
            superopt.UniformJudge(problem, shuffled[:held_out], executor, self.validation_repeats),
            baseline="uniform proposals",
            identity={"the kernels": hashlib.sha256(code.encode()).hexdigest()[:12]},
            metadata={
                "llvm_version": toolchain.version,
                "target": self.cpu,
                "kernels": f"{len(kernels)} {'given' if run.project.data_path else 'generated'}",
                "proposals_per_step": self.proposals_per_step,
            },
            start=start,
            next_steps="Use it: compiler-opt superoptimize --policy_path {policy} --input FILE "
            "--output_dir DIR",
        )
