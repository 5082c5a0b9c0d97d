"""A Policy's network as tf-agents sees it. Inputs are scaled beforehand, in NumPy."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.networks import network
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import time_step, trajectory

from compiler_opt.core.errors import TrainingError
from compiler_opt.policy.network import MASKED_LOGIT, Layer

DIVERGED = (
    "The loss became NaN or infinite. The last good policy, if any, is kept. Train with a lower "
    "learning rate, in another --root_dir."
)

# One thread leaves the cores to the compilers, and makes sums, and so training, reproducible.
# It can only be set before TensorFlow's first operation.
with contextlib.suppress(RuntimeError):
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)


class Mlp(network.Network):
    """A ReLU network over observations {"inputs": floats, "mask": allowed actions}.

    `output` is "logits", "distribution" or "value".
    """

    def __init__(self, layers: Sequence[Layer], num_actions: int, output: str, name: str) -> None:
        spec = {
            "inputs": tf.TensorSpec([len(layers[0][0])], tf.float32),
            "mask": tf.TensorSpec([num_actions], tf.bool),
        }
        super().__init__(input_tensor_spec=spec, state_spec=(), name=name)
        self._output = output
        self._num_actions = num_actions
        self._dense = [
            tf.keras.layers.Dense(
                len(bias), "relu" if index < len(layers) - 1 else None, name=f"{name}{index}"
            )
            for index, (_, bias) in enumerate(layers)
        ]
        self.create_variables()
        self.assign(layers)

    def call(
        self, observation: Any, step_type: Any = (), network_state: Any = (), training: bool = False
    ) -> Any:
        values = observation["inputs"]
        for dense in self._dense:
            values = dense(values)
        if self._output == "value":
            return values[..., 0], network_state
        logits = tf.where(observation["mask"], values, MASKED_LOGIT)
        if self._output == "distribution":
            return tfp.distributions.Categorical(logits, dtype=tf.int64), network_state
        return logits, network_state

    @property
    def time_step_spec(self) -> Any:
        return time_step.time_step_spec(self.input_tensor_spec)

    @property
    def action_spec(self) -> Any:
        return tensor_spec.BoundedTensorSpec([], tf.int64, 0, self._num_actions - 1)

    def assign(self, layers: Sequence[Layer]) -> None:
        for dense, layer in zip(self._dense, layers, strict=True):
            dense.set_weights(list(layer))

    def to_layers(self) -> tuple[Layer, ...]:
        layers = tuple((dense.kernel.numpy(), dense.bias.numpy()) for dense in self._dense)
        if not all(np.isfinite(array).all() for layer in layers for array in layer):
            raise TrainingError(DIVERGED)
        return layers


def steps_as_trajectory(inputs: Any, mask: Any, actions: Any, policy_info: Any = ()) -> Any:
    """Wraps unrelated steps, whose rewards are already accounted for, for an agent's `train`."""
    middle = tf.fill(tf.shape(actions), time_step.StepType.MID)
    zeros = tf.zeros(tf.shape(actions))
    observation = {"inputs": inputs, "mask": mask}
    return trajectory.Trajectory(middle, observation, actions, policy_info, middle, zeros, zeros)


def training_graph(steps: Callable[..., Any], signature: Sequence[Any]) -> Callable[..., float]:
    """Compiles `steps`, which return their loss. tf-agents checks that inside the graph."""
    graph = tf.function(steps, input_signature=signature, autograph=False)

    def run(*arguments: Any) -> float:
        try:
            return float(graph(*arguments))
        except tf.errors.InvalidArgumentError as error:
            if not re.search(r"Tensor had .*(NaN|Inf)", error.message):
                raise
            raise TrainingError(DIVERGED) from error

    return run


def mean_over_steps(train: Callable[[Any], Any], count: Any) -> Any:
    """Runs `train(step)` in one graph loop and returns its mean loss.

    AutoGraph would write this loop too, but takes seconds to convert tf-agents on the way.
    """
    _, total = tf.while_loop(
        lambda step, _: step < count,
        lambda step, total: (step + 1, total + train(step)),
        (0, 0.0),
        parallel_iterations=1,
    )
    return total / tf.cast(count, tf.float32)


def save_variables(prefix: str, variables: Sequence[Any]) -> dict[str, np.ndarray]:
    return {f"{prefix}{index}": np.array(v.numpy()) for index, v in enumerate(variables)}


def restore_variables(prefix: str, variables: Sequence[Any], state: Mapping[str, Any]) -> None:
    for index, variable in enumerate(variables):
        variable.assign(state[f"{prefix}{index}"])
