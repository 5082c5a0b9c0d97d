"""The superoptimizer as a problem for the shared trainer."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor, all_or_raise
from compiler_opt.core.problem import Score
from compiler_opt.core.spec import Spec
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.network import sample_actions
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.superopt.environment import EnvConfig, StokeEnv
from compiler_opt.problems.superopt.job import InputFile
from compiler_opt.problems.superopt.practice import practice_kernels
from compiler_opt.problems.superopt.proposals import parse_transforms, transform_bits
from compiler_opt.problems.superopt.searchers import OwnChain
from compiler_opt.problems.superopt.source import AssemblyError
from compiler_opt.problems.superopt.steering import PolicySteering, spec_for
from compiler_opt.problems.superopt.target import Target

_LOG = logging.getLogger(__name__)
_PRACTICE_SEED = 0


@dataclasses.dataclass(frozen=True)
class Kernel:
    label: str
    target: Target


def load_kernels(toolchain: Toolchain, path: Path, cpu: str, cflags: Sequence[str]) -> list[Kernel]:
    """Returns the functions in a file, or in a folder's .c and .s files, that can be searched."""
    paths = sorted(path.rglob("*.[cs]")) if path.is_dir() else [path]
    kernels, skipped = [], []
    for each in paths:
        source = InputFile(toolchain, each, cpu, cflags)
        for name in source.source.names():
            label = f"{each.relative_to(path) if path.is_dir() else each.name}:{name}"
            try:
                kernels.append(Kernel(label, source.job(name).target))
            except AssemblyError as error:
                skipped.append(error)
    if skipped:
        _LOG.warning("Leaving out %d functions. The first: %s", len(skipped), skipped[0])
    if len(kernels) < 2:
        raise ConfigError(
            f"{path} has {len(kernels)} loop-free functions, and training needs two or more. "
            "Add some, or leave out --data_path to train on generated ones."
        )
    return kernels


def generated_kernels(
    toolchain: Toolchain, count: int, cpu: str, cflags: Sequence[str]
) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "practice.c")
        path.write_text(practice_kernels(max(count, 2), _PRACTICE_SEED))
        return load_kernels(toolchain, path, cpu, cflags)


@dataclasses.dataclass(frozen=True)
class SuperoptProblem:
    """An episode's cost is that of the best program in it that passed every test case."""

    toolchain: Toolchain
    config: EnvConfig

    @property
    def spec(self) -> Spec:
        return spec_for(self.config.state_function, parse_transforms(self.config.action_function))

    def run(self, task: Kernel, policy: Policy | None, seed: int | None) -> list[Episode]:
        """With no policy, each proposal draws its transform uniformly, and nothing is decided."""
        with contextlib.closing(StokeEnv(self.config, loaded=(self.toolchain, task.target))) as env:
            if policy is not None:
                return [self._steered(env, task, policy, seed)]
            env.reset(seed=seed or 0)
            assert isinstance(env.search, OwnChain)
            proposals = self.config.max_steps * self.config.proposals_per_step
            env.search.advance(transform_bits(self.spec.actions), proposals)
            nothing = np.zeros((0, len(self.spec.features)), np.float32), np.zeros(0, np.int64)
            return [Episode(task.label, self.spec, *nothing, env.search.best_cost)]

    def baseline_cost(self, task: Kernel) -> float:
        return self.run(task, None, None)[0].cost

    def _steered(self, env: StokeEnv, task: Kernel, policy: Policy, seed: int | None) -> Episode:
        steering, rng = PolicySteering(policy), np.random.default_rng([seed or 0, 1])
        observation, info = env.reset(seed=seed or 0)
        steps, over = [], False
        while not over:
            features, possible = observation["obs"], observation["action_mask"] != 0
            logits = steering.logits(features, possible)
            action = int(logits.argmax() if seed is None else sample_actions(logits, rng))
            observation, reward, *ended, info = env.step(int(steering.transforms[action]))
            steps.append((features, action, logits, reward, possible[steering.transforms]))
            over = any(ended)
        observations, actions, all_logits, rewards, masks = map(np.array, zip(*steps, strict=True))
        return Episode(
            task.label,
            dataclasses.replace(policy.spec, features=self.spec.features),
            observations,
            actions,
            info["best_cost"],
            logits=all_logits.astype(np.float32),
            rewards=rewards.astype(np.float32),
            masks=masks,
        )


def _final_cost(job: tuple[SuperoptProblem, Kernel, Policy | None, int]) -> float:
    problem, kernel, policy, seed = job
    return problem.run(kernel, policy, seed)[0].cost


class UniformJudge:
    """Compares a policy's best costs with those of as many uniform proposals."""

    def __init__(
        self, problem: SuperoptProblem, kernels: Sequence[Kernel], executor: Executor, repeats: int
    ) -> None:
        unlogged = dataclasses.replace(problem.config, sql_path=None)
        self._problem = dataclasses.replace(problem, config=unlogged)
        self._runs = [(kernel, seed) for kernel in kernels for seed in range(max(1, repeats))]
        self._executor = executor
        self._uniform = 0.0
        self.description = f"best cost on {len(kernels)} held-out kernels"

    def prepare(self, deadline: Deadline) -> None:
        self._uniform = self._mean_cost(None, deadline)

    def score(self, policy: Policy, deadline: Deadline) -> Score:
        steered = self._mean_cost(policy, deadline)
        saving = 100 * (self._uniform - steered) / max(abs(self._uniform), 1)
        return Score(saving, {"uniform_cost": self._uniform, "policy_cost": steered})

    def _mean_cost(self, policy: Policy | None, deadline: Deadline) -> float:
        jobs = [(self._problem, kernel, policy, seed) for kernel, seed in self._runs]
        return float(np.mean(all_or_raise(self._executor.map(_final_cost, jobs, deadline))))
