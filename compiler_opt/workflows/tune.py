"""Tunes a policy to one project, and saves it with its results."""

from __future__ import annotations

import dataclasses
import hashlib
from pathlib import Path

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor
from compiler_opt.core.run_folder import open_run
from compiler_opt.core.savings import percent_saved
from compiler_opt.evaluation.results import compare, write_results
from compiler_opt.policy import store
from compiler_opt.workflows import policies
from compiler_opt.workflows.project import ProjectConfig, corpus_identity
from compiler_opt.workflows.tune_project import Tuned, tune_project

DEFAULT_SECONDS = 600


@dataclasses.dataclass(frozen=True)
class TuneConfig:
    project: ProjectConfig
    root_dir: Path
    policy_path: Path = Path(store.PRETRAINED)
    num_rounds: int | None = None
    seed: int = 0


def tune(config: TuneConfig, executor: Executor, deadline: Deadline = NEVER) -> Tuned:
    """Writes saved_policy/ and results.json. With no other bound, it takes DEFAULT_SECONDS."""
    if deadline == NEVER and not config.num_rounds:
        deadline = Deadline.after(DEFAULT_SECONDS)
    project = config.project.load()
    corpus, *others = project.corpora
    if others:
        raise ConfigError(
            f"tune takes one project, and {config.project.data_path} holds {1 + len(others)}. "
            f"Pass one of them, such as {corpus.root}."
        )
    project.runner.require_plugin("Tuning")
    start = policies.starting_policy(config.policy_path, project, executor, config.seed)
    weights = b"".join(array.tobytes() for array in store.to_arrays(start).values())
    identity = {
        "the command": "tune",
        "the compiler": project.runner.toolchain.version,
        "the corpus": corpus_identity([corpus]),
        "the starting policy": hashlib.sha256(weights).hexdigest()[:12],
        "--seed": config.seed,
        "--link_command": config.project.link_command,
    }
    with open_run(config.root_dir, identity) as run:
        tuned = tune_project(
            project.builder(executor), corpus, start, run, deadline, config.num_rounds, config.seed
        )
        before, after = tuned.baseline.sizes.linked_bytes, tuned.build.sizes.linked_bytes
        policy = tuned.policy.with_metadata(
            **project.provenance(),
            tuned_on=[corpus.name],
            tuning={
                "measure": "linked size of the project it was tuned on",
                "percent_saved": percent_saved(cost=after, baseline=before),
            },
        )
        store.save_policy(policy, config.root_dir / "saved_policy")
        search = {
            "starting_linked_bytes": tuned.starting_linked_bytes,
            "rounds": tuned.rounds,
            "compiles": tuned.num_compiles,
            "flips": tuned.num_flips,
        }
        results = compare([tuned.baseline], [tuned.build], policy, project.runner.toolchain)
        write_results({**results, "search": search}, config.root_dir)
    return dataclasses.replace(tuned, policy=policy)
