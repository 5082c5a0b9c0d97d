"""Measures a policy's object and linked size against the same build with no policy."""

from __future__ import annotations

from compiler_opt.cli import common_flags, inlining_setup, policies
from compiler_opt.evaluation.results import compare, write_results

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write results.json and report.html.")
inlining_setup.define_inlining_flags()
inlining_setup.define_link_flags()
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    output_dir = common_flags.path("output_dir")
    policy = policies.load(common_flags.path("policy_path"))
    corpora, runner = inlining_setup.InliningSetup().load()
    runner.check(policy)
    output_dir.mkdir(parents=True, exist_ok=True)
    with common_flags.executor() as executor:
        builder = inlining_setup.builder(runner, executor)
        baselines = builder.baselines(corpora, deadline)
        builds = builder.under(policy, baselines, deadline)
    results = compare(baselines, builds, policy, runner.toolchain)
    write_results(results, output_dir)
    # Matplotlib is slow to import, which --help is spared.
    from compiler_opt.evaluation import report

    report.write_report(results, output_dir)
    report.print_table(results)
    if builder.link_command is None and any(corpus.lto for corpus in corpora):
        print("This build uses LTO, and these sizes do not. Pass its link as --link_command.")
    print(f"Details: {output_dir / 'report.html'}")
