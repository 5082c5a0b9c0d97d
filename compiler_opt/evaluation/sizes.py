"""Builds projects with and without a policy, and weighs the objects and the linked binary."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator, Sequence

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.llvm.elf import ElfFile
from compiler_opt.llvm.link import link_objects
from compiler_opt.llvm.size import native_size
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Sizes:
    """llvm-size's first column over the objects and for the binary, and the binary's code alone."""

    object_bytes: int
    linked_bytes: int
    code_bytes: int


@dataclasses.dataclass(frozen=True, eq=False)
class Build:
    """One project, built one way.

    Attributes:
      objects: Each module that compiled, by name, in link order.
      failures: Why each of the others did not.
    """

    corpus: Corpus
    objects: dict[str, bytes]
    failures: dict[str, str]
    binary: bytes
    sizes: Sizes


@dataclasses.dataclass(frozen=True, eq=False)
class _Job:
    runner: CompilationRunner
    module: Module
    policy: Policy | None


def _compile(job: _Job) -> bytes:
    if job.policy is None:
        return job.runner.baseline(job.module)
    return job.runner.compile(job.module, job.policy).object_file


@dataclasses.dataclass(frozen=True)
class Builder:
    """Compiles on the executor, and links here."""

    runner: CompilationRunner
    executor: Executor

    def baselines(self, corpora: Sequence[Corpus], deadline: Deadline = NEVER) -> list[Build]:
        """Builds with no policy. A module that fails is reported and left out."""
        outcomes = self._start([m for corpus in corpora for m in corpus.modules], None, deadline)
        builds = [self._finish(corpus, corpus.modules, outcomes, {}) for corpus in corpora]
        return _require_some(builds, "Check the corpus and --clang_path.")

    def under(
        self, policy: Policy, baselines: Sequence[Build], deadline: Deadline = NEVER
    ) -> list[Build]:
        """Builds under `policy`. A module that fails is reported, and counts at its baseline."""
        self.runner.check(policy)
        chosen = [[m for m in b.corpus.modules if m.name in b.objects] for b in baselines]
        outcomes = self._start([m for modules in chosen for m in modules], policy, deadline)
        builds = [
            self._finish(baseline.corpus, modules, outcomes, baseline.objects)
            for baseline, modules in zip(baselines, chosen, strict=True)
        ]
        return _require_some(builds, "They compile without the policy, so try another.")

    def _start(
        self, modules: Sequence[Module], policy: Policy | None, deadline: Deadline
    ) -> Iterator[bytes | Failure]:
        jobs = [_Job(self.runner, module, policy) for module in modules]
        return self.executor.map(_compile, jobs, deadline)

    def _finish(
        self,
        corpus: Corpus,
        modules: Sequence[Module],
        outcomes: Iterator[bytes | Failure],
        fallbacks: dict[str, bytes],
    ) -> Build:
        objects, failures = {}, {}
        for module in modules:
            outcome = next(outcomes)
            if not isinstance(outcome, Failure):
                objects[module.name] = outcome
                continue
            if not isinstance(outcome.error, ProcessError):
                raise outcome.error
            _LOG.warning("%s: %s", module.label, outcome.message)
            failures[module.name] = outcome.message
            if module.name in fallbacks:
                objects[module.name] = fallbacks[module.name]
        if not objects:
            return Build(corpus, objects, failures, b"", Sizes(0, 0, 0))
        toolchain = self.runner.toolchain
        binary = link_objects(toolchain, list(objects.values()))
        sizes = Sizes(
            sum(native_size(toolchain, content) for content in objects.values()),
            native_size(toolchain, binary),
            ElfFile(binary).code_size(),
        )
        return Build(corpus, objects, failures, binary, sizes)


def _require_some(builds: list[Build], remedy: str) -> list[Build]:
    if not any(build.objects.keys() - build.failures.keys() for build in builds):
        raise ProcessError(f"Every module failed to compile; see above. {remedy}")
    return [build for build in builds if build.objects]
