"""Everything that a gin file can name. A new problem or learner adds a line."""

from __future__ import annotations

from compiler_opt.core.errors import ConfigError
from compiler_opt.evaluation.validation import SplitConfig
from compiler_opt.search.decisions.inlining.kind import FlipSampling
from compiler_opt.train.cloning import CloningConfig
from compiler_opt.train.counterfactual import CounterfactualConfig
from compiler_opt.train.dqn import DqnConfig
from compiler_opt.train.es import EsConfig
from compiler_opt.train.final_reward import FinalRewardConfig
from compiler_opt.train.function_choices import FunctionChoicesConfig
from compiler_opt.train.ppo import PpoConfig
from compiler_opt.train.rewrite_choices import RewriteChoicesConfig
from compiler_opt.train.studies.estimator_fitting import Ir2NativeConfig
from compiler_opt.train.studies.study import StudyConfig
from compiler_opt.workflows.inlining_setup import FINAL, IR2NATIVE, InliningSetup
from compiler_opt.workflows.pass_order_setup import PassOrderSetup
from compiler_opt.workflows.problem_setup import Recipe
from compiler_opt.workflows.settings import check
from compiler_opt.workflows.superopt_setup import SuperoptSetup

CONFIGS: dict[str, type] = {
    "train_eval": Recipe,
    "Validation": SplitConfig,
    # Problems.
    "Inlining": InliningSetup,
    "PassOrder": PassOrderSetup,
    "Superopt": SuperoptSetup,
    # Learners.
    "Cloning": CloningConfig,
    "Counterfactual": CounterfactualConfig,
    "Dqn": DqnConfig,
    "Es": EsConfig,
    "FinalReward": FinalRewardConfig,
    "FlipSampling": FlipSampling,
    "FunctionChoices": FunctionChoicesConfig,
    "Ppo": PpoConfig,
    "RewriteChoices": RewriteChoicesConfig,
    # Comparing rewards.
    "Ir2Native": Ir2NativeConfig,
    "Study": StudyConfig,
}


def check_recipe(config: Recipe) -> None:
    if not (hasattr(config.problem, "prepare") and hasattr(config.learner, "create")):
        raise ConfigError(
            "The gin files must set train_eval.problem and train_eval.learner. "
            "Start from gin_configs/inlining/counterfactual.gin."
        )
    check(config, CONFIGS)
    reward = config.problem.reward if isinstance(config.problem, InliningSetup) else FINAL
    if reward != FINAL and isinstance(config.learner, FinalRewardConfig):
        raise ConfigError(
            f"The final-reward learner learns from llvm-size alone, and not from {reward!r}. "
            "Leave Inlining.reward as 'final', or use gin_configs/inlining/dqn.gin."
        )
    if reward == IR2NATIVE and isinstance(config.learner, CounterfactualConfig):
        raise ConfigError(
            "The counterfactual learner measures its own rewards, and cannot use IR2Native's. "
            "Pass --gin_files=gin_configs/inlining/dqn.gin, or ppo_ir2native.gin beside it."
        )
