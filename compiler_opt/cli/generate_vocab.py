"""Writes each feature's quantiles in a trace to <feature>.buckets."""

from __future__ import annotations

import logging

import numpy as np
from absl import flags

from compiler_opt.cli import common_flags, configuration
from compiler_opt.core.errors import FormatError
from compiler_opt.policy.scaling import Scaling
from compiler_opt.policy.vocabulary import write_vocabulary

common_flags.define_path("input", "A trace or training log: a file, a folder or a wildcard.")
common_flags.define_path("output_dir", "Where to write the .buckets files.")
flags.DEFINE_float(
    "sampling_fraction", 1, "The share of decisions to use.", lower_bound=1e-9, upper_bound=1
)
flags.DEFINE_integer("num_buckets", 1000, "Buckets per feature.", lower_bound=2)
flags.DEFINE_integer("parallelism", None, "Accepted for upstream's scripts; one process is enough.")
configuration.define_gin_flags()
common_flags.define_seed()

FLAGS = flags.FLAGS
_LOG = logging.getLogger(__name__)


def run(arguments: list[str]) -> None:
    trace, output_dir = common_flags.path("input"), common_flags.path("output_dir")
    configuration.load({}, [])
    if FLAGS.parallelism is not None:
        _LOG.warning("No effect, as one process is enough: --parallelism")
    from compiler_opt import traces

    rng = np.random.default_rng(FLAGS.seed)
    spec, samples = None, []
    for episode in traces.read_trace(trace):
        spec = spec or episode.spec
        kept = rng.random(len(episode)) < FLAGS.sampling_fraction
        samples.append(episode.observations_for(spec)[kept])
    count = sum(map(len, samples))
    if spec is None or not count:
        raise FormatError(
            f"No decision was read from {trace}. Trace more modules, or raise --sampling_fraction."
        )
    scaling = Scaling.fit("quantile", np.concatenate(samples), FLAGS.num_buckets)
    write_vocabulary(output_dir, spec.features, scaling)
    print(f"Wrote the quantiles of {len(spec.features)} features, from {count:,} decisions.")
