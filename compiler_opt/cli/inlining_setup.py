"""Sets up the inlining problem from flags and gin."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.cli.problem_setup import Prepared, corpus_identity
from compiler_opt.core.executor import Executor
from compiler_opt.corpus.corpus import Corpus, load_corpora
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.evaluation.validation import LinkedSizeJudge, SplitConfig
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.inlining.runner import ROUTES, CompilationRunner


def define_inlining_flags() -> None:
    """Defines the flags of every command that compiles a corpus under a policy."""
    common_flags.define_data_path()
    common_flags.define_clang_path()
    common_flags.define_executor()
    common_flags.define_limits()
    flags.DEFINE_enum(
        "route",
        "auto",
        ROUTES,
        "How to steer the inliner. Default: the plugin if LLVM's headers exist.",
    )


def builder(runner: CompilationRunner, executor: Executor) -> Builder:
    """Returns what builds and weighs projects, as the flags ask."""
    return Builder(runner, executor)


@dataclasses.dataclass(frozen=True)
class InliningSetup:
    """`Inlining` in gin.

    Attributes:
      features: "standard" for LLVM's 38, "extended" for the plugin's, or "auto".
    """

    features: str = "auto"
    validation: SplitConfig = dataclasses.field(default_factory=SplitConfig)

    def load(self) -> tuple[Sequence[Corpus], CompilationRunner]:
        corpora = load_corpora(common_flags.path("data_path"))
        runner = CompilationRunner.create(
            common_flags.toolchain(corpora), flags.FLAGS.route, self.features, common_flags.limits()
        )
        return corpora, runner

    def prepare(self, executor: Executor, start_from: str | None) -> Prepared:
        corpora, runner = self.load()
        start = load_policy(start_from) if start_from else None
        if start is not None:
            runner.check(start)
        split = self.validation.split(corpora)
        seen = {corpus.name for corpus in corpora}.union(
            start.metadata.get("projects", ()) if start else ()
        )
        return Prepared(
            runner,
            split.training,
            LinkedSizeJudge(builder(runner, executor), split),
            baseline="LLVM's heuristic",
            identity={
                "the compiler": runner.toolchain.version,
                "the corpus": corpus_identity(corpora),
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
