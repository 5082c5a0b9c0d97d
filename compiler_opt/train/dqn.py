"""Double deep Q-learning with replay (Mnih et al., 2015; van Hasselt et al., 2016), in tf-agents.

A policy's logits are its Q-values over a temperature. So its best action is the greedy one, and
sampling from it is Boltzmann exploration.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.dqn import dqn_agent
from tf_agents.trajectories import policy_step, time_step, trajectory
from tf_agents.utils import common

from compiler_opt.core.episode import Episode
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.train import learner, networks
from compiler_opt.train.learner import Learner, Setting, StepRewards, Work
from compiler_opt.train.warm_start import scaled, starting_network


@dataclasses.dataclass(frozen=True)
class DqnConfig:
    """See gin_configs/inlining/dqn.gin for what each field means."""

    hidden: Sequence[int] = (64, 32)
    tasks_per_round: int = 16
    steps_per_round: int = 200
    batch_size: int = 128
    replay_steps: int = 100_000
    learning_rate: float = 1e-3
    discount_factor: float = 0.0
    target_update_tau: float = 0.02
    reward_unit: float = 50.0
    reward_limit: float = 300.0
    temperature: float = 10.0

    def create(self, setting: Setting) -> DqnLearner:
        return DqnLearner(self, setting)


class _Agent:
    """The tf-agents DdqnAgent for one shape of network. Q-values are in `reward_unit`s."""

    def __init__(self, config: DqnConfig, values: Network) -> None:
        num_actions = len(values.spec.actions)
        self.network = networks.Mlp(values.layers, num_actions, "logits", "q")
        target = networks.Mlp(values.layers, num_actions, "logits", "target")
        optimizer = tf.keras.optimizers.Adam(config.learning_rate, jit_compile=False)
        optimizer.build(self.network.trainable_weights)
        self._agent = dqn_agent.DdqnAgent(
            self.network.time_step_spec,
            self.network.action_spec,
            self.network,
            optimizer,
            target_q_network=target,
            target_update_tau=config.target_update_tau,
            # The default, Huber's loss, would all but ignore the rare large losses that matter.
            td_errors_loss_fn=common.element_wise_squared_loss,
            gamma=config.discount_factor,
            reward_scale_factor=1 / config.reward_unit,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        self.variables = [*self.network.weights, *target.weights, *optimizer.variables]
        replay = {
            "inputs": tf.TensorSpec([None, values.scaling.width]),
            "mask": tf.TensorSpec([None, num_actions], tf.bool),
            "action": tf.TensorSpec([None], tf.int64),
            "reward": tf.TensorSpec([None]),
            "goes_on": tf.TensorSpec([None], tf.bool),
            "rewarded": tf.TensorSpec([None], tf.bool),
        }
        batches = tf.TensorSpec([None, None], tf.int64)
        self.train = networks.training_graph(self._train, [replay, batches])

    def _train(self, replay: Mapping[str, Any], batches: Any) -> Any:
        def train(step: Any) -> Any:
            rows = batches[step]
            goes_on = tf.gather(replay["goes_on"], rows)
            reward, discount = tf.gather(replay["reward"], rows), tf.cast(goes_on, tf.float32)
            kind = tf.fill(tf.shape(rows), time_step.StepType.MID)

            def state(at: Any) -> Any:
                observation = {name: tf.gather(replay[name], at) for name in ("inputs", "mask")}
                return time_step.TimeStep(kind, reward, discount, observation)

            action = policy_step.PolicyStep(tf.gather(replay["action"], rows))
            following = state(rows + tf.cast(goes_on, tf.int64))
            return self._agent.train(trajectory.Transition(state(rows), action, following)).loss

        return networks.mean_over_steps(train, tf.shape(batches)[0])


class DqnLearner(Learner):
    """With no policy to start from, the first episodes in the replay are the heuristic's."""

    def __init__(self, config: DqnConfig, setting: Setting) -> None:
        self._config = config
        self._setting = setting
        self._network = starting_network(setting.start_network, "Dqn", config.hidden)
        self._rewards = StepRewards(1.0, config.reward_limit)
        self._sharpness = config.reward_unit / config.temperature
        self._agent: _Agent | None = None
        # Steps in the order in which they were taken, so a step's next state is the next row.
        self._replay: dict[str, np.ndarray] = {}

    def policy(self) -> Policy | None:
        return self._setting.policy_of(self._network)

    def propose(self, round_index: int, policy: Policy | None) -> Work:
        count, known = self._config.tasks_per_round, self._rewards.baseline_costs
        return learner.sample_rollouts(self._setting, round_index, policy, count, known)

    def learn(self, round_index: int, results: Sequence[list[Episode]]) -> Mapping[str, float]:
        config, setting = self._config, self._setting
        episodes, metrics = learner.gather_episodes(setting, round_index, results)
        if not episodes or not len(learner.rewarded_steps(episodes)):
            return metrics
        self._rewards.note(episodes)
        spec = (self._network or setting.problem).spec
        observations = np.concatenate([episode.observations_for(spec) for episode in episodes])
        network = self._network or Network.initial(
            spec, Scaling.fit("log", observations), config.hidden, setting.seed
        )
        self._remember(episodes, network.scaling(observations))

        self._agent = self._agent or _Agent(config, scaled(network, 1 / self._sharpness))
        rows = np.flatnonzero(self._replay["rewarded"])
        shape = (config.steps_per_round, config.batch_size)
        loss = self._agent.train(self._replay, setting.rng(round_index, 1).choice(rows, shape))
        values = dataclasses.replace(network, layers=self._agent.network.to_layers())
        self._network = scaled(values, self._sharpness)
        return metrics | {"loss": loss, "replayed_steps": float(len(rows))}

    def _remember(self, episodes: Sequence[Episode], inputs: np.ndarray) -> None:
        new = {
            "inputs": inputs,
            "mask": learner.action_masks(episodes),
            "action": np.concatenate([e.actions for e in episodes]).astype(np.int64),
            "reward": np.concatenate(list(map(self._rewards.of, episodes))).astype(np.float32),
            "goes_on": np.concatenate([np.arange(len(e)) < len(e) - 1 for e in episodes]),
            "rewarded": np.isin(np.arange(len(inputs)), learner.rewarded_steps(episodes)),
        }
        kept = max(self._config.replay_steps, len(inputs))
        self._replay = {
            name: np.concatenate([self._replay.get(name, column[:0]), column])[-kept:]
            for name, column in new.items()
        }

    def state(self) -> dict[str, np.ndarray]:
        return {
            **store.pack_network("policy", self._network),
            **networks.save_variables("variable", self._agent.variables if self._agent else ()),
            **{f"replay.{name}": column for name, column in self._replay.items()},
        }

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._network = store.unpack_network("policy", state)
        self._replay = {
            name.removeprefix("replay."): column
            for name, column in state.items()
            if name.startswith("replay.")
        }
        if self._network is not None and self._replay:
            self._agent = _Agent(self._config, self._network)
            networks.restore_variables("variable", self._agent.variables, state)
