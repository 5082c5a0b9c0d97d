"""Finds what a policy has learned, where it departs from LLVM, and what that saves."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import CorpusError, OutOfTimeError
from compiler_opt.core.executor import Executor
from compiler_opt.core.ownership import require_ours
from compiler_opt.evaluation.results import compare
from compiler_opt.train.studies.disagreements import DisagreementJob, measure_disagreements
from compiler_opt.train.studies.explanation import explain
from compiler_opt.train.studies.sweep import interleaved, successes
from compiler_opt.workflows import outputs, policies
from compiler_opt.workflows.project import ProjectConfig

_CLOSING_SECONDS = 4.0


@dataclasses.dataclass(frozen=True)
class ExplainConfig:
    project: ProjectConfig
    policy_path: Path
    output_dir: Path
    measuring_compiles: int = 6
    seed: int = 0


def explain_policy(
    config: ExplainConfig, executor: Executor, deadline: Deadline = NEVER
) -> dict[str, Any]:
    """Writes report.html and results.json, and returns the latter."""
    require_ours(config.output_dir, "--output_dir", outputs.REPORT)
    project, output_dir = config.project.load(), config.output_dir
    runner = project.runner
    runner.require_plugin("Explaining a policy")
    policy = policies.starting_policy(config.policy_path, project, executor, config.seed)
    output_dir.mkdir(parents=True, exist_ok=True)
    baselines, builds = project.build_both(policy, executor, deadline)
    modules = [m for b in baselines for m in b.corpus.modules if m.name in b.objects]
    modules = interleaved(modules, config.seed)
    jobs = [DisagreementJob(runner, m, policy, config.measuring_compiles) for m in modules]
    outcomes = executor.map(measure_disagreements, jobs, deadline.earlier_by(_CLOSING_SECONDS))
    found = [measured for _, measured in successes(modules, outcomes)]
    if not any(len(module.actions) for module in found):
        if deadline.earlier_by(_CLOSING_SECONDS).passed():
            raise OutOfTimeError("Time ran out before any call was seen. Raise --time_budget.")
        raise CorpusError(
            "The corpus has no inlining decision to explain. Use an optimised build whose "
            "functions call others."
        )
    sizes = compare(baselines, builds, policy, runner.toolchain)
    unlinked = sum(len(b.corpus.modules) - len(b.objects) - len(b.failures) for b in baselines)
    results = {
        **{key: sizes[key] for key in ("compiler", "baseline", "policy", "percent_saved")},
        "projects": list(sizes["projects"]),
        "seen_in_training": [n for n, row in sizes["projects"].items() if row["seen_in_training"]],
        "skipped_modules": len(project.modules) - unlinked - len(found),
        **explain(policy, found, runner.toolchain, config.seed),
    }
    files.write_json(output_dir / "results.json", "compiler-opt explanation", 1, results)
    # Matplotlib is slow to import, which --help is spared.
    from compiler_opt.train.studies import explanation_report

    explanation_report.write_report(results, output_dir)
    return results
