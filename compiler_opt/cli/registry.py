"""Everything that `train_locally`'s gin files can name. A new problem or learner adds a line."""

from __future__ import annotations

from compiler_opt.cli.inlining_setup import IR2NATIVE, InliningSetup
from compiler_opt.cli.pass_order_setup import PassOrderSetup
from compiler_opt.cli.problem_setup import TrainConfig
from compiler_opt.cli.superopt_setup import SuperoptSetup
from compiler_opt.core.errors import ConfigError
from compiler_opt.decisions.inlining.kind import FlipSampling
from compiler_opt.evaluation.validation import SplitConfig
from compiler_opt.studies.study import StudyConfig
from compiler_opt.train.counterfactual import CounterfactualConfig
from compiler_opt.train.dqn import DqnConfig
from compiler_opt.train.es import EsConfig
from compiler_opt.train.ir2native import Ir2NativeConfig
from compiler_opt.train.ppo import PpoConfig

CONFIGS: dict[str, type] = {
    "train_eval": TrainConfig,
    "Validation": SplitConfig,
    # Problems.
    "Inlining": InliningSetup,
    "PassOrder": PassOrderSetup,
    "Superopt": SuperoptSetup,
    # Learners.
    "Counterfactual": CounterfactualConfig,
    "Dqn": DqnConfig,
    "Es": EsConfig,
    "FlipSampling": FlipSampling,
    "Ppo": PpoConfig,
    # Comparing rewards.
    "Ir2Native": Ir2NativeConfig,
    "Study": StudyConfig,
}


def require_fitting_reward(config: TrainConfig) -> None:
    estimated = isinstance(config.problem, InliningSetup) and config.problem.reward == IR2NATIVE
    if estimated and isinstance(config.learner, CounterfactualConfig):
        raise ConfigError(
            "The counterfactual learner measures its own rewards, and cannot use IR2Native's. "
            "Pass --gin_files=gin_configs/inlining/dqn.gin, or ppo_ir2native.gin beside it."
        )
