"""Writes each feature's quantiles in a trace to <feature>.buckets."""

from __future__ import annotations

import logging

from absl import flags

from compiler_opt.cli import common_flags, configuration

common_flags.define_path("input", "A trace or training log: a file, a folder or a wildcard.")
common_flags.define_path("output_dir", "Where to write the .buckets files.")
flags.DEFINE_float(
    "sampling_fraction", 1, "The share of decisions to use.", lower_bound=1e-9, upper_bound=1
)
flags.DEFINE_integer("num_buckets", 1000, "Buckets per feature.", lower_bound=2)
flags.DEFINE_integer("parallelism", None, "Accepted for upstream's scripts; one process is enough.")
configuration.define_gin_flags()
common_flags.define_seed()


def run(arguments: list[str]) -> None:
    configuration.load({}, [])
    if flags.FLAGS.parallelism is not None:
        logging.getLogger(__name__).warning("No effect, as one process is enough: --parallelism")
    from compiler_opt.workflows.clone import VocabConfig, generate_vocab

    features, count = generate_vocab(common_flags.read(VocabConfig))
    print(f"Wrote the quantiles of {len(features)} features, from {count:,} decisions.")
