"""Compares rewards and learners at equal CPU time, by linked size on held-out projects.

It writes results.json and report.html. Run it again with the same --root_dir to resume.
"""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from absl import flags

from compiler_opt.cli import common_flags, configuration, inlining_setup, study_arms
from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.run_folder import open_run
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.evaluation.validation import LinkedSizeJudge, Split
from compiler_opt.studies import study_results
from compiler_opt.workflows.project import corpus_identity

if TYPE_CHECKING:
    from compiler_opt.studies.study import Arm, Study

_DEFAULT_CPU_SECONDS = 300.0
# What drawing the report and shutting down take.
_CLOSING_SECONDS = 6.0

common_flags.define_path("root_dir", "Where to write results.json, report.html and every policy.")
common_flags.define_project()
inlining_setup.define_held_out()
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
    f"CPU-seconds for each arm and seed. Default: {_DEFAULT_CPU_SECONDS:.0f}, or an equal share "
    "of --time_budget.",
    lower_bound=0.1,
)
configuration.define_gin_flags()
common_flags.define_seed()
common_flags.define_time_budget(None, "Seconds of wall time for the whole study.")

FLAGS = flags.FLAGS


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    root = common_flags.path("root_dir")
    common_flags.path("data_path")
    setup = study_arms.read_setup(FLAGS.arms, FLAGS.gin_files, FLAGS.gin_bindings)
    from compiler_opt.studies import study_report
    from compiler_opt.studies.estimator_run import EstimatorRun
    from compiler_opt.studies.study import Study

    # Each run traces a graph of its own, which TensorFlow takes for a mistake.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    if not 0 < setup.study.estimator_share < 1:
        raise ConfigError("Study.estimator_share must be between 0 and 1.")
    corpora, runner = next(iter(setup.arms.values())).problem.unrewarded().load()
    split = inlining_setup.hold_out(corpora)
    arms = [_arm(name, setup, runner, split) for name in setup.arms]
    budget = FLAGS.cpu_budget or (None if FLAGS.time_budget else _DEFAULT_CPU_SECONDS)
    identity = {
        "the compiler": runner.toolchain.version,
        "the route": runner.route,
        "the corpus": corpus_identity(corpora),
        "--held_out": [corpus.name for corpus in split.validation],
        "--arms": list(setup.arms),
        "--cpu_budget": budget,
        "--num_seeds": FLAGS.num_seeds,
        "--seed": FLAGS.seed,
        **setup.shared_settings,
        **{f"{a.name}/{key}": value for a in arms for key, value in a.settings.items()},
    }
    metadata = {
        "llvm_version": runner.toolchain.version,
        "target": runner.target(split.training[0]),
        "projects": sorted({module.project for module in split.training}),
    }
    with open_run(root, identity) as folder, common_flags.executor() as executor:
        work = EstimatorRun(runner, executor, split, setup.estimator, FLAGS.seed)
        judge = LinkedSizeJudge(inlining_setup.builder(runner, executor), split)
        study = Study(arms, work, judge, folder, setup.study, budget, metadata)
        study.run(deadline.earlier_by(_CLOSING_SECONDS), FLAGS.seed, FLAGS.num_seeds)
        results = _results(study, setup.shared_settings)
        files.write_json(root / "results.json", "compiler-opt reward study", 1, results)
        study_report.write_report(results, root)
    study_report.print_table(results)
    print(f"Details: {root / 'report.html'}")


def _arm(name: str, setup: study_arms.StudySetup, base: CompilationRunner, split: Split) -> Arm:
    from compiler_opt.studies.study import Arm
    from compiler_opt.train.learner import Setting

    config = setup.arms[name]
    runner = CompilationRunner.create(
        base.toolchain, base.route, config.problem.features, base.limits
    )
    if config.problem.reward != inlining_setup.FINAL:
        runner.require_plugin(f"The arm {name}")
    # A wrong setting is reported now, and not after the estimator has been trained.
    config.learner.create(Setting(runner, split.training, FLAGS.seed))
    problem = functools.partial(config.problem.rewarded, runner)
    estimated = config.problem.reward == inlining_setup.IR2NATIVE
    return Arm(name, config.learner, problem, estimated, setup.arm_settings[name])


def _results(study: Study, settings: Mapping[str, Any]) -> dict[str, Any]:
    record, split = study.record, study.work.split
    arms = []
    failures: dict[str, str] = {}
    for arm in study.arms:
        accounts = dict(zip(record.seeds, (r.account for r in study.runs[arm.name]), strict=True))
        curves = {seed: account.curve[: record.judged] for seed, account in accounts.items()}
        charge = 0.0
        if arm.uses_estimator and record.estimator:
            charge = record.estimator["trained_on"]["cpu_seconds"]
        extra = {"estimator_cpu_seconds": charge, "settings": arm.settings}
        arms.append(study_results.sum_up_arm(arm.name, curves) | extra)
        for account in accounts.values():
            failures |= account.set_aside
    return {
        "compiler": f"clang {study.work.runner.toolchain.version}",
        "complete": record.done == record.stages,
        "cpu_budget": study.cpu_budget,
        "seeds": record.seeds,
        "training": {"projects": study.metadata["projects"], "modules": len(split.training)},
        "held_out": {
            "projects": [corpus.name for corpus in split.validation],
            "modules": sum(len(corpus.modules) for corpus in split.validation),
            "unseen": split.held_out,
        },
        "arms": arms,
        "comparisons": study_results.compare_arms(arms),
        "estimator": record.estimator,
        "audit": record.audit or {},
        "failures": failures,
        "settings": settings,
    }
