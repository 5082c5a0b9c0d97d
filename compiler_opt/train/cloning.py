"""Fits a network to weighted choices, with tf-agents' behavioural cloning agent."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.behavioral_cloning import behavioral_cloning_agent

from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import TrainingError
from compiler_opt.core.spec import Spec
from compiler_opt.policy.network import Layer, Network
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.scaling import Scaling, ScalingKind
from compiler_opt.train import networks

_NOISE_ROWS = 4096


class Cloner:
    """Trains networks of one shape. Each fit starts its optimiser afresh, so it has no state."""

    def __init__(
        self, layers: Sequence[Layer], weight_decay: float = 0.0, noise: float = 0.0
    ) -> None:
        """`noise` is the standard deviation of what is added to the scaled inputs."""
        draws = np.random.default_rng(0).normal(0, noise, (_NOISE_ROWS, len(layers[0][0])))
        self._noise = tf.constant(draws, tf.float32)
        self._num_actions = len(layers[-1][1])
        self._network = networks.Mlp(layers, self._num_actions, "logits", "policy")
        self._optimizer = tf.keras.optimizers.AdamW(weight_decay=weight_decay, jit_compile=False)
        self._optimizer.build(self._network.trainable_weights)
        self._agent = behavioral_cloning_agent.BehavioralCloningAgent(
            self._network.time_step_spec,
            self._network.action_spec,
            self._network,
            self._optimizer,
            train_step_counter=tf.Variable(0, dtype=tf.int64),
        )
        signature = [
            tf.TensorSpec([None, len(layers[0][0])]),
            tf.TensorSpec([None], tf.int64),
            tf.TensorSpec([None], tf.int64),
            tf.TensorSpec([None], tf.int64),
            tf.TensorSpec([None]),
            tf.TensorSpec([None, None], tf.int64),
            tf.TensorSpec([None]),
        ]
        self._run = networks.training_graph(self._run_steps, signature)

    def _run_steps(
        self,
        inputs: Any,
        sources: Any,
        actions: Any,
        rivals: Any,
        weights: Any,
        batches: Any,
        rates: Any,
    ) -> Any:
        def train(step: Any) -> Any:
            rows = batches[step]
            rival, every = tf.gather(rivals, rows)[:, None], np.arange(self._num_actions)
            mask = (rival < 0) | (rival == every) | (every == 0)
            # Looking noise up in a table is quicker than drawing it, and reproducible.
            noise = tf.gather(self._noise, (rows + 7919 * tf.cast(step, tf.int64)) % _NOISE_ROWS)
            batch = networks.steps_as_trajectory(
                tf.gather(inputs, tf.gather(sources, rows)) + noise, mask, tf.gather(actions, rows)
            )
            self._optimizer.learning_rate.assign(rates[step])
            return self._agent.train(batch, tf.gather(weights, rows)).loss

        return networks.mean_over_steps(train, tf.size(rates))

    def fit(
        self,
        layers: Sequence[Layer],
        inputs: np.ndarray,
        actions: np.ndarray,
        weights: np.ndarray,
        *,
        steps: int,
        batch_size: int,
        learning_rate: float,
        rng: np.random.Generator,
        rivals: np.ndarray | None = None,
        sources: np.ndarray | None = None,
    ) -> tuple[tuple[Layer, ...], float]:
        """Trains on from `layers`. Returns the new layers and the mean loss.

        With `rivals`, each row is a choice between action 0 and just that other. With `sources`,
        rows share `inputs`, by index.
        """
        self._network.assign(layers)
        for variable in self._optimizer.variables:
            variable.assign(tf.zeros_like(variable))
        # Half of each weight goes into how often its row is drawn, which steadies the gradient.
        root = np.sqrt(weights.astype(np.float64))
        batches = rng.choice(len(actions), (steps, batch_size), p=root / root.sum())
        loss_weights = (root * root.sum() / weights.sum()).astype(np.float32)
        progress = (np.arange(steps) + 1) / steps
        rates = learning_rate * np.minimum(progress * 20, 1.02 - progress)
        rivals = np.full(len(actions), -1) if rivals is None else rivals
        loss = self._run(
            inputs,
            np.arange(len(inputs)) if sources is None else sources,
            actions.astype(np.int64),
            rivals,
            loss_weights,
            batches,
            rates.astype(np.float32),
        )
        return self._network.to_layers(), loss


@dataclasses.dataclass(frozen=True)
class CloningConfig:
    """How a trace's decisions are cloned. The network's default shape is upstream's.

    Attributes:
      ir2vec_vocab_path: What the trace's embeddings came from. With none, they are not used.
      max_frame_growth, all_functions: The limits of an inlining network that train_bc saves.
    """

    hidden: Sequence[int] = (40, 40, 20)
    scaling: ScalingKind = "quantile"
    steps: int = 3000
    batch_size: int = 256
    learning_rate: float = 3e-3
    vocabulary_dir: str = ""
    ir2vec_vocab_path: str | None = None
    max_frame_growth: int = Safety.max_frame_growth
    all_functions: bool = False


def clone_episodes(
    episodes: Sequence[Episode],
    spec: Spec,
    config: CloningConfig,
    rng: np.random.Generator,
    scaling: Scaling | None = None,
) -> tuple[Network, float]:
    """Returns a network that imitates `episodes`, and the share of the actions it repeats."""
    episodes = [episode for episode in episodes if len(episode)]
    if not episodes:
        raise TrainingError(
            "There are no decisions to clone. Use an optimised build whose functions call others."
        )
    observations = np.concatenate([episode.observations_for(spec) for episode in episodes])
    actions = np.concatenate([episode.actions for episode in episodes])
    scaling = scaling or Scaling.fit(config.scaling, observations)
    network = Network.initial(spec, scaling, config.hidden, int(rng.integers(2**32)))
    layers, _ = Cloner(network.layers).fit(
        network.layers,
        scaling(observations),
        actions,
        np.ones(len(actions)),
        steps=config.steps,
        batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        rng=rng,
    )
    network = dataclasses.replace(network, layers=layers)
    return network, float(np.mean(network.decide(observations) == actions))
