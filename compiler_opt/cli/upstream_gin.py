"""Translates ml-compiler-opt's gin bindings into ours, and says which have no effect."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from compiler_opt.cli.gin_reader import Binding, Macro, Reference
from compiler_opt.core.errors import ConfigError

_SCALER = "get_observation_processing_layer_creator"
TOOLS = ("clang_path", "llvm_size_path", "launcher_path")
_PASSED_TO_PPO = """importance_ratio_clipping lambda_value discount_factor entropy_regularization
    policy_l2_reg value_pred_loss_coef kl_cutoff_factor kl_cutoff_coef initial_adaptive_kl_beta
    adaptive_kl_target adaptive_kl_tolerance gradient_clipping num_epochs log_prob_clipping"""
_BATCH, _SEQUENCE = "train_eval.batch_size", "train_eval.train_sequence_length"
_THEIR_VOCABULARIES = ("compiler_opt/rl/inlining/vocab", "compiler_opt/inlining/vocab/")
_IR2VEC_PATH = "ir2vec_vocab_path"
_ES = "BlackboxLearnerConfig"
_AGENT = ("train_eval.agent_config_type", "train_eval.agent_name")


def _learners(setting: str, *more: str) -> tuple[str, ...]:
    return tuple(f"{name}.{setting}" for name in ("Ppo", "Cloning", "Counterfactual", "Dqn", *more))


# Bindings go by their last two names, as gin lets them. Each becomes the first of these settings
# that the command uses.
_RENAMED: dict[str, tuple[str, ...]] = {
    **{name: (f"Inlining.{name}",) for name in TOOLS},
    **{f"InliningRunner.{name}": (f"Inlining.{name}",) for name in TOOLS},
    "InliningForSizeTask.llvm_size_path": ("Inlining.llvm_size_path",),
    "get_inlining_env.clang_path": ("Inlining.clang_path",),
    "flags_to_add.add_flags": ("Inlining.add_flags",),
    "flags_to_delete.delete_flags": ("Inlining.delete_flags",),
    "flags_to_replace.replace_flags": ("Inlining.replace_flags",),
    "train_eval.num_modules": ("Ppo.tasks_per_round", "Dqn.tasks_per_round"),
    "train_eval.num_iterations": (
        "Ppo.steps_per_round",
        "Cloning.steps",
        "Counterfactual.steps_per_round",
        "Dqn.steps_per_round",
    ),
    _BATCH: _learners("batch_size"),
    _SEQUENCE: _learners("batch_size"),
    "train_eval.moving_average_decay_rate": ("Ppo.moving_average_decay_rate",),
    f"{_SCALER}.quantile_file_dir": ("Ppo.vocabulary_dir", "Cloning.vocabulary_dir"),
    "ActorDistributionNetwork.fc_layer_params": _learners("hidden", "Es"),
    "QNetwork.fc_layer_params": _learners("hidden", "Es"),
    "AdamOptimizer.learning_rate": _learners("learning_rate"),
    "AdamOptimizer.epsilon": ("Ppo.adam_epsilon",),
    **{f"PPOAgent.{name}": (f"Ppo.{name}",) for name in _PASSED_TO_PPO.split()},
    "PPOAgent.use_gae": ("Ppo.lambda_value",),
    "DqnAgent.gamma": ("Dqn.discount_factor",),
    "DqnAgent.target_update_tau": ("Dqn.target_update_tau",),
    "DqnAgent.reward_scale_factor": ("Dqn.reward_unit",),
    "DqnAgent.boltzmann_temperature": ("Dqn.temperature",),
    f"{_ES}.total_steps": ("train_eval.num_policy_iterations",),
    f"{_ES}.total_num_perturbations": ("Es.directions_per_round",),
    "SamplingBlackboxEvaluator.total_num_perturbations": ("Es.directions_per_round",),
    f"{_ES}.precision_parameter": ("Es.noise",),
    f"{_ES}.step_size": ("Es.learning_rate",),
    "pretrained_policy_path": ("train_eval.warmstart_policy_dir",),
    "train.pretrained_policy_path": ("train_eval.warmstart_policy_dir",),
    "InliningWorker.clang_path": ("Inlining.clang_path",),
    "InliningWorker.llvm_size_path": ("Inlining.llvm_size_path",),
    **{
        f"{function}.{theirs}_compilation_flags": (f"Inlining.{ours}_flags",)
        for function in ("train", "train_eval")
        for theirs, ours in (("additional", "add"), ("delete", "delete"), ("replace", "replace"))
    },
}

# Choices that are made for good here. The first value is ours; the others come to the same.
_FIXED: dict[str, tuple[Any, ...]] = {
    "train_eval.deploy_policy_name": ("saved_collect_policy",),
    "train_eval.use_random_network_distillation": (False,),
    "train_eval.dump_best_trajectory": (False,),
    "train_eval.worker_manager_class": ("LocalWorkerPoolManager",),
    f"{_SCALER}.with_sqrt": (True,),
    f"{_SCALER}.with_z_score_normalization": (False,),
    "create_agent.policy_network": ("ActorDistributionNetwork", "QNetwork"),
    "ConstantValueNetwork.constant_output_val": (0,),
    **{
        f"{network}.{name}": values
        for network in ("ActorDistributionNetwork", "QNetwork")
        for name, values in {
            "preprocessing_combiner": ("Concatenate",),
            "activation_fn": ("relu",),
            "dropout_layer_params": (None,),
        }.items()
    },
    **{
        f"{agent}.{name}": values
        for agent in ("PPOAgent", "BehavioralCloningAgent", "DqnAgent")
        for name, values in {
            "optimizer": ("AdamOptimizer", "Adam"),
            "debug_summaries": (False,),
            "summarize_grads_and_vars": (False,),
        }.items()
    },
    "BehavioralCloningAgent.gradient_clipping": (None,),
    "BehavioralCloningAgent.epsilon_greedy": (0,),
    "DqnAgent.n_step_update": (1,),
    "DqnAgent.target_update_period": (1,),
    "DqnAgent.emit_log_probability": (False,),
    "DqnAgent.gradient_clipping": (None,),
    "DqnAgent.td_errors_loss_fn": ("element_wise_squared_loss",),
    "create_actor_policy.actor_network_ctor": ("ActorDistributionNetwork",),
    "create_actor_policy.greedy": (True,),
    "train.worker_manager_class": ("LocalWorkerPoolManager",),
    f"{_ES}.estimator_type": ("ANTITHETIC",),
    f"{_ES}.est_type": ("ANTITHETIC",),
    f"{_ES}.fvalues_normalization": (True,),
    f"{_ES}.hyperparameters_update_method": ("NO_METHOD",),
    f"{_ES}.num_top_directions": (0,),
    f"{_ES}.save_best_policy": (True,),
    "SamplingBlackboxEvaluator.num_ir_repeats_within_worker": (1,),
    "PPOAgent.value_function_l2_reg": (0,),
    "PPOAgent.shared_vars_l2_reg": (0,),
    "PPOAgent.value_clipping": (None, 0),
    "PPOAgent.use_td_lambda_return": (False,),
    "PPOAgent.normalize_rewards": (False,),
    "PPOAgent.normalize_observations": (False,),
    "PPOAgent.check_numerics": (False,),
    "PPOAgent.compute_value_and_advantage_in_train": (False,),
    "PPOAgent.update_normalizers_in_train": (False,),
    "PPOAgent.greedy_eval": (True,),
    "PPOAgent.aggregate_losses_across_replicas": (True,),
}

_MEANINGLESS = {
    "PPOAgent.reward_norm_clipping": "rewards are never normalised",
    "PPOAgent.name": "the agent has no name",
    f"{_SCALER}.eps": "there is no z-score",
    "DqnAgent.epsilon_greedy": "DQN explores by Dqn.temperature",
    "InliningWorker.thread_count": "--num_workers says how many compiles run",
    **dict.fromkeys(
        ("train.beta1", "train.beta2", "train.momentum", "train.gradient_ascent_optimizer_type"),
        "ES takes plain steps",
    ),
}
_CURIOSITY = "RandomNetworkDistillation."

# Any other choice asks for something else to be trained, which a message would not make good.
_REQUIRED = {
    "get_configuration.implementation": ("InliningConfig",),
    "train_eval.agent_name": ("PPO", "BEHAVIORAL_CLONE", "DQN"),
    "train_eval.agent_config_type": ("PPOAgentConfig", "BCAgentConfig", "DQNAgentConfig"),
    "train_eval.problem_type": ("inlining",),
    "train.worker_class": ("InliningWorker",),
    f"{_ES}.blackbox_optimizer": ("MONTE_CARLO",),
    f"{_ES}.evaluator": ("SamplingBlackboxEvaluator",),
}

# What we do not have, by a pattern that finds it in `name=value`.
_LACKING = {
    r"\w*Rnn\w*Network\.|[^=]*=@[\w.]*Rnn\w*Network$": (
        "recurrent networks. Use behavioral_cloning_nn_agent.gin or dqn_nn_agent.gin"
    ),
    r"(ModuleWorker|gen_trajectories|ImitationLearningTrainer|TrainingWeights)\.": (
        "imitation learning from several policies (BC-Max). Use train_locally's default learner"
    ),
    r"loss_fn\.|BehavioralCloningAgent\.loss_fn=": "other losses than cross-entropy. Leave it out",
}

KNOWN = (*_RENAMED, *_FIXED, *_MEANINGLESS, *_REQUIRED)


class NoEffect(NamedTuple):
    binding: str
    reason: str


def _key(binding: Binding) -> str:
    return ".".join(binding.target.split(".")[-2:])


def is_upstream(binding: Binding) -> bool:
    return _key(binding) in KNOWN or _key(binding).startswith(_CURIOSITY) or _is_ir2vec(binding)


def _is_ir2vec(binding: Binding) -> bool:
    owner, _, name = _key(binding).rpartition(".")
    return name.startswith("ir2vec_") and owner not in ("Inlining", "Cloning")


def _named(value: Any) -> Any:
    return value.name.rpartition(".")[2] if isinstance(value, Reference | Macro) else value


def _agent(bindings: Sequence[Binding]) -> str:
    """Returns "PPO", "DQN" or another word for the agent that upstream's bindings ask for."""
    named = [str(_named(binding.value)) for binding in bindings if _key(binding) in _AGENT]
    return named[-1].removesuffix("AgentConfig") if named else ""


