"""Everything that `train_locally`'s gin files can name. A new problem or learner adds a line."""

from __future__ import annotations

from compiler_opt.cli.inlining_setup import InliningSetup
from compiler_opt.cli.pass_order_setup import PassOrderSetup
from compiler_opt.cli.problem_setup import TrainConfig
from compiler_opt.cli.superopt_setup import SuperoptSetup
from compiler_opt.evaluation.validation import SplitConfig
from compiler_opt.problems.inlining.flips import FlipSampling
from compiler_opt.train.counterfactual import CounterfactualConfig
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
    "FlipSampling": FlipSampling,
    "Ppo": PpoConfig,
}
