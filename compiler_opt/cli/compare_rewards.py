"""Compares rewards and learners at equal CPU time, by linked size on held-out projects.

It writes results.json and report.html. Run it again with the same --root_dir to resume.
"""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags, configuration, study_arms
from compiler_opt.train.studies.study_results import DEFAULT_CPU_SECONDS

common_flags.define_path("root_dir", "Where to write results.json, report.html and every policy.")
common_flags.define_project(link=True)
common_flags.define_held_out()
flags.DEFINE_list(
    "arms",
    list(study_arms.DEFAULT_ARMS),
    "What to compare: these names, FILE.gin or NAME=FILE.gin.",
)
flags.DEFINE_integer(
    "num_seeds", None, "Runs of each arm. Default: 3, or as many as fit in time.", lower_bound=1
)
flags.DEFINE_float(
    "cpu_budget",
    None,
    f"CPU-seconds for each arm and seed. Default: {DEFAULT_CPU_SECONDS:.0f}, or an equal share "
    "of --time_budget.",
    lower_bound=0.1,
)
configuration.define_gin_flags()
common_flags.define_seed()
common_flags.define_time_budget(None, "Seconds of wall time for the whole study.")

FLAGS = flags.FLAGS


def run(arguments: list[str]) -> None:
    deadline, root = common_flags.deadline(), common_flags.path("root_dir")
    from compiler_opt.train.studies import study_report
    from compiler_opt.workflows.compare_rewards import CompareConfig, compare_rewards

    setup = study_arms.read_setup(FLAGS.arms, FLAGS.gin_files, FLAGS.gin_bindings)
    with common_flags.executor() as executor:
        results = compare_rewards(common_flags.read(CompareConfig, setup=setup), executor, deadline)
    study_report.print_table(results)
    print(f"Details: {root / 'report.html'}")
