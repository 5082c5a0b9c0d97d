"""What building a project needs of whatever compiles its modules."""

from __future__ import annotations

from typing import Protocol

from compiler_opt.compiler.wire import Request
from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm.process import Limits
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.policy import Policy


class Compiler(Protocol):
    """`problems.inlining.runner.CompilationRunner` is one."""

    @property
    def toolchain(self) -> Toolchain: ...

    @property
    def limits(self) -> Limits: ...

    def check(self, policy: AnyPolicy | None) -> None:
        """Raises if it cannot follow `policy`."""

    def require_plugin(self, purpose: str) -> None:
        """Raises if it cannot use the plugin."""

    def request(self, policy: AnyPolicy | None) -> Request:
        """Returns what makes the plugin follow `policy`."""

    def has_network(self, policy: Policy) -> bool:
        """Whether `policy` departs from LLVM's heuristic anywhere but by its rules."""

    def with_time_limit(self, seconds: float) -> Compiler: ...

    def target(self, module: Module) -> str: ...

    def output(self, module: Module, policy: AnyPolicy | None) -> bytes:
        """Returns what the compiler writes, which may be bitcode; with no policy, the baseline."""
