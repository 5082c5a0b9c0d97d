"""Clones the decisions in a trace, which gives train_locally a warm start."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags, configuration

flags.DEFINE_multi_string(
    "data_path", [], "A trace or training log: a file, a folder or a wildcard."
)
common_flags.define_path("root_dir", "Where to write saved_policy/.")
flags.DEFINE_string("vocab_dir", None, "What generate_vocab wrote. Default: the trace's quantiles.")
configuration.define_gin_flags("gin_configs/inlining/behavioral_cloning.gin")
common_flags.define_seed()


def run(arguments: list[str]) -> None:
    from compiler_opt.train.cloning import CloningConfig
    from compiler_opt.workflows.clone import CloneConfig, clone

    (cloning,) = configuration.load({"Cloning": CloningConfig}, ["Cloning"])
    config = common_flags.read(
        CloneConfig, data_path=common_flags.paths("data_path"), cloning=cloning
    )
    agreement = clone(config).metadata["agreement_with_training_trace"]
    saved = config.root_dir / "saved_policy"
    print(f"The clone repeats {agreement:.1%} of the decisions it trained on: {saved}")
