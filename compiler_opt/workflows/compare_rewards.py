"""Compares rewards and learners at equal CPU time."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor
from compiler_opt.core.ownership import require_ours
from compiler_opt.core.run_folder import open_run
from compiler_opt.evaluation.link_inputs import OBJECTS
from compiler_opt.evaluation.validation import Split
from compiler_opt.policy import upgrade
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.learner import Setting
from compiler_opt.train.studies import study_report, study_results
from compiler_opt.train.studies.estimator_fitting import Ir2NativeConfig
from compiler_opt.train.studies.estimator_run import EstimatorRun
from compiler_opt.train.studies.link_judge import LinkJudge
from compiler_opt.train.studies.study import Arm, Study, StudyConfig
from compiler_opt.workflows import outputs
from compiler_opt.workflows.inlining_setup import FINAL, IR2NATIVE, InliningSetup
from compiler_opt.workflows.problem_setup import Recipe
from compiler_opt.workflows.project import Project, ProjectConfig
from compiler_opt.workflows.registry import CONFIGS, check_recipe
from compiler_opt.workflows.settings import check, resolved

_LOG = logging.getLogger(__name__)
# What drawing the report and shutting down take.
_CLOSING_SECONDS = 6.0
# The arms share one corpus and one compiler, so only these may differ among their `Inlining`s.
_OWN_SETTINGS = ("features", "reward", "measuring_compiles", "validation")
_LINKED = "the projects judged by their own link"


@dataclasses.dataclass(frozen=True)
class StudySetup:
    """Each arm's recipe, by name, and the settings that the arms share."""

    arms: Mapping[str, Recipe]
    study: StudyConfig = dataclasses.field(default_factory=StudyConfig)
    estimator: Ir2NativeConfig = dataclasses.field(default_factory=Ir2NativeConfig)

    def __post_init__(self) -> None:
        for name, recipe in self.arms.items():
            _check_arm(name, recipe, next(iter(self.arms.values())))
            check_recipe(recipe)
        check(self.study, CONFIGS)
        check(self.estimator, CONFIGS)


@dataclasses.dataclass(frozen=True)
class CompareConfig:
    project: ProjectConfig
    root_dir: Path
    setup: StudySetup
    held_out: Sequence[str] = ()
    num_seeds: int | None = None
    cpu_budget: float | None = None
    seed: int = 0


def compare_rewards(
    config: CompareConfig, executor: Executor, deadline: Deadline = NEVER
) -> dict[str, Any]:
    """Writes every policy, report.html and results.json, and returns the last."""
    # Each run traces a graph of its own, which TensorFlow takes for a mistake.
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    setup, root = config.setup, config.root_dir
    require_ours(root, "--root_dir", outputs.STUDY)
    shared = next(iter(setup.arms.values())).problem
    project = shared.unrewarded().load(config.project)
    runner, split = project.runner, project.hold_out(config.held_out)
    judge = _judge(project, split, executor)
    arms = [_arm(name, recipe, runner, split) for name, recipe in setup.arms.items()]
    budget = config.cpu_budget or (study_results.DEFAULT_CPU_SECONDS if deadline == NEVER else None)
    settings = resolved(setup.study, CONFIGS) | resolved(setup.estimator, CONFIGS)
    identity = {
        **project.identity(),
        "--held_out": [corpus.name for corpus in split.validation],
        _LINKED: list(judge.links),
        "--arms": list(setup.arms),
        "--cpu_budget": budget,
        "--num_seeds": config.num_seeds,
        "--seed": config.seed,
        **settings,
        **{f"{a.name}/{key}": value for a in arms for key, value in a.settings.items()},
    }
    metadata = {
        "llvm_version": runner.toolchain.version,
        "target": runner.target(split.training[0]),
        "projects": sorted({module.project for module in split.training}),
    }
    with open_run(root, identity, outputs.STUDY) as folder:
        if judge.links:
            upgrade.refuse_links(folder, _LINKED, "Choose another --root_dir.")
        work = EstimatorRun(runner, executor, split, setup.estimator, config.seed)
        safety = upgrade.training_limits(folder, shared.safety(project), f"{arms[0].name}/")
        study = Study(arms, work, judge, folder, setup.study, budget, metadata, safety)
        study.run(deadline.earlier_by(_CLOSING_SECONDS), config.seed, config.num_seeds)
        results = _results(study, judge, settings)
        files.write_json(root / "results.json", "compiler-opt reward study", 1, results)
        study_report.write_report(results, root)
    return results


