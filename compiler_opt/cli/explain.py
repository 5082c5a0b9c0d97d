"""Shows which features a policy relies on, where it departs from LLVM, and what that saves."""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags, inlining_setup
from compiler_opt.core import files
from compiler_opt.core.errors import CorpusError, OutOfTimeError
from compiler_opt.decisions.inlining.disagreements import DisagreementJob, measure_disagreements
from compiler_opt.evaluation.results import compare
from compiler_opt.studies.explanation import explain
from compiler_opt.studies.sweep import interleaved, those_that_succeed
from compiler_opt.workflows import policies
from compiler_opt.workflows.project import Project

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write results.json and report.html.")
common_flags.define_project(link=True)
flags.DEFINE_integer(
    "measuring_compiles", 6, "The most compiles a module, to measure departures.", lower_bound=0
)
common_flags.define_seed()
common_flags.define_time_budget(None)

FLAGS = flags.FLAGS
_CLOSING_SECONDS = 4.0


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    output_dir, policy_path = common_flags.path("output_dir"), common_flags.path("policy_path")
    corpora, runner = inlining_setup.InliningSetup().load()
    runner.require_plugin("Explaining a policy")
    with common_flags.executor() as executor:
        policy = policies.starting_policy(
            policy_path, Project(corpora, runner), executor, FLAGS.seed
        )
        output_dir.mkdir(parents=True, exist_ok=True)
        builder = inlining_setup.builder(runner, executor)
        baselines = builder.baselines(corpora, deadline)
        builds = builder.under(policy, baselines, deadline)
        modules = [m for b in baselines for m in b.corpus.modules if m.name in b.objects]
        modules = interleaved(modules, FLAGS.seed)
        jobs = [DisagreementJob(runner, m, policy, FLAGS.measuring_compiles) for m in modules]
        outcomes = executor.map(measure_disagreements, jobs, deadline.earlier_by(_CLOSING_SECONDS))
        found = those_that_succeed(modules, outcomes)
    if not any(len(module.actions) for module in found):
        if deadline.earlier_by(_CLOSING_SECONDS).passed():
            raise OutOfTimeError("Time ran out before any call was seen. Raise --time_budget.")
        raise CorpusError(
            "The corpus has no inlining decision to explain. Use an optimised build whose "
            "functions call others."
        )
    sizes = compare(baselines, builds, policy, runner.toolchain)
    results = {
        **{key: sizes[key] for key in ("compiler", "baseline", "policy", "percent_saved")},
        "projects": list(sizes["projects"]),
        "seen_in_training": [n for n, row in sizes["projects"].items() if row["seen_in_training"]],
        "skipped_modules": sum(len(corpus.modules) for corpus in corpora) - len(found),
        **explain(policy, found, runner.toolchain, FLAGS.seed),
    }
    files.write_json(output_dir / "results.json", "compiler-opt explanation", 1, results)
    # Matplotlib is slow to import, which --help is spared.
    from compiler_opt.studies import explanation_report

    explanation_report.write_report(results, output_dir)
    explanation_report.print_summary(results)
    print(f"\nDetails: {output_dir / 'report.html'}")
