"""Trains a policy, and keeps the one that does best on a validation split.

Run it again with the same --root_dir to resume, or to train for longer.
"""

from __future__ import annotations

import dataclasses
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags, configuration
from compiler_opt.core import files
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.run_folder import open_run

_DEFAULT_SECONDS = 600

common_flags.define_path("root_dir", "Where to write saved_policy/, checkpoints and events.")
common_flags.define_project()
configuration.define_gin_flags("gin_configs/inlining/counterfactual.gin")
common_flags.define_seed()
common_flags.define_time_budget(
    None, f"Seconds of wall time. Default: {_DEFAULT_SECONDS}, or no limit with --num_rounds."
)
flags.DEFINE_integer("num_rounds", None, "Stop when this many rounds are done.", lower_bound=1)
flags.DEFINE_string("policy_path", None, "A policy to start from, or 'pretrained'.")
flags.DEFINE_string("estimator_path", None, "What train_ir2native saved, for the IR2Native reward.")
flags.DEFINE_string("trace_dir", None, "Where to save each round's episodes, as SequenceExamples.")

FLAGS = flags.FLAGS
_LOG = logging.getLogger(__name__)
# What writing the SavedModel and shutting down take.
_CLOSING_SECONDS = 2.0


def run(arguments: list[str]) -> None:
    deadline, default_deadline = common_flags.deadline(), Deadline.after(_DEFAULT_SECONDS)
    root = common_flags.path("root_dir")
    # TensorFlow takes seconds to import, which --help and the workers are spared.
    from compiler_opt import traces
    from compiler_opt.cli.registry import CONFIGS, require_fitting_reward
    from compiler_opt.export.mlgo_model import write_trained_policy
    from compiler_opt.train.learner import Setting
    from compiler_opt.train.loop import Trainer
    from compiler_opt.train.monitor import Monitor

    (config,) = configuration.load(CONFIGS, ["train_eval"])
    if not (hasattr(config.problem, "prepare") and hasattr(config.learner, "create")):
        raise ConfigError(
            "The gin files must set train_eval.problem and train_eval.learner. "
            "Start from gin_configs/inlining/counterfactual.gin."
        )
    require_fitting_reward(config)
    num_rounds = FLAGS.num_rounds or config.num_policy_iterations
    if FLAGS.time_budget is None and num_rounds is None:
        deadline = default_deadline
    start_from = FLAGS.policy_path or config.warmstart_policy_dir
    settings = configuration.resolved(
        dataclasses.replace(config, num_policy_iterations=None, warmstart_policy_dir=start_from),
        CONFIGS,
    )

    def save_trace(round_index: int, episodes: Sequence[Episode]) -> None:
        traces.write_trace(Path(FLAGS.trace_dir, f"round-{round_index:05d}.tfrecord"), episodes)

    with common_flags.executor() as executor:
        prepared = config.problem.prepare(executor, start_from)
        on_episodes = save_trace if FLAGS.trace_dir else None
        setting = Setting(prepared.problem, prepared.tasks, FLAGS.seed, prepared.start, on_episodes)
        learner = config.learner.create(setting)
        with open_run(root, {**prepared.identity, "--seed": FLAGS.seed, **settings}) as folder:
            _LOG.info(
                "Training on %d tasks with %d workers; validating by %s.",
                len(prepared.tasks),
                executor.num_workers,
                prepared.judge.description,
            )
            trainer = Trainer(
                learner,
                prepared.judge,
                executor,
                folder,
                Monitor(root, deadline, num_rounds),
                max(1, config.validate_every),
                {**prepared.metadata, "seed": FLAGS.seed, "gin": settings},
                config.keep_last,
            )
            best = trainer.train(deadline.earlier_by(_CLOSING_SECONDS), num_rounds)
            write_trained_policy(best, root)
            progress = dataclasses.asdict(trainer.progress)
            files.write_json(root / "progress.json", "compiler-opt progress", 1, progress)

    if trainer.progress.set_aside:
        print(f"{len(trainer.progress.set_aside)} tasks failed; see {root / 'progress.json'}.")
    saving, saved = progress["best_saving"], shlex.quote(str(root / "saved_policy"))
    if saving > 0:
        print(f"The best policy saves {saving:.2f}%, by {prepared.judge.description}: {saved}")
        print(prepared.next_steps.replace("{policy}", saved))
    else:
        print(
            f"No policy beat {prepared.baseline}: the best saves {saving:.2f}%, by "
            f"{prepared.judge.description}. It is in {saved}, but is not worth deploying. "
            "Run this again to train for longer, or add more code."
        )
