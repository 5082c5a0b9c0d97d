"""Compiles a module under a policy, by either route, and measures the result."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from compiler_opt.compiler import channel, protocol
from compiler_opt.compiler.protocol import Log, Mode
from compiler_opt.compiler.server import compiler_command, run_once
from compiler_opt.compiler.size import native_size
from compiler_opt.compiler.wire import Message, Request
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import ConfigError, ProcessError, SpecMismatchError, ToolchainError
from compiler_opt.core.problem import Task
from compiler_opt.core.spec import Spec
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.policy.inlining import (
    ACTIONS,
    DEFAULT_FEATURE,
    inlining_spec,
    is_guarded_heuristic,
)
from compiler_opt.policy.lite import AnyPolicy, LitePolicy, with_weights
from compiler_opt.policy.policy import Overrides, Policy, sample_actions

ROUTES = ("auto", "plugin", "channel")
FEATURE_SETS = ("auto", "extended", "standard")


@dataclasses.dataclass(frozen=True, eq=False)
class Compiled:
    """An object file, and the episode that made it. The episode's cost is its llvm-size."""

    object_file: bytes
    episode: Episode


@dataclasses.dataclass(frozen=True)
class CompilationRunner:
    """The inlining Problem. Make one with `create`.

    Attributes:
      route: "plugin" or "channel".
      spec: The features of a new policy. Episodes hold at least these.
      ignores_placement: Whether to steer code that an unseen linker script may place, as no
        exported plugin does. It is for learning, whose objects are only measured.
    """

    toolchain: Toolchain
    route: str
    spec: Spec
    limits: process.Limits = process.DEFAULT_LIMITS
    ignores_placement: bool = False

    @classmethod
    def create(
        cls,
        toolchain: Toolchain,
        route: str = "auto",
        features: str = "auto",
        limits: process.Limits = process.DEFAULT_LIMITS,
    ) -> CompilationRunner:
        """Picks the plugin and its extended features where LLVM's headers exist."""
        if route not in ROUTES or features not in FEATURE_SETS:
            raise ConfigError(
                f"The route must be one of {ROUTES} and the features one of {FEATURE_SETS}; "
                f"got {route!r} and {features!r}."
            )
        if route == "auto":
            route = "plugin" if toolchain.include_dir() or features == "extended" else "channel"
        if route == "channel" and features == "extended":
            raise ConfigError("Only the plugin has the extended features. Use --route=plugin.")
        if route == "channel":
            names = channel.feature_names(toolchain)
        else:
            mode = Mode.STANDARD if features == "standard" else Mode.EXTENDED
            names = protocol.feature_names(toolchain, mode)
        if route == "channel" or features == "standard":
            # A model built into LLVM is not told the heuristic's answer.
            names = tuple(name for name in names if name != DEFAULT_FEATURE)
        return cls(toolchain, route, inlining_spec(names), limits)

    def check(self, policy: AnyPolicy | None) -> None:
        """Raises if `policy`, or following the heuristic, is beyond this compiler and route."""
        if policy is not None and policy.spec.actions != ACTIONS:
            raise SpecMismatchError(f"An inlining policy's actions are {ACTIONS}. Train it again.")
        if self.uses_plugin(policy):
            protocol.mode_for(self.toolchain, policy.spec if policy else self.spec)
            return
        offered = channel.feature_names(self.toolchain)
        clang = f"clang {self.toolchain.version}"
        remedy = f"Use the plugin, which needs LLVM's headers. {install_hint(self.toolchain.major)}"
        if isinstance(policy, LitePolicy):
            remedy = "Use the LLVM that it was trained with."
        if policy is None and DEFAULT_FEATURE not in offered:
            raise ToolchainError(
                f"The interactive channel of {clang} reports the heuristic's answer wrongly, so "
                f"it cannot be followed or cloned. Use clang 22, or another route. {remedy}"
            )
        if policy is not None:
            policy.spec.columns_in(offered, f"the interactive channel of {clang}", remedy)
            if policy.overrides or (isinstance(policy, Policy) and policy.presets):
                raise SpecMismatchError(
                    f"The channel cannot apply a tuned policy, or one trained on a link. {remedy}"
                )

    def uses_plugin(self, policy: AnyPolicy | None) -> bool:
        return self.route == "plugin" and not isinstance(policy, LitePolicy)

    def require_plugin(self, purpose: str) -> None:
        if self.route != "plugin":
            raise ToolchainError(
                f"{purpose} needs the plugin route, and so LLVM's headers. "
                + install_hint(self.toolchain.major)
            )

    def target(self, module: Module) -> str:
        """Returns the triple that the module's command line names, or else the compiler's own."""
        named = re.search(
            r"(?:--target=|-target\0|-triple\0)([^\0]+)", "\0".join(module.arguments())
        )
        return named[1] if named else self.toolchain.target

    def preset_target(self, module: Module) -> str | None:
        """Returns what presets call the module's target; None if it does not compile."""
        return next(iter(self._listed(module).words("target")), None)

    def needs_vouching(self, module: Module) -> bool:
        """Whether an exported plugin would take an unseen linker script to place the module."""
        return bool(self._listed(module).words("placement.file"))

    def _listed(self, module: Module) -> Message:
        command = compiler_command(self.toolchain, module.arguments())
        with contextlib.suppress(ProcessError):
            for report in run_once(command, {"list": b""}, self.limits)[1]:
                return report.log
        return Message()

    def baseline(self, module: Module) -> bytes:
        """Returns the object that the compiler makes with no policy, plugin or channel."""
        command = [*self.toolchain.command, *module.arguments(), "-o"]
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output.o")
            process.run(
                [*command, output],
                shown=[*command, os.devnull],
                limits=self.limits,
                env={"CLANG_CRASH_DIAGNOSTICS_DIR": scratch},
            )
            return output.read_bytes()

    def output(self, module: Module, policy: AnyPolicy | None) -> bytes:
        """Returns what the compiler writes, which may be bitcode; with no policy, the baseline."""
        if policy is None:
            return self.baseline(module)
        return self._exchange(module, policy, None).object_file

    def request(
        self,
        policy: AnyPolicy | None,
        extra: int = 0,
        seed: int | None = None,
        overrides: Overrides | None = None,
    ) -> Request:
        """Returns what makes the plugin follow `policy`, in any `extra` modes."""
        mode = protocol.mode_for(self.toolchain, (policy or self).spec) | extra
        request = protocol.make_request(
            with_weights(policy) if policy else None, mode, seed, overrides
        )
        return {**request, "placement.ignored": b""} if self.ignores_placement else request

    def logged(
        self, module: Module, policy: AnyPolicy | None, extra: int = 0, seed: int | None = None
    ) -> tuple[bytes, Log]:
        """Compiles once through the plugin."""
        command = compiler_command(self.toolchain, module.arguments())
        request = self.request(policy, Mode.LOG_DECISIONS | extra, seed)
        content, reports = run_once(command, request, self.limits)
        return content, protocol.read_log(reports[0].log if reports else Message())

    def has_network(self, policy: Policy) -> bool:
        return not is_guarded_heuristic(policy)

    def with_time_limit(self, seconds: float) -> CompilationRunner:
        return dataclasses.replace(self, limits=dataclasses.replace(self.limits, seconds=seconds))

    def compile(
        self, module: Module, policy: AnyPolicy | None, seed: int | None = None
    ) -> Compiled:
        """Compiles under `policy`, or the heuristic. With a seed, actions are sampled."""
        exchange = self._exchange(module, policy, seed)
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

    def _exchange(
        self, module: Module, policy: AnyPolicy | None, seed: int | None
    ) -> channel.Exchange:
        self.check(policy)
        if not self.uses_plugin(policy):
            return self._through_channel(module, policy, seed)
        content, log = self.logged(module, policy, seed=seed)
        return channel.Exchange(content, log.feature_names, log.observations, log.actions)

    def _through_channel(
        self, module: Module, policy: AnyPolicy | None, seed: int | None
    ) -> channel.Exchange:
        def advisor(names: tuple[str, ...]) -> Callable[[np.ndarray], int]:
            if policy is None:
                default = names.index(DEFAULT_FEATURE)
                return lambda row: int(row[default])
            columns = [names.index(name) for name in policy.spec.features]
            if seed is None:
                return lambda row: int(policy.decide(row[None, columns])[0])
            rng = np.random.default_rng(seed)
            return lambda row: int(sample_actions(policy.logits(row[None, columns]), rng)[0])

        return channel.compile_interactively(
            self.toolchain,
            module.arguments(),
            advisor,
            with_default=DEFAULT_FEATURE in channel.feature_names(self.toolchain),
            limits=self.limits,
        )
