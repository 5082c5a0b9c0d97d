"""Measures a policy's object and linked size against the same build with no policy."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.workflows.evaluate import EvaluateConfig, evaluate

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write results.json and report.html.")
common_flags.define_project(link=True)
common_flags.define_time_budget(None)
flags.DEFINE_integer(
    "max_bytes",
    None,
    "Exit with 1 if a binary stores more than this with the policy: llvm-size's text and data.",
    lower_bound=0,
)
flags.DEFINE_bool("fail_if_larger", False, "Exit with 1 if the policy makes a binary store more.")


def run(arguments: list[str]) -> None:
    deadline, config = common_flags.deadline(), common_flags.read(EvaluateConfig)
    with common_flags.executor() as executor:
        evaluation = evaluate(config, executor, deadline)
    from compiler_opt.evaluation import report

    report.print_table(evaluation.results)
    if evaluation.lto_ignored:
        print("This build uses LTO, and these sizes do not. Pass its link as --link_command.")
    print(f"Details: {config.output_dir / 'report.html'}", flush=True)
    if evaluation.breaches:
        raise CompilerOptError(
            " ".join(evaluation.breaches) + " Run shrink or tune again; the report shows what grew."
        )
