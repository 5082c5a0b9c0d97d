"""Searches the compiler's decisions for one project, against the binary that it links.

The result is an ordinary policy, with rules for inlining, passes, registers and options. It is
never larger than the baseline. Run it again to resume, or to go on.
"""

from __future__ import annotations

import shlex

from absl import flags

from compiler_opt.cli import common_flags, tuning
from compiler_opt.policy import store
from compiler_opt.workflows.policies import HOW_TO_EXPORT
from compiler_opt.workflows.tune import DEFAULT_SECONDS, TuneConfig, tune

common_flags.define_path("root_dir", "Where to write saved_policy/, results.json and report.html.")
flags.DEFINE_string("policy_path", store.PRETRAINED, "The policy to start from.")
common_flags.define_project(link=True)
common_flags.define_seed()
common_flags.define_rounds(DEFAULT_SECONDS)
tuning.define_flags()


def run(arguments: list[str]) -> None:
    deadline, config = common_flags.deadline(), common_flags.read(TuneConfig)
    with common_flags.executor() as executor:
        tuned = tune(config, executor, deadline)
    tuning.print_outcome(tuned)
    print(f"Details: {config.root_dir / 'report.html'}")
    if tuned.best.cost < tuned.baseline.cost:
        print(HOW_TO_EXPORT.format(policy=shlex.quote(str(config.root_dir / "saved_policy"))))