def _judge(project: Project, split: Split, executor: Executor) -> LinkJudge:
    corpora, unseen, given = split.validation, split.held_out, project.given_link
    if given and len(corpora) > 1 and OBJECTS not in (word.text for word in given.arguments):
        raise ConfigError(
            f"--link_command is one program's link, and {len(corpora)} projects are held out: "
            f"{', '.join(corpus.name for corpus in corpora)}. Name its project alone as "
            "--held_out, or store each one's link with `extract_corpus --link_command`. A link "
            f"that suits them all has {OBJECTS} in place of its files."
        )
    if len(project.corpora) == 1 and project.link:
        # A program's link needs all of its modules.
        corpora, unseen = list(project.corpora), False
        _LOG.warning("%s", study_results.WHOLE_PROGRAM)
    groups = project.builders(executor, corpora)
    if any(builder.steers_link(corpus) for builder, group in groups for corpus in group):
        project.runner.require_plugin("A policy under LTO")
    return LinkJudge(groups, unseen)


def _arm(name: str, config: Recipe, base: CompilationRunner, split: Split) -> Arm:
    runner = CompilationRunner.create(
        base.toolchain, base.route, config.problem.features, base.limits
    )
    runner = dataclasses.replace(runner, ignores_placement=True)
    if config.problem.reward != FINAL:
        runner.require_plugin(f"The arm {name}")
    # A wrong setting is reported now, and not after the estimator has been trained.
    config.learner.create(Setting(runner, split.training, seed=0))
    problem = functools.partial(config.problem.rewarded, runner)
    estimated = config.problem.reward == IR2NATIVE
    return Arm(name, config.learner, problem, estimated, resolved(config, CONFIGS))


def _results(study: Study, judge: LinkJudge, settings: Mapping[str, Any]) -> dict[str, Any]:
    record, split = study.record, study.work.split
    arms = []
    failures: dict[str, str] = {}
    for arm in study.arms:
        records = dict(zip(record.seeds, (r.record for r in study.runs[arm.name]), strict=True))
        curves = {seed: each.curve[: record.judged] for seed, each in records.items()}
        charge = 0.0
        if arm.uses_estimator and record.estimator:
            charge = record.estimator["trained_on"]["cpu_seconds"]
        extra = {"estimator_cpu_seconds": charge, "settings": arm.settings}
        arms.append(study_results.sum_up_arm(arm.name, curves) | extra)
        for each in records.values():
            failures |= each.set_aside
    return {
        "compiler": f"clang {study.work.runner.toolchain.version}",
        "complete": record.done == record.stages,
        "cpu_budget": study.cpu_budget,
        "seeds": record.seeds,
        "training": {"projects": study.metadata["projects"], "modules": len(split.training)},
        "held_out": {
            "projects": [corpus.name for corpus in judge.corpora],
            "modules": sum(len(corpus.modules) for corpus in judge.corpora),
            "unseen": judge.unseen,
            "links": judge.links,
        },
        "arms": arms,
        "comparisons": study_results.compare_arms(arms),
        "estimator": record.estimator,
        "audit": record.audit or {},
        "failures": failures,
        "settings": settings,
    }


def _check_arm(name: str, config: Recipe, first: Recipe) -> None:
    if not (isinstance(config.problem, InliningSetup) and hasattr(config.learner, "create")):
        raise ConfigError(
            f"The arm {name} must set train_eval.problem = @Inlining() and train_eval.learner. "
            "Start from gin_configs/inlining/dqn.gin."
        )
    config.problem.check_reward()
    if config.problem.estimator_path or config.warmstart_policy_dir:
        raise ConfigError(
            f"The arm {name} names an estimator or a policy to start from, whose CPU time the "
            "study cannot count. Leave it out."
        )
    for field in dataclasses.fields(InliningSetup):
        ours, theirs = (getattr(each.problem, field.name) for each in (config, first))
        if field.name not in _OWN_SETTINGS and ours != theirs:
            raise ConfigError(f"The arms differ in Inlining.{field.name}. Give all the same.")
