"""Sets up the inlining problem from flags and gin."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import os
import shutil
from collections.abc import Mapping, Sequence

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.cli.problem_setup import Prepared
from compiler_opt.core.errors import ConfigError, ToolchainError, did_you_mean
from compiler_opt.core.executor import Executor
from compiler_opt.corpus.corpus import Corpus, FlagEdits, load_corpora
from compiler_opt.decisions.inlining.dense import EstimatedRunner, MeasuredRunner
from compiler_opt.decisions.inlining.ir2native import Estimator, load_estimator
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.evaluation.link_command import LinkCommand
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.evaluation.validation import LinkedSizeJudge, Split, SplitConfig
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.workflows.policies import starting_policy
from compiler_opt.workflows.project import Project, corpus_identity

REWARDS = FINAL, IR2NATIVE, MEASURED = "final", "ir2native", "measured"

_LOG = logging.getLogger(__name__)


def define_held_out() -> None:
    flags.DEFINE_list(
        "held_out",
        [],
        "The projects to judge on, which nothing trains on. Default: every third by name, or a "
        "quarter of the modules of a single project.",
    )


def hold_out(corpora: Sequence[Corpus]) -> Split:
    """Splits the corpora as --held_out asks."""
    names = sorted(corpus.name for corpus in corpora)
    chosen = list(filter(None, flags.FLAGS.held_out)) or names[2::3] or names[1:]
    return SplitConfig(fraction=0.25, projects=chosen).split(corpora)


def builder(runner: CompilationRunner, executor: Executor) -> Builder:
    """Returns what builds and weighs projects, as the flags ask."""
    command = None
    if "link_command" in flags.FLAGS and flags.FLAGS.link_command is not None:
        command = LinkCommand.parse(flags.FLAGS.link_command, common_flags.path("link_dir"))
    return Builder(runner, executor, command)


@dataclasses.dataclass(frozen=True)
class InliningSetup:
    """`Inlining` in gin.

    Attributes:
      features: "standard" for LLVM's 38, "extended" for the plugin's, or "auto".
      reward: "final" pays an episode its llvm-size. "ir2native" pays each decision an estimate,
        and "measured" pays some decisions what compiling the other answer shows.
      estimator_path: What train_ir2native saved; the default for --estimator_path.
      measuring_compiles: What the measured reward adds to each episode.
      clang_path: The default for --clang_path.
      llvm_size_path: Measures objects that are not ELF.
      launcher_path: A program to run each compile through.
      add_flags, delete_flags, replace_flags: Changes to every module's command line.
    """

    features: str = "auto"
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

    def load(self) -> tuple[Sequence[Corpus], CompilationRunner]:
        self.check_reward()
        path = flags.FLAGS.estimator_path if "estimator_path" in flags.FLAGS else None
        path = path or self.estimator_path
        if path and self.reward != IR2NATIVE:
            _LOG.warning("No effect, as Inlining.reward is %r: the estimator", self.reward)
        if self.reward == IR2NATIVE and not path:
            raise ConfigError(
                "The IR2Native reward needs an estimator. Make one with train_ir2native, and pass "
                "its --root_dir as --estimator_path, or as Inlining.estimator_path."
            )
        estimator = load_estimator(path) if self.reward == IR2NATIVE else None
        corpora = load_corpora(common_flags.path("data_path"), self._edits())
        runner = CompilationRunner.create(
            self._toolchain(corpora), flags.FLAGS.route, self.features, common_flags.limits()
        )
        if runner.route == "channel":
            corpora = [corpus.with_indices() for corpus in corpora]
        if estimator is not None:
            estimator.check(runner.toolchain, [runner.target(c.modules[0]) for c in corpora], path)
        return corpora, self.rewarded(runner, estimator)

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

    def _edits(self) -> FlagEdits:
        if not isinstance(self.replace_flags, Mapping):
            raise ConfigError("replace_flags must be written {'-flag': 'new value'}.")
        replace = tuple(self.replace_flags.items())
        for word in (*self.add_flags, *self.delete_flags, *itertools.chain(*replace)):
            if not isinstance(word, str):
                raise ConfigError(f"The flags to add, delete or replace hold {word!r}. Quote it.")
        return FlagEdits(tuple(self.add_flags), tuple(self.delete_flags), replace)

    def _toolchain(self, corpora: Sequence[Corpus]) -> Toolchain:
        if self.clang_path and flags.FLAGS.clang_path:
            _LOG.warning("No effect, as --clang_path is given: clang_path")
        launcher = _program("launcher_path", self.launcher_path)
        if llvm_size := _program("llvm_size_path", self.llvm_size_path):
            _LOG.info(
                "llvm_size_path is run only on objects that are not ELF; ELF is read directly."
            )
        found = common_flags.toolchain(corpora, self.clang_path or None)
        return dataclasses.replace(found, launcher=launcher, llvm_size=llvm_size)

    def prepare(self, executor: Executor, start_from: str | None) -> Prepared:
        corpora, runner = self.load()
        split = self.validation.split(corpora)
        start = None
        if start_from:
            start = starting_policy(
                start_from, Project(corpora, runner), executor, flags.FLAGS.seed
            )
        seen = {corpus.name for corpus in corpora}.union(
            start.metadata.get("projects", ()) if start else ()
        )
        estimator = runner.estimator if isinstance(runner, EstimatedRunner) else None
        seen.update(estimator.metadata.get("projects", ()) if estimator else ())
        return Prepared(
            runner,
            split.training,
            LinkedSizeJudge(builder(runner, executor), split),
            baseline="LLVM's heuristic",
            identity={
                "the compiler": runner.toolchain.version,
                "the route": runner.route,
                "the corpus": corpus_identity(corpora),
                "the estimator": estimator and estimator.checksum,
            },
            metadata={
                "llvm_version": runner.toolchain.version,
                "target": runner.target(corpora[0].modules[0]),
                "projects": sorted(seen),
            },
            start=start,
            next_steps="Export it: compiler-opt export_policy --policy_path {policy} "
            "--format plugin --output_dir DIR",
        )


def _program(setting: str, name: str) -> str | None:
    found = shutil.which(name) if name else None
    if name and not found:
        raise ToolchainError(f"There is no program at {name}. Correct {setting}, or leave it out.")
    return found and os.path.abspath(found)
