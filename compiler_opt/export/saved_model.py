"""Exports a policy as a SavedModel with the signature that LLVM's build expects."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from compiler_opt.core import files
from compiler_opt.decisions.inlining.built_in import why_not_built_in
from compiler_opt.decisions.inlining.spec import PROBLEM
from compiler_opt.policy import lite, store
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling

SIGNATURE = "action"
POLICY_SPECS = "policy_specs.pbtxt"


def _scale(scaling: Scaling, values: Any) -> Any:
    """Mirrors Scaling.__call__, for one row of features."""
    if scaling.kind == "quantile":
        at_or_below = tf.cast(scaling.table <= values[:, None], tf.float32)
        share = tf.reduce_sum(at_or_below, axis=1) / scaling.table.shape[1]
        return tf.concat([share, tf.sqrt(share), share * share], axis=0)
    if scaling.kind == "log":
        magnitude = tf.math.log(1 + tf.abs(values))
        values = tf.where(values < 0, -magnitude, magnitude)
    return (values - scaling.table[:, 0]) * scaling.table[:, 1]


def _refuse_compilation(decision: Any) -> Any:
    """LLVM's build would take the model and feed it too little. XLA has no strings, so it stops."""
    text = tf.strings.as_string(decision, name="use_export_policy_to_build_this_into_llvm")
    return tf.strings.to_number(text, tf.int64)


def write_saved_model(policy: Policy, folder: Path, sample: bool = False) -> None:
    """Writes the network as a SavedModel, with our manifest and weights beside it.

    The signature takes one [1] input per feature and returns `<problem>_decision`. With
    `sample`, that is drawn from the logits, which are returned too.
    """
    dtype = tf.int64 if policy.spec.problem == PROBLEM else tf.float32
    inputs = {name: tf.TensorSpec([1], dtype, name) for name in policy.spec.features}

    @tf.function(autograph=False)
    def action(features: Mapping[str, Any]) -> dict[str, Any]:
        row = tf.concat([features[name] for name in policy.spec.features], axis=0)
        values = _scale(policy.scaling, tf.cast(row, tf.float32))[None]
        for index, (kernel, bias) in enumerate(policy.layers):
            values = tf.matmul(tf.nn.relu(values) if index else values, kernel) + bias
        name = f"{policy.spec.problem}_decision"
        if sample:
            return {name: tf.random.categorical(values, 1)[:, 0], lite.LOGITS: values}
        decision = tf.argmax(values, axis=1)
        if policy.spec.problem == PROBLEM and why_not_built_in(policy):
            decision = _refuse_compilation(decision)
        return {name: decision}

    with tempfile.TemporaryDirectory() as scratch:
        signatures = {SIGNATURE: action.get_concrete_function(inputs)}
        try:
            tf.saved_model.save(tf.Module(), scratch, signatures)
        except tf.errors.OpError as error:
            raise OSError(f"Cannot write a SavedModel in {scratch}: {error.message}") from error
        # They would describe the policy that was here before.
        for stale in (lite.MODEL, lite.OUTPUT_SPEC, POLICY_SPECS):
            (folder / stale).unlink(missing_ok=True)
        for source in sorted(Path(scratch).rglob("*")):
            if source.is_file():
                with files.replacing(folder / source.relative_to(scratch)) as partial:
                    shutil.copyfile(source, partial)
    store.save_policy(policy, folder)
