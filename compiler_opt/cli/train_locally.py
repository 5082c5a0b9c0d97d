"""Trains a policy, and keeps the one that does best on a validation split.

Run it again with the same --root_dir to resume, or to train for longer.
"""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags, configuration
from compiler_opt.workflows.problem_setup import DEFAULT_SECONDS, TrainConfig

common_flags.define_path("root_dir", "Where to write saved_policy/, checkpoints and events.")
common_flags.define_project(link=True)
configuration.define_gin_flags(configuration.DEFAULT_RECIPE)
common_flags.define_seed()
common_flags.define_rounds(DEFAULT_SECONDS)
flags.DEFINE_string("policy_path", None, "A policy to start from, or 'pretrained'.")
flags.DEFINE_string("estimator_path", None, "What train_ir2native saved, for the IR2Native reward.")
flags.DEFINE_string("trace_dir", None, "Where to save each round's episodes, as SequenceExamples.")


def run(arguments: list[str]) -> None:
    deadline, root = common_flags.deadline(), common_flags.path("root_dir")
    # TensorFlow takes seconds to import, which --help and the workers are spared.
    from compiler_opt.workflows.train import train

    recipe = configuration.load_recipe(flags.FLAGS.gin_files, flags.FLAGS.gin_bindings)
    config = common_flags.read(TrainConfig, root_dir=root, recipe=recipe)
    with common_flags.executor() as executor:
        print(train(config, executor, deadline).summary)