def base_recipe(bindings: Sequence[Binding]) -> str:
    """Returns our gin file for the learner that upstream's bindings are about."""
    if any(_key(binding).startswith((_ES, "train.worker_class")) for binding in bindings):
        return "gin_configs/inlining/es_standard.gin"
    return f"gin_configs/inlining/{'dqn_final' if _agent(bindings) == 'DQN' else 'ppo'}.gin"


def refuse_what_is_lacking(bindings: Sequence[Binding], roots: Collection[str]) -> None:
    """Names the feature, before any of the bindings that come with it is called unknown."""
    for key, binding in {_key(binding): binding for binding in bindings}.items():
        for pattern, feature in _LACKING.items():
            if re.match(pattern, f"{key}={binding.value!r}"):
                raise ConfigError(
                    f"In {binding.origin}: {binding.target} asks for what compiler-opt does not "
                    f"have: {feature}."
                )
    if "Cloning" in roots and _agent(bindings) == "DQN":
        raise ConfigError(
            "compiler-opt does not have offline DQN, on a trace. Pass this gin file to "
            "train_locally, with the corpus as --data_path."
        )


def translate(bindings: Sequence[Binding], in_use: Collection[str]) -> Iterator[Binding | NoEffect]:
    """Replaces upstream's bindings, keeping the order. `in_use` names the configs to be built."""
    final = {_key(binding): binding for binding in bindings}
    for binding in bindings:
        if not is_upstream(binding):
            yield binding
        elif final[_key(binding)] is binding:
            yield from _translate(binding, {key: b.value for key, b in final.items()}, in_use)


