"""Logs the inliner's decisions on a corpus."""

from __future__ import annotations

import csv
import dataclasses
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import ConfigError, ProcessError
from compiler_opt.core.executor import Executor
from compiler_opt.core.ownership import require_our_file
from compiler_opt.corpus.corpus import Module
from compiler_opt.policy import lite
from compiler_opt.problems.rollout import Rollout, roll_out
from compiler_opt.train.studies.sweep import successes
from compiler_opt.workflows import outputs, policies
from compiler_opt.workflows.inlining_setup import FINAL, InliningSetup
from compiler_opt.workflows.project import ProjectConfig

# Upstream keys episodes within a module. For inlining there is one, with this name.
_KEY = "default"
_STANDARD = InliningSetup(features="standard")


@dataclasses.dataclass(frozen=True)
class TraceConfig:
    project: ProjectConfig
    output_path: Path | None = None
    output_performance_path: Path | None = None
    keys_file: Path | None = None
    policy_path: Path | None = None
    setup: InliningSetup = _STANDARD
    sampling_rate: float = 1.0
    module_filter: str | None = None
    key_filter: str | None = None
    seed: int = 0


@dataclasses.dataclass(frozen=True)
class Traced:
    """How many modules were tried, and the name, baseline and size of each that compiled."""

    num_modules: int
    sizes: list[tuple[str, int, int]]


def generate_trace(config: TraceConfig, executor: Executor, deadline: Deadline = NEVER) -> Traced:
    if not config.output_path and not config.output_performance_path:
        raise ConfigError("Pass --output_path, --output_performance_path or both.")
    if config.output_performance_path and config.setup.reward != FINAL:
        raise ConfigError(
            "--output_performance_path lists llvm-size's sizes, which this reward does not "
            "measure. Leave out one of the two."
        )
    require_our_file(config.output_path, "--output_path", outputs.is_trace)
    require_our_file(
        config.output_performance_path, "--output_performance_path", outputs.is_size_table
    )
    require_our_file(config.keys_file, "--keys_file", outputs.is_key_list)
    project = config.setup.load(config.project)
    policy = policies.load(config.policy_path) if config.policy_path else None
    project.runner.check(policy)
    samples = config.policy_path and config.policy_path.name == lite.COLLECT_POLICY
    modules = _choose(project.modules, config)
    if not _matches(config, "key_filter", _KEY):
        raise ConfigError(f"--key_filter leaves nothing: every inlining episode's key is {_KEY!r}.")
    jobs = [
        Rollout(project.runner, module, policy, config.seed + index if samples else None)
        for index, module in enumerate(modules)
    ]
    sizes = []

    def episodes() -> Iterator[Episode]:
        for module, (episode,) in successes(modules, executor.map(roll_out, jobs, deadline)):
            sizes.append(
                (module.name, int(episode.baseline_cost or episode.cost), int(episode.cost))
            )
            if len(episode):
                yield episode
        if not sizes:
            raise ProcessError(
                "No module compiled. Check the corpus, --clang_path and --time_budget."
            )

    if config.output_path:
        from compiler_opt import traces

        traces.write_trace(config.output_path, episodes())
    else:
        list(episodes())
    if config.output_performance_path:
        table = io.StringIO()
        rows = ((_as_text(name), _KEY, before, after) for name, before, after in sizes)
        csv.writer(table, lineterminator="\n").writerows(rows)
        files.write_text(config.output_performance_path, table.getvalue())
    if config.keys_file:
        files.write_text(config.keys_file, f"{_KEY}\n" * len(sizes))
    return Traced(len(modules), sizes)


def _matches(config: TraceConfig, name: str, text: str) -> bool:
    try:
        return re.match(getattr(config, name) or "", text) is not None
    except re.error as error:
        raise ConfigError(f"--{name} is not a regular expression: {error}.") from error


def _choose(modules: Sequence[Module], config: TraceConfig) -> list[Module]:
    modules = [module for module in modules if _matches(config, "module_filter", module.name)]
    count = math.ceil(config.sampling_rate * len(modules))
    if not count:
        raise ConfigError("No module is left. Loosen --module_filter or raise --sampling_rate.")
    chosen = np.random.default_rng(config.seed).permutation(len(modules))[:count]
    return [modules[index] for index in sorted(chosen)]


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a module's name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
