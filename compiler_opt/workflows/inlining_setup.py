"""Sets up the inlining problem from its gin settings."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence

from compiler_opt.core.errors import ConfigError, ToolchainError, did_you_mean
from compiler_opt.core.executor import Executor
from compiler_opt.core.problem import Judge
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.edits import FlagEdits
from compiler_opt.evaluation.validation import LinkedSizeJudge, SplitConfig
from compiler_opt.policy.ir2vec import read_ir2vec, reads_embeddings
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.schedule import compile_cost
from compiler_opt.train.studies.dense import EstimatedRunner, MeasuredRunner
from compiler_opt.train.studies.ir2native import Estimator, load_estimator
from compiler_opt.workflows.linked_training import LinkedTraining
from compiler_opt.workflows.policies import HOW_TO_EXPORT, starting_policy
from compiler_opt.workflows.problem_setup import Prepared, TrainConfig
from compiler_opt.workflows.project import Project, ProjectConfig
from compiler_opt.workflows.settings import check

REWARDS = FINAL, IR2NATIVE, MEASURED = "final", "ir2native", "measured"

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class InliningSetup:
    """`Inlining` in gin.

    Attributes:
      features: "standard" for LLVM's 38, "extended" for the plugin's, or "auto".
      ir2vec_vocab_path: IR2Vec's vocabulary. With one, the features include its embeddings.
      reward: "final" pays an episode its llvm-size. "ir2native" pays each decision an estimate,
        and "measured" pays some decisions what compiling the other answer shows.
      estimator_path: What train_ir2native saved; the default for --estimator_path.
      measuring_compiles: What the measured reward adds to each episode.
      clang_path: The default for --clang_path.
      llvm_size_path: Measures objects that are not ELF.
      launcher_path: A program to run each compile through.
      add_flags, delete_flags, replace_flags: Changes to every module's command line.
      max_frame_growth, all_functions: The saved policy's limits. See Safety.
    """

    features: str = "auto"
    ir2vec_vocab_path: str | None = None
    reward: str = FINAL
    estimator_path: str = ""
    measuring_compiles: int = 3
    validation: SplitConfig = dataclasses.field(default_factory=SplitConfig)
    clang_path: str = ""
    llvm_size_path: str = ""
    launcher_path: str = ""
    add_flags: Sequence[str] = ()
    delete_flags: Sequence[str] = ()
    replace_flags: Mapping[str, str] = dataclasses.field(default_factory=dict)
    max_frame_growth: int = Safety.max_frame_growth
    all_functions: bool = False

    def load(self, config: ProjectConfig, estimator_path: str | None = None) -> Project:
        """Returns the project with these settings, and a runner that pays this reward."""
        check(self, {"Inlining": InliningSetup, "Validation": SplitConfig})
        self.check_reward()
        path = estimator_path or self.estimator_path
        if path and self.reward != IR2NATIVE:
            _LOG.warning("No effect, as Inlining.reward is %r: the estimator", self.reward)
        if self.reward == IR2NATIVE and not path:
            raise ConfigError(
                "The IR2Native reward needs an estimator. Make one with train_ir2native, and pass "
                "its --root_dir as --estimator_path, or as Inlining.estimator_path."
            )
        estimator = load_estimator(path) if self.reward == IR2NATIVE else None
        project = self._applied_to(config).load(self.features)
        runner = dataclasses.replace(project.runner, ignores_placement=True)
        runner = runner.with_embeddings(read_ir2vec(self.ir2vec_vocab_path))
        if estimator is not None:
            targets = [runner.target(corpus.modules[0]) for corpus in project.corpora]
            estimator.check(runner.toolchain, targets, path)
        return dataclasses.replace(project, runner=self.rewarded(runner, estimator))

    def safety(self, project: Project) -> Safety:
        """Returns the limits of a new policy, and warns of what they mean for this project."""
        modules = project.modules
        if project.runner.route == "channel":
            _LOG.info("Only the plugin keeps a policy's limits, so validation is without them.")
        elif not self.all_functions and (fast := sum(not _is_for_size(m) for m in modules)):
            _LOG.warning(
                "%d of %d modules are not built with -Oz or -Os, so the policy will leave them "
                "alone. To change them too, bind Inlining.all_functions=True.",
                *(fast, len(modules)),
            )
        if project.runner.route == "plugin" and (names := _freestanding(project)):
            _LOG.warning(
                "Freestanding code without full LTO: %s. The plugin cannot see its linker script, "
                "so it saves what validation says only after `shrink` or `tune --policy_path`, or "
                "with the line `* placement default` in the policy's rules.txt.",
                ", ".join(names),
            )
        return Safety(self.max_frame_growth, all_functions=self.all_functions)

    def unrewarded(self) -> InliningSetup:
        return dataclasses.replace(self, reward=FINAL, estimator_path="")

    def check_reward(self) -> None:
        if self.reward not in REWARDS:
            raise ConfigError(
                f"Inlining.reward must be one of {REWARDS}, not {self.reward!r}."
                + did_you_mean(self.reward.lower(), REWARDS)
            )
        if self.reward == MEASURED and not self.measuring_compiles:
            raise ConfigError("Inlining.measuring_compiles must be above 0.")

    def rewarded(self, runner: CompilationRunner, estimator: Estimator | None) -> CompilationRunner:
        """Returns a runner whose episodes pay this reward."""
        if self.reward == IR2NATIVE:
            assert estimator is not None
            return EstimatedRunner.of(runner, estimator)
        if self.reward == MEASURED:
            return MeasuredRunner.of(runner, self.measuring_compiles)
        return runner

    def _applied_to(self, config: ProjectConfig) -> ProjectConfig:
        if self.clang_path and config.clang_path:
            _LOG.warning("No effect, as --clang_path is given: clang_path")
        if self.llvm_size_path:
            _LOG.info(
                "llvm_size_path is run only on objects that are not ELF; ELF is read directly."
            )
        replace = tuple(self.replace_flags.items())
        edits = FlagEdits(tuple(self.add_flags), tuple(self.delete_flags), replace)
        return dataclasses.replace(
            config,
            clang_path=config.clang_path or self.clang_path,
            edits=config.edits if edits == FlagEdits() else edits,
            launcher=_program("launcher_path", self.launcher_path) or config.launcher,
            llvm_size=_program("llvm_size_path", self.llvm_size_path) or config.llvm_size,
        )

    def prepare(self, run: TrainConfig, executor: Executor) -> Prepared:
        project = self.load(run.project, run.estimator_path)
        corpora, runner = project.corpora, project.runner
        safety, link = self.safety(project), None
        judge: Judge
        if project.links:
            linked = LinkedTraining(project, executor, self.validation, safety)
            tasks = [module for corpus in linked.training for module in corpus.modules]
            judge, link = linked.judge, linked.link
        else:
            split = self.validation.split(corpora)
            tasks, judge = split.training, LinkedSizeJudge(project.builder(executor), split)
        start = (
            starting_policy(run.start_from, project, executor, run.seed) if run.start_from else None
        )
        if start and not (link and getattr(run.recipe.learner, "makes_presets", False)):
            start = _acting_on(project, start)
        if start and start.ir2vec:
            if runner.vocabulary not in (None, start.ir2vec):
                raise ConfigError(
                    "The starting policy has another vocabulary. Leave ir2vec_vocab_path out."
                )
            runner = dataclasses.replace(runner, vocabulary=start.ir2vec)
        # A start that has a network decides the features.
        is_embedded = reads_embeddings(start.spec if start and start.network else runner.spec)
        if runner.vocabulary and not is_embedded:
            _LOG.warning("No effect, as the starting policy reads no embeddings: ir2vec_vocab_path")
        seen = {corpus.name for corpus in corpora}.union(
            start.metadata.get("projects", ()) if start else ()
        )
        estimator = runner.estimator if isinstance(runner, EstimatedRunner) else None
        seen.update(estimator.metadata.get("projects", ()) if estimator else ())
        return Prepared(
            runner,
            tasks,
            judge,
            baseline="LLVM's heuristic",
            identity={**project.identity(), "the estimator": estimator and estimator.checksum},
            metadata={**project.provenance(), "projects": sorted(seen)},
            start=start and dataclasses.replace(start, safety=None),
            next_steps=HOW_TO_EXPORT,
            safety=safety,
            link=link,
            ir2vec=runner.vocabulary if is_embedded else None,
        )


def _acting_on(project: Project, start: Policy) -> Policy:
    """A run that makes no presets would learn nothing on a target that the start's leave out."""
    for corpus in project.corpora if start.presets else ():
        modules = sorted(corpus.modules, key=compile_cost)
        target = next(filter(None, map(project.runner.preset_target, modules)), None)
        if target and target not in start.presets:
            _LOG.info("The starting policy has not seen %s, so only its inlining is kept.", target)
            return dataclasses.replace(start.inlining_alone(), presets={})
    return start


def _freestanding(project: Project) -> list[str]:
    return [
        corpus.name
        for corpus in project.corpora
        if corpus.lto != "full"
        and project.runner.needs_vouching(min(corpus.modules, key=compile_cost))
    ]


def _is_for_size(module: Module) -> bool:
    levels = [word for word in module.arguments() if re.fullmatch(r"-O(\w|fast)?", word)]
    return bool(levels) and levels[-1] in ("-Os", "-Oz")


def _program(setting: str, name: str) -> str | None:
    found = shutil.which(name) if name else None
    if name and not found:
        raise ToolchainError(f"There is no program at {name}. Correct {setting}, or leave it out.")
    return found and os.path.abspath(found)
