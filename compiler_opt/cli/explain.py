"""Shows which features a policy relies on, where it departs from LLVM, and what that saves."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.workflows.explain import ExplainConfig, explain_policy

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write results.json and report.html.")
common_flags.define_project(link=True)
flags.DEFINE_integer(
    "measuring_compiles", 6, "The most compiles a module, to measure departures.", lower_bound=0
)
common_flags.define_seed()
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline, config = common_flags.deadline(), common_flags.read(ExplainConfig)
    with common_flags.executor() as executor:
        results = explain_policy(config, executor, deadline)
    from compiler_opt.train.studies import explanation_report

    explanation_report.print_summary(results)
    print(f"\nDetails: {config.output_dir / 'report.html'}")
