"""Clones the decisions in a trace, which gives train_locally a warm start."""

from __future__ import annotations

import dataclasses
from pathlib import Path

import numpy as np
from absl import flags

from compiler_opt.cli import common_flags, configuration
from compiler_opt.core.errors import FormatError
from compiler_opt.decisions.inlining.channel import DEFAULT_FEATURE
from compiler_opt.policy.vocabulary import read_vocabulary

common_flags.define_path("data_path", "A trace or training log: a file, a folder or a wildcard.")
common_flags.define_path("root_dir", "Where to write saved_policy/.")
flags.DEFINE_string("vocab_dir", None, "What generate_vocab wrote. Default: the trace's quantiles.")
configuration.define_gin_flags("gin_configs/inlining/behavioral_cloning.gin")
common_flags.define_seed()

FLAGS = flags.FLAGS


def run(arguments: list[str]) -> None:
    trace, root = common_flags.path("data_path"), common_flags.path("root_dir")
    from compiler_opt import traces
    from compiler_opt.export.mlgo_model import write_trained_policy
    from compiler_opt.train.cloning import CloningConfig, clone_episodes

    @dataclasses.dataclass(frozen=True)
    class Cloning(CloningConfig):
        vocabulary_dir: str = ""

    classes = {"Cloning": Cloning}
    (config,) = configuration.load(classes, ["Cloning"])
    episodes = list(traces.read_trace(trace))
    if not episodes:
        raise FormatError(f"{trace} holds no decisions. Trace an optimised build that has calls.")
    # Given the heuristic's answer, a network would learn nothing but to repeat it.
    features = tuple(name for name in episodes[0].spec.features if name != DEFAULT_FEATURE)
    scaling = None
    if vocabulary := FLAGS.vocab_dir or config.vocabulary_dir:
        features, scaling = read_vocabulary(Path(vocabulary).expanduser(), features)
    spec = dataclasses.replace(episodes[0].spec, features=features)
    rng = np.random.default_rng(FLAGS.seed)
    policy, agreement = clone_episodes(episodes, spec, config, rng, scaling)
    policy = policy.with_metadata(
        projects=sorted({episode.task.partition("/")[0] for episode in episodes} - {""}),
        seed=FLAGS.seed,
        gin=configuration.resolved(config, classes),
        agreement_with_training_trace=agreement,
    )
    write_trained_policy(policy, root)
    print(f"The clone repeats {agreement:.1%} of the decisions it trained on: {root}/saved_policy")
