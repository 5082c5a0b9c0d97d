"""Exports a policy as the folder that LLVM's build and ml-compiler-opt's tools take."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tensorflow.lite.tools import flatbuffer_utils
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import policy_step, time_step, trajectory

from compiler_opt.core import files
from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.export import upstream_network
from compiler_opt.export.saved_model import POLICY_SPECS, SIGNATURE, input_specs, write_saved_model
from compiler_opt.policy import lite, store
from compiler_opt.policy.built_in import why_not_built_in
from compiler_opt.policy.inlining import PROBLEM
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.vocabulary import write_vocabulary

_DECISION = f"{PROBLEM}_decision"


def write_mlgo_model(policy: Policy, folder: Path, sample: bool = False) -> None:
    """Writes a SavedModel, its TFLite form and their specs. With `sample`, a collect policy."""
    if reason := why_not_built_in(policy):
        raise SpecMismatchError(f"The policy cannot be built into LLVM: {reason}. Distil it first.")
    write_saved_model(policy, folder, sample)
    model = _named_for_its_signature(to_tflite(folder))
    files.write_bytes(folder / lite.MODEL, model)

    outputs = tf.lite.Interpreter(model_content=model).get_signature_runner().get_output_details()
    entries = []
    # LLVM takes the first entry for the decision.
    for name, kind in [(_DECISION, "int64_t"), *[(lite.LOGITS, "float")] * sample]:
        tensor, _, port = outputs[name]["name"].rpartition(":")
        shape = outputs[name]["shape"].tolist()
        described = {"name": tensor, "port": int(port), "type": kind, "shape": shape}
        entries.append({"logging_name": name, "tensor_spec": described})
    files.write_text(folder / lite.OUTPUT_SPEC, json.dumps(entries, indent=1) + "\n")

    if policy.network and policy.network.scaling.kind == "quantile" and not sample:
        quantiles = upstream_network.vocabulary(policy.network)
        write_vocabulary(folder / "vocab", upstream_network.FEATURES, quantiles)

    step = time_step.time_step_spec(input_specs(policy, []))
    action = tensor_spec.BoundedTensorSpec([], tf.int64, 0, 1, _DECISION)
    info = {"dist_params": {"logits": tf.TensorSpec([2], name=lite.LOGITS)}} if sample else ()
    data = trajectory.from_transition(step, policy_step.PolicyStep(action, (), info), step)
    with files.replacing(folder / POLICY_SPECS) as partial:
        specs = {"collect_data_spec": data, "policy_state_spec": ()}
        tensor_spec.to_pbtxt_file(str(partial), specs)


def _named_for_its_signature(model: bytes) -> bytes:
    """TensorFlow calls a lone graph `main`, which upstream's strip_tfa_tflite refuses."""
    unpacked = flatbuffer_utils.convert_bytearray_to_object(model)
    unpacked.subgraphs[0].name = SIGNATURE
    return flatbuffer_utils.convert_object_to_bytearray(unpacked)


def write_trained_policy(policy: Policy, root: Path) -> None:
    """Writes `saved_policy/`. For a policy that LLVM can hold, it writes all that upstream does."""
    if policy.network is None:
        store.save_policy(policy, root / "saved_policy")
    elif policy.spec.problem != PROBLEM or why_not_built_in(policy):
        write_saved_model(policy, root / "saved_policy")
    else:
        write_mlgo_model(policy, root / "saved_policy")
        write_mlgo_model(policy, root / lite.COLLECT_POLICY, sample=True)


def to_tflite(folder: Path) -> bytes:
    """Converts the SavedModel in `folder`."""
    try:
        with quietly():
            return tf.lite.TFLiteConverter.from_saved_model(str(folder), [SIGNATURE]).convert()
    except Exception as error:  # The converter has no error type of its own.
        cause = str(error).strip().partition("\n")[0][:300]
        raise FormatError(
            f"Cannot convert the SavedModel in {folder} to TFLite ({cause}). It must be whole, "
            f"and have the signature {SIGNATURE!r}."
        ) from error


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides the progress that TensorFlow's compilers print whatever the log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)
