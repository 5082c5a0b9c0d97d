"""Compiles a corpus's modules under a policy, or under none."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
import tempfile
from pathlib import Path
from typing import TypeVar

from compiler_opt.compiler import channel, protocol, routes
from compiler_opt.compiler.protocol import Log
from compiler_opt.compiler.request import InlinerFlag, Mode, Request
from compiler_opt.compiler.server import compiler_command, run_once
from compiler_opt.compiler.tables import Table
from compiler_opt.compiler.wire import Message
from compiler_opt.core.errors import ProcessError, SpecMismatchError, ToolchainError
from compiler_opt.core.spec import Spec
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.policy import ir2vec
from compiler_opt.policy.inlining import ACTIONS
from compiler_opt.policy.lite import AnyPolicy, LitePolicy, with_weights
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules

_Self = TypeVar("_Self", bound="Compiler")


@dataclasses.dataclass(frozen=True)
class Compiler:
    """A toolchain, and how policies reach it.

    Attributes:
      route: "plugin" or "channel".
      spec: The features of a new network. Logs hold at least these.
      ignores_placement: Whether to steer code that an unseen linker script may place, as no
        exported plugin does. It is for learning, whose objects are only measured.
      vocabulary: IR2Vec's, for the embeddings among `spec`, and for a policy with none of its own.
    """

    toolchain: Toolchain
    route: str
    spec: Spec
    limits: process.Limits = process.DEFAULT_LIMITS
    ignores_placement: bool = False
    vocabulary: ir2vec.Vocabulary | None = None

    def with_embeddings(self: _Self, vocabulary: ir2vec.Vocabulary | None) -> _Self:
        features = (*self.spec.features, *(vocabulary.features if vocabulary else ()))
        spec = dataclasses.replace(self.spec, features=features)
        embedding = dataclasses.replace(self, spec=spec, vocabulary=vocabulary)
        embedding._check_embeddings(None)
        return embedding

    def _vocabulary_for(self, policy: AnyPolicy | None) -> ir2vec.Vocabulary | None:
        return (policy.ir2vec if isinstance(policy, Policy) else None) or self.vocabulary

    def _check_embeddings(self, policy: AnyPolicy | None) -> None:
        spec, vocabulary = (policy or self).spec, self._vocabulary_for(policy)
        if not ir2vec.reads_embeddings(spec):
            return
        if self.toolchain.major < ir2vec.FIRST_LLVM:
            raise ToolchainError(
                f"IR2Vec's embeddings need LLVM {ir2vec.FIRST_LLVM}, and this is "
                f"{self.toolchain.version}. Pass --clang_path, or train with no ir2vec_vocab_path."
            )
        offered = (*ir2vec.scalars(spec.features), *(vocabulary.features if vocabulary else ()))
        spec.columns_in(offered, "its IR2Vec vocabulary", "Train with the same ir2vec_vocab_path.")

    def check(self, policy: AnyPolicy | None) -> None:
        """Raises if `policy`, or following the heuristic, is beyond this compiler and route."""
        if policy is not None and policy.spec.actions != ACTIONS:
            raise SpecMismatchError(f"An inlining policy's actions are {ACTIONS}. Train it again.")
        self._check_embeddings(policy)
        if self.uses_plugin(policy):
            protocol.mode_for(self.toolchain, (policy or self).spec)
        else:
            routes.check_channel(self.toolchain, policy)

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
        return next(iter(self._listed(module).words(Table.TARGET)), None)

    def needs_vouching(self, module: Module) -> bool:
        """Whether an exported plugin would take an unseen linker script to place the module."""
        return bool(self._listed(module).words(Table.PLACEMENT_FILE))

    def _listed(self, module: Module) -> Message:
        command = compiler_command(self.toolchain, module.arguments())
        with contextlib.suppress(ProcessError):
            for report in run_once(command, Request(Mode.LIST), self.limits)[1]:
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
        return self.exchange(module, policy, None).object_file

    def request(
        self,
        policy: AnyPolicy | None,
        extra: int = 0,
        seed: int | None = None,
        rules: Rules | None = None,
    ) -> Request:
        """Returns what makes the plugin follow `policy`, with any `extra` flags."""
        mode = protocol.mode_for(self.toolchain, (policy or self).spec) | extra
        followed = with_weights(policy) if policy else Policy()
        followed = dataclasses.replace(followed, ir2vec=self._vocabulary_for(policy))
        if rules is not None:
            followed = dataclasses.replace(followed, rules=rules)
        return Request(Mode.BUILD, followed, mode, seed, ignores_placement=self.ignores_placement)

    def logged(
        self, module: Module, policy: AnyPolicy | None, extra: int = 0, seed: int | None = None
    ) -> tuple[bytes, Log]:
        """Compiles once through the plugin."""
        command = compiler_command(self.toolchain, module.arguments())
        request = self.request(policy, InlinerFlag.LOG_DECISIONS | extra, seed)
        content, reports = run_once(command, request, self.limits)
        return content, protocol.read_log(reports[0].log if reports else Message())

    def with_time_limit(self: _Self, seconds: float) -> _Self:
        return dataclasses.replace(self, limits=dataclasses.replace(self.limits, seconds=seconds))

    def exchange(
        self, module: Module, policy: AnyPolicy | None, seed: int | None
    ) -> channel.Exchange:
        """Compiles by whichever route can follow `policy`. With a seed, answers are sampled."""
        self.check(policy)
        if not self.uses_plugin(policy):
            arguments, vocabulary = module.arguments(), self._vocabulary_for(policy)
            return channel.compile_under(
                policy, seed, self.toolchain, arguments, self.limits, vocabulary
            )
        content, log = self.logged(module, policy, seed=seed)
        return channel.Exchange(content, log.feature_names, log.observations, log.actions)
