"""The inlining problem: an episode is a module's compile, and its cost the object's size."""

from __future__ import annotations

import dataclasses

import numpy as np

from compiler_opt.compiler import channel, routes
from compiler_opt.compiler.protocol import Log
from compiler_opt.compiler.size import native_size
from compiler_opt.core.episode import Episode
from compiler_opt.core.problem import Task
from compiler_opt.corpus.corpus import Module
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.inlining import ACTIONS, inlining_spec
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.policy import Policy


@dataclasses.dataclass(frozen=True, eq=False)
class Compiled:
    """An object file, and the episode that made it. The episode's cost is its llvm-size."""

    object_file: bytes
    episode: Episode


@dataclasses.dataclass(frozen=True)
class CompilationRunner(Compiler):
    """The inlining Problem. Make one with `create`."""

    @classmethod
    def create(
        cls,
        toolchain: Toolchain,
        route: str = "auto",
        features: str = "auto",
        limits: process.Limits = process.DEFAULT_LIMITS,
    ) -> CompilationRunner:
        """Picks the plugin and its extended features where LLVM's headers exist."""
        return cls(toolchain, *routes.choose(toolchain, route, features), limits)

    def compile(
        self, module: Module, policy: AnyPolicy | None, seed: int | None = None
    ) -> Compiled:
        """Compiles under `policy`, or the heuristic. With a seed, actions are sampled."""
        exchange = self.exchange(module, policy, seed)
        cost = native_size(self.toolchain, exchange.object_file)
        return Compiled(exchange.object_file, self.episode(module, exchange, cost, policy, seed))

    def episode(
        self,
        module: Task,
        log: Log | channel.Exchange,
        cost: float,
        policy: AnyPolicy | None,
        seed: int | None,
    ) -> Episode:
        spec = inlining_spec(log.feature_names or self.spec.features)
        observations = log.observations.reshape(len(log.actions), len(spec.features))
        episode = Episode(module.label, spec, observations, log.actions, cost)
        if policy is None or seed is None:
            return episode
        logits = np.zeros((0, len(ACTIONS)), np.float32)
        if len(episode):
            logits = policy.logits(episode.observations_for(policy.spec))
        return dataclasses.replace(episode, logits=logits)

    def run(self, task: Module, policy: Policy | None, seed: int | None) -> list[Episode]:
        return [self.compile(task, policy, seed).episode]

    def baseline_cost(self, task: Module) -> float:
        return native_size(self.toolchain, self.baseline(task))
