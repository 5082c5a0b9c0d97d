"""Measures a policy's object and linked size against the same build with no policy."""

from __future__ import annotations

from compiler_opt.cli import common_flags
from compiler_opt.workflows.evaluate import EvaluateConfig, evaluate

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write results.json and report.html.")
common_flags.define_project(link=True)
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline, config = common_flags.deadline(), common_flags.read(EvaluateConfig)
    with common_flags.executor() as executor:
        evaluation = evaluate(config, executor, deadline)
    from compiler_opt.evaluation import report

    report.print_table(evaluation.results)
    if evaluation.lto_ignored:
        print("This build uses LTO, and these sizes do not. Pass its link as --link_command.")
    print(f"Details: {config.output_dir / 'report.html'}")