def _translate(
    binding: Binding, values: dict[str, Any], in_use: Collection[str]
) -> Iterator[Binding | NoEffect]:
    key, value = _key(binding), binding.value
    named = _named(value)
    if _is_ir2vec(binding):
        if isinstance(value, Macro):
            raise ConfigError(f"In {binding.origin}: nothing defines {value}. Set it to None.")
        owner = next((name for name in ("Inlining", "Cloning") if name in in_use), None)
        if value and owner and key.endswith(_IR2VEC_PATH):
            yield Binding(f"{owner}.{_IR2VEC_PATH}", value, binding.origin)
        elif value:
            yield NoEffect(key, "embeddings are scaled as the other features are")
    elif key in _REQUIRED:
        if named not in _REQUIRED[key]:
            raise ConfigError(
                f"In {binding.origin}: {binding.target} is {value!r}, and of ml-compiler-opt's "
                f"choices only {' and '.join(_REQUIRED[key])} can be used here."
            )
        if named in ("BCAgentConfig", "BEHAVIORAL_CLONE") and "train_eval" in in_use:
            yield NoEffect(key, "only train_bc clones a trace")
    elif key in _FIXED:
        if named not in _FIXED[key]:
            yield NoEffect(key, f"it is always {_FIXED[key][0]} here")
    elif key not in _RENAMED:
        yield NoEffect(key, _MEANINGLESS.get(key, "there is no random network distillation"))
    elif key == f"{_SCALER}.quantile_file_dir" and _is_missing_default(value):
        yield NoEffect(key, f"{value} is not here, so the quantiles are taken from the data")
    elif target := next((t for t in _RENAMED[key] if t.partition(".")[0] in in_use), None):
        if (value := _converted(binding, target, values)) is not None:
            yield Binding(target, value, binding.origin)
        if target == "Es.noise":
            yield Binding("Es.relative_noise", True, binding.origin)
    elif value not in (None, "", (), [], {}):
        yield NoEffect(key, unused(_RENAMED[key][0]))


