"""Makes an estimator from a corpus, and tests it on the held-out part."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import Module
from compiler_opt.evaluation.validation import Split
from compiler_opt.executors.metered import MeteredExecutor
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.studies import estimator_error
from compiler_opt.train.studies.estimator_data import (
    AuditJob,
    FunctionSample,
    SampleJob,
    audit,
    sample_functions,
)
from compiler_opt.train.studies.estimator_fitting import Ir2NativeConfig, fit_network
from compiler_opt.train.studies.ir2native import Estimator, architectures_of
from compiler_opt.train.studies.sweep import interleaved, successes

# Under a CPU budget, it is checked after each worker has compiled this many modules.
_MODULES_PER_CHECK = 4


@dataclasses.dataclass(frozen=True)
class EstimatorRun:
    """Compiling stops at a deadline, and what was compiled by then is used."""

    runner: CompilationRunner
    executor: Executor
    split: Split
    config: Ir2NativeConfig
    seed: int

    def train(self, deadline: Deadline, cpu_seconds: float = math.inf) -> Estimator:
        """Compiles for about `cpu_seconds` at most, then fits. Its metadata has the CPU time."""
        self.runner.require_plugin("IR2Native")
        modules = interleaved(self.split.training, self.seed)[: self.config.max_modules]
        jobs = [SampleJob(self.runner, module) for module in modules]
        meter, samples = MeteredExecutor(self.executor), []
        step = _MODULES_PER_CHECK * meter.num_workers if cpu_seconds < math.inf else len(jobs)
        for start in range(0, len(jobs), step):
            samples += _sample(meter, jobs[start : start + step], deadline)
            if meter.seconds >= cpu_seconds and any(len(sample.sizes) for sample in samples):
                break
        with meter.counting():
            network = fit_network(samples, self.config, self.seed)
        metadata = {
            "llvm_version": self.runner.toolchain.version,
            "projects": sorted({sample.project for sample in samples}),
            "modules": len(samples),
            "functions": sum(len(sample.sizes) for sample in samples),
            "cpu_seconds": meter.seconds,
            "seed": self.seed,
            "settings": dataclasses.asdict(self.config),
            "instruction_count_fit": estimator_error.fit_instruction_count(samples),
        }
        firsts = {module.project: module for module in modules}.values()
        targets = [self.runner.target(module) for module in firsts]
        return Estimator(network, self.runner.toolchain.major, architectures_of(targets), metadata)

    def tested_modules(self) -> list[Module]:
        modules = [module for corpus in self.split.validation for module in corpus.modules]
        return interleaved(modules, 0)[: self.config.tested_modules]

    def test(self, estimator: Estimator, deadline: Deadline) -> dict[str, Any]:
        """Returns the estimator's errors, as JSON values."""
        jobs = [
            SampleJob(self.runner, module, index, trial_compiles=self.config.trial_compiles)
            for index, module in enumerate(self.tested_modules())
        ]
        samples = _sample(self.executor, jobs, deadline)
        return estimator_error.measure(estimator, samples, self.split, self.runner.toolchain)

    def audit(
        self, estimator: Estimator, policies: Mapping[str, Policy], deadline: Deadline
    ) -> dict[str, list[dict[str, Any]]]:
        """Returns the bytes that each policy saves on each tested module: estimated, and true."""
        modules, everyone = self.tested_modules(), [None, *policies.values()]
        jobs = [AuditJob(self.runner, m, policy, estimator) for m in modules for policy in everyone]
        outcomes = self.executor.map(audit, jobs, deadline)
        found: dict[str, list[dict[str, Any]]] = {name: [] for name in policies}
        for module in modules:
            heuristic, *others = itertools.islice(outcomes, len(everyone))
            for name, other in zip(policies, others, strict=True):
                if not isinstance(heuristic, Failure) and not isinstance(other, Failure):
                    savings = {
                        "estimated": other[0] - heuristic[0],
                        "true": heuristic[1] - other[1],
                    }
                    found[name].append({"module": module.label, "bytes": heuristic[1], **savings})
        return {name: rows for name, rows in found.items() if rows}


def _sample(
    executor: Executor, jobs: Sequence[SampleJob], deadline: Deadline
) -> list[FunctionSample]:
    outcomes = executor.map(sample_functions, jobs, deadline)
    return [found for _, found in successes([job.module for job in jobs], outcomes)]
