"""Sets up the pass-ordering problem for training."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence

from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor
from compiler_opt.core.spec import Spec
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.evaluation.validation import SplitConfig
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rebind import with_actions
from compiler_opt.problems.pass_order import binding, features, oz, passes, shipped, worker
from compiler_opt.problems.pass_order.objective import BYTES
from compiler_opt.workflows.problem_setup import Prepared, TrainConfig
from compiler_opt.workflows.project import corpus_identity

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PassOrderSetup:
    """`PassOrder` in gin. gin_configs/pass_order/ppo.gin says what each field means."""

    objective: str = BYTES
    actions: Sequence[str] = ()
    steps_left: bool = True
    max_steps: int = 6
    prefix: Sequence[str] = (oz.CLANG_OZ,)
    episodes_per_task: int = 8
    loss_weight: float = 0.1
    reward_limit: float = 2.0
    max_bitcode_bytes: int = 0
    validation: SplitConfig = dataclasses.field(default_factory=SplitConfig)

    def prepare(self, run: TrainConfig, executor: Executor) -> Prepared:
        # Only this problem needs Gymnasium.
        from compiler_opt.problems.pass_order.problem import PassOrdering, PassOrderJudge

        rules = binding.EpisodeConfig(self.objective, self.max_steps, tuple(self.prefix))
        if self.episodes_per_task < 1:
            raise ConfigError("PassOrder.episodes_per_task must be 1 or more.")
        corpora = self._small_enough(run.project.corpora())
        toolchain = run.project.toolchain(corpora)
        catalogue = passes.catalogue(toolchain)
        actions = self.actions or catalogue.safe
        binding.check_actions(actions, catalogue)
        catalogue.require(self.prefix)
        spec = Spec(features.PROBLEM, features.feature_names(self.steps_left), tuple(actions))
        start = self._fitted(run.start_from, spec, catalogue) if run.start_from else None
        worker.executable(toolchain)
        problem = PassOrdering(
            toolchain,
            start.spec if start else spec,
            rules,
            self.episodes_per_task,
            self.loss_weight,
            self.reward_limit,
            run.project.limits,
        )
        split = self.validation.split(corpora)
        validation = [module for corpus in split.validation for module in corpus.modules]
        seen = {corpus.name for corpus in corpora}
        seen.update(start.metadata.get("projects", ()) if start else ())
        return Prepared(
            problem,
            split.training,
            PassOrderJudge(problem, validation, split.held_out, executor),
            baseline="plain clang" if self.objective == BYTES else "opt's -Oz",
            identity={"the compiler": toolchain.version, "the corpus": corpus_identity(corpora)},
            metadata={
                "llvm_version": toolchain.version,
                "projects": sorted(seen),
                **rules.as_metadata(),
            },
            start=start,
            next_steps="Search with it: compiler-opt order_passes --policy_path {policy} "
            f"--objective {self.objective} --input FILE --output_dir DIR",
        )

    def _small_enough(self, corpora: Sequence[Corpus]) -> Sequence[Corpus]:
        if not self.max_bitcode_bytes:
            return corpora
        kept = []
        for corpus in corpora:
            modules = [
                m for m in corpus.modules if m.bitcode.stat().st_size <= self.max_bitcode_bytes
            ]
            if modules:
                kept.append(dataclasses.replace(corpus, modules=tuple(modules)))
        if not kept:
            raise ConfigError(
                f"No module has {self.max_bitcode_bytes:,} bytes of bitcode or fewer. "
                "Raise PassOrder.max_bitcode_bytes, or set it to 0."
            )
        return kept

    def _fitted(self, path: str, wanted: Spec, catalogue: passes.Catalogue) -> Policy:
        """Keeps the policy's observation and its passes, even missing ones, and adds the new."""
        policy = shipped.load(path, self.objective)
        binding.report_missing(policy, catalogue)
        if policy.spec.features != wanted.features:
            _LOG.info(
                "Keeping the policy's own observation of %d features; "
                "PassOrder.steps_left applies to new policies.",
                len(policy.spec.features),
            )
        new = [name for name in wanted.actions if name not in policy.spec.actions]
        if new:
            _LOG.info("Passes that the policy will now learn: %s.", ", ".join(new))
        assert policy.network is not None
        network = with_actions(policy.network, [*policy.spec.actions, *new])
        return dataclasses.replace(policy, network=network)
