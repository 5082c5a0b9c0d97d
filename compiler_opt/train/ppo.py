"""Proximal policy optimisation (Schulman et al., 2017), with tf-agents, for any problem.

Episodes that have a reward for each step are learned from those. In the rest every step is paid
the whole episode's reward, which with no discount and no value network is MLGO's recipe.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.ppo import ppo_agent

from compiler_opt.core.episode import Episode
from compiler_opt.core.spec import Spec
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling, ScalingKind
from compiler_opt.policy.vocabulary import read_vocabulary
from compiler_opt.train import networks
from compiler_opt.train.cloning import CloningConfig, clone_episodes
from compiler_opt.train.learner import (
    Learner,
    Setting,
    StepRewards,
    Work,
    action_masks,
    gather_episodes,
    rewarded_steps,
    sample_rollouts,
)
from compiler_opt.train.warm_start import starting_network, with_exploration

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class PpoConfig:
    """See gin_configs/inlining/ppo.gin for what each field means."""

    hidden: Sequence[int] = (40, 40, 20)
    value_hidden: Sequence[int] = ()
    scaling: ScalingKind = "quantile"
    vocabulary_dir: str = ""
    clone_heuristic_steps: int = 0
    exploration: float = 0.0
    tasks_per_round: int = 100
    steps_per_round: int = 300
    batch_size: int = 4096
    learning_rate: float = 3e-5
    adam_epsilon: float = 1e-7
    discount_factor: float = 0.0
    lambda_value: float = 0.95
    moving_average_decay_rate: float = 1.0
    reward_limit: float = 0.0
    importance_ratio_clipping: float = 0.2
    entropy_regularization: float = 0.003
    policy_l2_reg: float = 0.0
    value_pred_loss_coef: float = 0.5
    gradient_clipping: float = 0.0
    initial_adaptive_kl_beta: float = 0.0
    adaptive_kl_target: float = 0.01
    adaptive_kl_tolerance: float = 0.5
    kl_cutoff_factor: float = 0.0
    kl_cutoff_coef: float = 1000.0
    num_epochs: int = 1
    log_prob_clipping: float = 0.0

    def create(self, setting: Setting) -> PpoLearner:
        return PpoLearner(self, setting)


def generalised_advantages(
    rewards: np.ndarray, values: np.ndarray, discount: float, decay: float
) -> np.ndarray:
    """Returns GAE (Schulman et al., 2016) for one episode that ends after its last step."""
    advantages = rewards + discount * np.append(values[1:], 0) - values
    if discount:
        for step in reversed(range(len(advantages) - 1)):
            advantages[step] += discount * decay * advantages[step + 1]
    return advantages


class _Agent:
    """The tf-agents PPOAgent for one shape of network, fed with advantages computed beforehand."""

    def __init__(self, config: PpoConfig, network: Network, seed: int) -> None:
        num_actions = len(network.spec.actions)
        one_output = Spec("value", network.spec.features, ("value",))
        value = Network.initial(one_output, network.scaling, config.value_hidden, seed).layers
        self.actor = networks.Mlp(network.layers, num_actions, "distribution", "actor")
        self.critic = networks.Mlp(value, num_actions, "value", "critic")
        optimizer = tf.keras.optimizers.Adam(
            config.learning_rate, epsilon=config.adam_epsilon, jit_compile=False
        )
        weights = self.actor.trainable_weights + self.critic.trainable_weights
        optimizer.build(weights)
        passed_on = (
            "importance_ratio_clipping entropy_regularization policy_l2_reg gradient_clipping "
            "initial_adaptive_kl_beta adaptive_kl_target adaptive_kl_tolerance kl_cutoff_factor "
            "kl_cutoff_coef num_epochs log_prob_clipping"
        )
        self._agent = ppo_agent.PPOAgent(
            self.actor.time_step_spec,
            self.actor.action_spec,
            optimizer,
            self.actor,
            self.critic,
            value_pred_loss_coef=config.value_pred_loss_coef if config.value_hidden else 0.0,
            normalize_rewards=False,
            normalize_observations=False,
            update_normalizers_in_train=False,
            compute_value_and_advantage_in_train=False,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
            **{name: getattr(config, name) for name in passed_on.split()},
        )
        penalty = self._agent._adaptive_kl_beta
        self.variables = [*weights, *optimizer.variables, *([] if penalty is None else [penalty])]
        steps = {
            "inputs": tf.TensorSpec([None, network.scaling.width]),
            "mask": tf.TensorSpec([None, num_actions], tf.bool),
            "logits": tf.TensorSpec([None, num_actions]),
            "action": tf.TensorSpec([None], tf.int64),
            "value": tf.TensorSpec([None]),
            "advantage": tf.TensorSpec([None]),
        }
        batches = tf.TensorSpec([None, 1, None], tf.int64)
        self.train = networks.training_graph(self._train, [steps, batches])

    def _train(self, steps: Mapping[str, Any], batches: Any) -> Any:
        def train(step: Any) -> Any:
            batch = {name: tf.gather(column, batches[step]) for name, column in steps.items()}
            info = {
                "dist_params": {"logits": batch["logits"]},
                "value_prediction": batch["value"],
                "return": batch["value"] + batch["advantage"],
                "advantage": batch["advantage"],
            }
            return self._agent.train(
                networks.steps_as_trajectory(batch["inputs"], batch["mask"], batch["action"], info)
            ).loss

        return networks.mean_over_steps(train, tf.shape(batches)[0])


class PpoLearner(Learner):
    def __init__(self, config: PpoConfig, setting: Setting) -> None:
        self._config = config
        self._setting = setting
        self._network = starting_network(setting.start_network, "Ppo", config.hidden)
        self._agent: _Agent | None = None
        self._rewards = StepRewards(config.moving_average_decay_rate, config.reward_limit)
        self._spec, self._vocabulary = setting.problem.spec, None
        if config.vocabulary_dir and setting.start:
            _LOG.warning("No effect, as the starting policy has its own scaling: the vocabulary")
        elif config.vocabulary_dir:
            features, self._vocabulary = read_vocabulary(
                Path(config.vocabulary_dir), self._spec.features
            )
            self._spec = dataclasses.replace(self._spec, features=features)
        if self._network is None and not config.clone_heuristic_steps:
            self._network = self._untrained(Scaling.identity(len(self._spec.features), "log"))

    def _untrained(self, scaling: Scaling) -> Network:
        scaling = self._vocabulary or scaling
        return Network.initial(self._spec, scaling, self._config.hidden, self._setting.seed)

    def policy(self) -> Policy | None:
        return self._setting.policy_of(self._network)

    def propose(self, round_index: int, policy: Policy | None) -> Work:
        count, known = self._config.tasks_per_round, self._rewards.baseline_costs
        return sample_rollouts(self._setting, round_index, policy, count, known)

    def learn(self, round_index: int, results: Sequence[list[Episode]]) -> Mapping[str, float]:
        episodes, metrics = gather_episodes(self._setting, round_index, results)
        if not episodes:
            return metrics
        self._rewards.note(episodes)
        rng = self._setting.rng(round_index, 1)
        if self._network is None:
            config = CloningConfig(
                self._config.hidden, self._config.scaling, self._config.clone_heuristic_steps
            )
            clone, metrics["agreement"] = clone_episodes(
                episodes, self._spec, config, rng, self._vocabulary
            )
            self._network = with_exploration(clone, episodes, self._config.exploration)
        elif episodes[0].logits is not None and len(rewarded_steps(episodes)):
            metrics |= self._improve(self._network, episodes, rng)
        return metrics

    def _improve(
        self, network: Network, episodes: Sequence[Episode], rng: np.random.Generator
    ) -> dict[str, float]:
        config = self._config
        observations = np.concatenate([e.observations_for(network.spec) for e in episodes])
        if self._agent is None:
            if self._setting.start_network is None and not config.clone_heuristic_steps:
                # Both are all but uniform, so the episodes are as good as this one's own.
                network = self._untrained(Scaling.fit(config.scaling, observations))
            self._agent = _Agent(config, network, self._setting.seed)

        steps = {
            "inputs": network.scaling(observations),
            "mask": action_masks(episodes),
            "logits": np.concatenate([e.logits for e in episodes]).astype(np.float32),
            "action": np.concatenate([e.actions for e in episodes]).astype(np.int64),
            "value": np.zeros(len(observations), np.float32),
        }
        if config.value_hidden:
            critic = dataclasses.replace(network, layers=self._agent.critic.to_layers())
            steps["value"] = critic.logits(observations)[:, 0]
        rewards = [self._rewards.of(episode) for episode in episodes]
        values = np.split(steps["value"], np.cumsum([len(e) for e in episodes])[:-1])
        advantages = [
            generalised_advantages(reward, value, config.discount_factor, config.lambda_value)
            for reward, value in zip(rewards, values, strict=True)
        ]
        steps["advantage"] = np.concatenate(advantages).astype(np.float32)

        rows = rewarded_steps(episodes)
        shape = (config.steps_per_round, 1, min(config.batch_size, len(rows)))
        loss = self._agent.train(steps, rows[rng.integers(len(rows), size=shape)])
        self._network = dataclasses.replace(network, layers=self._agent.actor.to_layers())
        return {"loss": loss, "step_reward": float(np.concatenate(rewards)[rows].mean())}

    def state(self) -> dict[str, np.ndarray]:
        return {
            **store.pack_network("policy", self._network),
            **networks.save_variables("variable", self._agent.variables if self._agent else ()),
            **self._rewards.state(),
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._network = store.unpack_network("policy", state)
        self._rewards.restore(state)
        if self._network is not None and "variable0" in state:
            self._agent = _Agent(self._config, self._network, self._setting.seed)
            networks.restore_variables("variable", self._agent.variables, state)