def unused(target: str) -> str:
    """Says why a setting of a config that is not built does nothing."""
    return f"this run does not use {target.partition('.')[0]}"


def _is_missing_default(folder: Any) -> bool:
    return folder in _THEIR_VOCABULARIES and not os.path.isdir(folder)


def _converted(binding: Binding, target: str, values: dict[str, Any]) -> Any:
    """Returns the value that our `target` takes; None leaves it as it is."""
    if _key(binding) in (_BATCH, _SEQUENCE):
        # Upstream counts sequences, and we count their decisions. The defaults are its recipes'.
        defaults = (64, 1) if target.startswith("Cloning") else (256, 16)
        counts = [values.get(key, n) for key, n in zip((_BATCH, _SEQUENCE), defaults, strict=True)]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ConfigError(f"{_BATCH} and {_SEQUENCE} must be whole numbers above 0.")
        # DQN learns from pairs of neighbours in a sequence.
        return counts[0] * max(1, counts[1] - target.startswith("Dqn"))
    if target.endswith(".hidden") and binding.value is None:
        return ()
    if target == "Dqn.reward_unit" and isinstance(binding.value, int | float) and binding.value:
        return 1 / binding.value
    if target == "Inlining.replace_flags" and binding.value == ():
        return None
    if target == "Ppo.lambda_value":
        # With no GAE, an advantage is the whole return less the value.
        return values.get("PPOAgent.lambda_value") if values.get("PPOAgent.use_gae", True) else 1.0
    if target == "Ppo.gradient_clipping":
        return binding.value or 0.0
    return binding.value
