"""Exports a policy as a SavedModel with the signature that LLVM's build expects."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tf_agents.trajectories import policy_step
from tf_agents.trajectories.time_step import TimeStep

from compiler_opt.core import files
from compiler_opt.export import upstream_network
from compiler_opt.policy import ir2vec, lite, store
from compiler_opt.policy.built_in import why_not_built_in
from compiler_opt.policy.inlining import PROBLEM
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling

SIGNATURE = "action"
POLICY_SPECS = "policy_specs.pbtxt"


def _scale(scaling: Scaling, values: Any) -> Any:
    """Mirrors Scaling.__call__, for one row of features or a batch."""
    if scaling.kind == "quantile":
        at_or_below = tf.cast(scaling.table <= tf.expand_dims(values, -1), tf.float32)
        share = tf.reduce_sum(at_or_below, axis=-1) / scaling.table.shape[1]
        return tf.concat([share, tf.sqrt(share), share * share], axis=-1)
    if scaling.kind == "log":
        magnitude = tf.math.log(1 + tf.abs(values))
        values = tf.where(values < 0, -magnitude, magnitude)
    return (values - scaling.table[:, 0]) * scaling.table[:, 1]


def _logits(network: Network, values: Any) -> Any:
    for index, (kernel, bias) in enumerate(network.layers):
        values = tf.matmul(tf.nn.relu(values) if index else values, kernel) + bias
    return values


def input_specs(policy: Policy, batch: Sequence[int | None]) -> dict[str, Any]:
    """Returns a number for each feature, and a tensor for each embedding, in that shape."""
    dtype = tf.int64 if policy.spec.problem == PROBLEM else tf.float32
    specs = {n: tf.TensorSpec(batch, dtype, n) for n in ir2vec.scalars(policy.spec.features)}
    if policy.ir2vec:
        shape = [*batch, policy.ir2vec.dimensions]
        specs |= {name: tf.TensorSpec(shape, tf.float32, name) for name in ir2vec.TENSORS}
    return specs


def _rows(network: Network, inputs: Mapping[str, Any]) -> Any:
    """Returns a batch of raw features, in the network's order."""
    names = list(ir2vec.scalars(network.spec.features))
    parts = [tf.cast(tf.stack([inputs[name] for name in names], axis=1), tf.float32)]
    for tensor in (name for name in ir2vec.TENSORS if name in inputs):
        names += ir2vec.elements(tensor, inputs[tensor].shape[-1])
        parts.append(tf.cast(tf.cast(inputs[tensor] * ir2vec.STEPS, tf.int32), tf.float32))
    if len(parts) == 1:
        return parts[0]
    order = [names.index(name) for name in network.spec.features]
    return tf.gather(tf.concat(parts, axis=1), order, axis=1)


def _as_tf_agents_policy(policy: Policy, network: Network, sample: bool) -> Any:
    """Returns what tf-agents' `policy_loader`, and so ml-compiler-opt, expects in a SavedModel.

    `action` is the policy itself. `model_variables` are there only to be copied, by a warm start.
    """

    def action(time_step: Any, policy_state: Any = ()) -> Any:
        logits = _logits(network, _scale(network.scaling, _rows(network, time_step.observation)))
        if not sample:
            return policy_step.PolicyStep(tf.argmax(logits, axis=1), (), ())
        drawn = tf.random.categorical(logits, 1)[:, 0]
        return policy_step.PolicyStep(drawn, (), {"dist_params": {"logits": logits}})

    def batch(name: str, dtype: Any) -> Any:
        return tf.TensorSpec([None], dtype, name)

    features = input_specs(policy, [None])
    numbers = batch("reward", tf.float32), batch("discount", tf.float32)
    model = tf.Module()
    model.action = tf.function(action, autograph=False)
    model.action.get_concrete_function(
        TimeStep(batch("step_type", tf.int32), *numbers, features), ()
    )
    layers = (
        upstream_network.layers(network) if network.scaling.kind == "quantile" else network.layers
    )
    model.model_variables = [tf.Variable(array) for layer in layers for array in layer]
    return model


def _refuse_compilation(decision: Any) -> Any:
    """LLVM's build would take the model and feed it too little. XLA has no strings, so it stops."""
    text = tf.strings.as_string(decision, name="use_export_policy_to_build_this_into_llvm")
    return tf.strings.to_number(text, tf.int64)


def write_saved_model(policy: Policy, folder: Path, sample: bool = False) -> None:
    """Writes the network as a SavedModel, with our manifest and weights beside it.

    The signature takes one [1] input per feature and returns `<problem>_decision`. With
    `sample`, that is drawn from the logits, which are returned too.
    """
    network = policy.network
    assert network is not None
    inputs = input_specs(policy, [1])

    @tf.function(autograph=False)
    def action(features: Mapping[str, Any]) -> dict[str, Any]:
        values = _logits(network, _scale(network.scaling, _rows(network, features)[0])[None])
        name = f"{policy.spec.problem}_decision"
        if sample:
            return {name: tf.random.categorical(values, 1)[:, 0], lite.LOGITS: values}
        decision = tf.argmax(values, axis=1)
        if policy.spec.problem == PROBLEM and why_not_built_in(policy):
            decision = _refuse_compilation(decision)
        return {name: decision}

    with tempfile.TemporaryDirectory() as scratch:
        signatures = {SIGNATURE: action.get_concrete_function(inputs)}
        is_built_in = policy.spec.problem == PROBLEM and not why_not_built_in(policy)
        model = _as_tf_agents_policy(policy, network, sample) if is_built_in else tf.Module()
        try:
            tf.saved_model.save(model, scratch, signatures)
        except tf.errors.OpError as error:
            raise OSError(f"Cannot write a SavedModel in {scratch}: {error.message}") from error
        # They would describe the policy that was here before.
        for stale in ("saved_model.pb", lite.MODEL, lite.OUTPUT_SPEC, POLICY_SPECS):
            (folder / stale).unlink(missing_ok=True)
        # It goes first, since it is what shows the other files to be ours.
        store.save_policy(policy, folder)
        for source in sorted(Path(scratch).rglob("*")):
            if source.is_file():
                with files.replacing(folder / source.relative_to(scratch)) as partial:
                    shutil.copyfile(source, partial)
