"""Logs the inliner's decisions on a corpus, as a TFRecord file of SequenceExamples."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags, configuration
from compiler_opt.workflows.inlining_setup import InliningSetup
from compiler_opt.workflows.trace import TraceConfig, generate_trace

common_flags.define_project()
flags.DEFINE_string("output_path", None, "The trace file to write.")
flags.DEFINE_string("output_performance_path", None, "A CSV file of each module's sizes.")
flags.DEFINE_string("policy_path", None, "The policy to follow. Default: LLVM's heuristic.")
flags.DEFINE_float("sampling_rate", 1, "The share of modules to use.", lower_bound=0, upper_bound=1)
flags.DEFINE_string("module_filter", None, "Use only modules whose names start with this regex.")
flags.DEFINE_string("key_filter", None, "Keep only episodes whose key starts with this regex.")
flags.DEFINE_string("keys_file", None, "A file to list the episodes' keys in.")
configuration.define_gin_flags()
common_flags.define_seed()
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    bindings = ["Inlining.features='standard'", *flags.FLAGS.gin_bindings]
    (setup,) = configuration.load({"Inlining": InliningSetup}, ["Inlining"], gin_bindings=bindings)
    with common_flags.executor() as executor:
        traced = generate_trace(common_flags.read(TraceConfig, setup=setup), executor, deadline)
    print(f"Compiled {len(traced.sizes)} of {traced.num_modules} modules.")
