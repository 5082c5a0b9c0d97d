"""Builds a project with and without a policy, and compares the two."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Executor
from compiler_opt.evaluation.results import compare, write_results
from compiler_opt.workflows import policies
from compiler_opt.workflows.project import ProjectConfig


@dataclasses.dataclass(frozen=True)
class EvaluateConfig:
    project: ProjectConfig
    policy_path: Path
    output_dir: Path


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`results` is results.json. With `lto_ignored`, the build uses LTO and these sizes do not."""

    results: dict[str, Any]
    lto_ignored: bool


def evaluate(config: EvaluateConfig, executor: Executor, deadline: Deadline = NEVER) -> Evaluation:
    """Writes results.json and report.html."""
    policy, project = policies.load(config.policy_path), config.project.load()
    project.runner.check(policy)
    config.output_dir.mkdir(parents=True, exist_ok=True)
    builder = project.builder(executor)
    baselines = builder.baselines(project.corpora, deadline)
    builds = builder.under(policy, baselines, deadline)
    results = compare(baselines, builds, policy, project.runner.toolchain)
    write_results(results, config.output_dir)
    # Matplotlib is slow to import, which --help is spared.
    from compiler_opt.evaluation import report

    report.write_report(results, config.output_dir)
    return Evaluation(results, not project.link and any(c.lto for c in project.corpora))
