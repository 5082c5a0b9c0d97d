"""Trains a policy for any problem, with any learner."""

from __future__ import annotations

import dataclasses
import functools
import logging
import shlex
from collections.abc import Sequence

from compiler_opt import traces
from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.episode import Episode
from compiler_opt.core.executor import Executor
from compiler_opt.core.ownership import require_ours
from compiler_opt.core.run_folder import open_run
from compiler_opt.export.mlgo_model import write_trained_policy
from compiler_opt.policy import upgrade
from compiler_opt.policy.policy import Policy
from compiler_opt.search.function_network import PROBLEM as FUNCTIONS
from compiler_opt.search.measurements import write_measurements
from compiler_opt.train.learner import Setting
from compiler_opt.train.loop import Progress, Trainer
from compiler_opt.train.monitor import Monitor
from compiler_opt.workflows import outputs, replaced_policy
from compiler_opt.workflows.inlining_setup import InliningSetup
from compiler_opt.workflows.problem_setup import DEFAULT_SECONDS, TrainConfig
from compiler_opt.workflows.registry import CONFIGS, check_recipe
from compiler_opt.workflows.settings import resolved

_LOG = logging.getLogger(__name__)
# What writing the SavedModel and shutting down take.
_CLOSING_SECONDS = 2.0
_ON_LINKS = "training on links"


@dataclasses.dataclass(frozen=True)
class Trained:
    """The best policy, how it came about, and in words what it saves and what to do next."""

    policy: Policy
    progress: Progress
    summary: str


def train(config: TrainConfig, executor: Executor, deadline: Deadline = NEVER) -> Trained:
    """Writes saved_policy/ and progress.json. With no other bound, it takes DEFAULT_SECONDS."""
    recipe, root = config.recipe, config.root_dir
    check_recipe(recipe)
    require_ours(root, "--root_dir", outputs.TRAINING)
    if config.trace_dir:
        require_ours(config.trace_dir, "--trace_dir", outputs.TRACES)
    unused = config.project.flags_set(["route", "link_command"]) + ["--estimator_path"] * bool(
        config.estimator_path
    )
    if unused and not isinstance(recipe.problem, InliningSetup):
        _LOG.warning("No effect, as this run does not use Inlining: %s", ", ".join(unused))
    num_rounds = config.num_rounds or recipe.num_policy_iterations
    if deadline == NEVER and num_rounds is None:
        deadline = Deadline.after(DEFAULT_SECONDS)
    settings = resolved(recipe, CONFIGS) | {
        "train_eval.num_policy_iterations": None,
        "train_eval.warmstart_policy_dir": config.start_from,
    }

    def save_trace(round_index: int, episodes: Sequence[Episode]) -> None:
        assert config.trace_dir
        # A trace holds one problem, so the choices for functions have a folder of their own.
        folders = {config.trace_dir: [e for e in episodes if e.spec.problem != FUNCTIONS]}
        if own := [e for e in episodes if e.spec.problem == FUNCTIONS]:
            folders[config.trace_dir / FUNCTIONS] = own
        for place, some in folders.items():
            traces.write_trace(place / f"round-{round_index:05d}.tfrecord", some)

    prepared = recipe.problem.prepare(config, executor)
    on_episodes, measure = save_trace if config.trace_dir else None, prepared.judge.description
    link = (lambda start: prepared.link(start, deadline)) if prepared.link else None
    setting = Setting(
        prepared.problem, prepared.tasks, config.seed, prepared.start, on_episodes, link
    )
    learner, metadata = recipe.learner.create(setting), dict(prepared.metadata)
    if reused := learner.reused_projects():
        metadata["projects"] = sorted({*metadata["projects"], *reused})
    identity = {**prepared.identity, _ON_LINKS: bool(prepared.link), "--seed": config.seed}
    admit = functools.partial(replaced_policy.check_for_training, start=prepared.start)
    with open_run(root, {**identity, **settings}, outputs.TRAINING, admit) as folder:
        if prepared.link:
            remedy = "Pass it as --policy_path, with another --root_dir."
            upgrade.refuse_links(folder, _ON_LINKS, remedy)
        if (as_begun := upgrade.learner_config(folder, recipe.learner)) is not recipe.learner:
            learner = as_begun.create(setting)
        counts = len(prepared.tasks), executor.num_workers
        _LOG.info("Training on %d tasks with %d workers; validating by %s.", *counts, measure)
        trainer = Trainer(
            learner,
            prepared.judge,
            executor,
            folder,
            Monitor(root, deadline, num_rounds),
            max(1, recipe.validate_every),
            {**metadata, "seed": config.seed, "gin": settings},
            recipe.keep_last,
            upgrade.training_limits(folder, prepared.safety),
            prepared.ir2vec,
        )
        best = trainer.train(deadline.earlier_by(_CLOSING_SECONDS), num_rounds)
        write_trained_policy(best, root)
        if sets := learner.measurements():
            write_measurements(root, sets, metadata["projects"])
        progress = dataclasses.asdict(trainer.progress)
        files.write_json(root / "progress.json", "compiler-opt progress", 1, progress)

    saving, saved = progress["best_saving"], shlex.quote(str(root / "saved_policy"))
    if saving > 0:
        summary = f"The best policy saves {saving:.2f}%, by {measure}: {saved}\n"
        summary += prepared.next_steps.replace("{policy}", saved)
    else:
        summary = (
            f"No policy beat {prepared.baseline}: the best saves {saving:.2f}%, by {measure}. "
            f"It is in {saved}, but is not worth deploying. "
            "Run this again to train for longer, or add more code."
        )
    if failed := len(progress["set_aside"]):
        summary = f"{failed} tasks failed; see {root / 'progress.json'}.\n{summary}"
    return Trained(best, trainer.progress, summary)
