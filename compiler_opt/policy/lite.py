"""Runs a policy that ml-compiler-opt saved, through LiteRT."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules

MODEL = "model.tflite"
OUTPUT_SPEC = "output_spec.json"
COLLECT_POLICY = "saved_collect_policy"
LOGITS = "CategoricalProjectionNetwork_logits"

# tf-agents adds these to every policy's inputs, and LLVM leaves them at zero.
_TIME_STEP = ("discount", "reward", "step_type")
_PROBE_ROWS = 256
# The margin that stands in for logits where a model gives only its decision.
_CERTAIN = 30.0


@dataclasses.dataclass(frozen=True, eq=False)
class LitePolicy:
    """Answers as a Policy does, but has no weights to read.

    So it steers the compiler through the interactive channel, and must be distilled for the rest.
    """

    spec: Spec
    model: bytes = dataclasses.field(repr=False)
    output: str
    output_is_logits: bool
    rules: Rules = dataclasses.field(default_factory=Rules)
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def decide(self, observations: np.ndarray) -> np.ndarray:
        return self.logits(observations).argmax(axis=1)

    def logits(self, observations: np.ndarray) -> np.ndarray:
        interpreter = _interpreter(self.model)
        inputs = _inputs(interpreter)
        output = _outputs(interpreter)[self.output]["index"]
        zeros = [(d["index"], np.zeros(d["shape"], d["dtype"])) for d in inputs.values()]
        for index, zero in zeros:
            interpreter.set_tensor(index, zero)
        fed = [inputs[name] for name in self.spec.features]
        logits = np.zeros((len(observations), len(self.spec.actions)), np.float32)
        for row, values in zip(logits, observations.tolist(), strict=True):
            for details, value in zip(fed, values, strict=True):
                interpreter.tensor(details["index"])()[...] = value
            interpreter.invoke()
            answer = interpreter.get_tensor(output).ravel()
            if self.output_is_logits:
                row[:] = answer
            else:
                row[int(answer[0] != 0)] = _CERTAIN
        return logits


AnyPolicy = Policy | LitePolicy


def with_weights(policy: AnyPolicy) -> Policy:
    if isinstance(policy, LitePolicy):
        raise SpecMismatchError(
            "This needs the policy's weights, and one saved by ml-compiler-opt can only be run. "
            "Convert it first: export_policy --format=saved_model --data_path=CORPUS."
        )
    return policy


@functools.lru_cache(maxsize=2)
def _interpreter(model: bytes) -> Any:
    from ai_edge_litert import interpreter as litert

    # The default delegate announces itself on every start, and gains nothing on so small a model.
    plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert.Interpreter(model_content=model, experimental_op_resolver_type=plain)
    interpreter.allocate_tensors()
    return interpreter


def _inputs(interpreter: Any) -> dict[str, Any]:
    return {
        details["name"].removeprefix("action_").removesuffix(":0"): details
        for details in interpreter.get_input_details()
    }


def _outputs(interpreter: Any) -> dict[str, Any]:
    return {details["name"]: details for details in interpreter.get_output_details()}


def read_lite_policy(folder: Path, model: bytes, like: Spec) -> LitePolicy:
    """Returns the policy that `model` and the folder's output_spec.json describe.

    `like` gives the problem and its actions. Its features are kept only if they sway the model:
    upstream's policies take the heuristic's answer, which not every compiler offers, and drop it.
    """
    decision = f"{like.problem}_decision"
    try:
        interpreter = _interpreter(model)
        outputs = _outputs(interpreter)
        tensors = dict.fromkeys([decision], next(iter(outputs)))
        if len(outputs) > 1 or (folder / OUTPUT_SPEC).exists():
            tensors = {
                entry["logging_name"]: "{name}:{port}".format_map(entry["tensor_spec"])
                for entry in json.loads((folder / OUTPUT_SPEC).read_bytes())
            }
        if decision not in tensors:
            raise SpecMismatchError(
                f"{folder} is a policy for {next(iter(tensors))}, and this needs {decision}."
            )
        # A collect policy samples its decision, so its logits are what it stands for.
        output = tensors.get(LOGITS, tensors[decision])
        if len(outputs) == 1:
            (output,) = outputs
        inputs = {n: d for n, d in _inputs(interpreter).items() if n not in _TIME_STEP}
        for name, details in inputs.items():
            if np.prod(details["shape"]) != 1:
                raise SpecMismatchError(
                    f"The policy in {folder} takes {name!r}, which is not a single number. Use a "
                    "policy trained on LLVM's 38 features, or train with ir2vec_vocab_path here."
                )

        def on(features: list[str]) -> LitePolicy:
            spec = Spec(like.problem, tuple(features), like.actions)
            return LitePolicy(spec, model, output, LOGITS in tensors)

        needed = sorted(inputs.keys() - set(like.features))
        whole, lean = on([*needed, *sorted(inputs.keys() - set(needed))]), on(needed)
        rng = np.random.default_rng(0)
        rows = np.expm1(rng.exponential(2, (_PROBE_ROWS, len(inputs)))).astype(np.int64)
        rows[:, len(needed) :] = 1
        same = np.array_equal(whole.logits(rows), lean.logits(rows[:, : len(needed)]))
        return lean if same else whole
    except (OSError, ValueError, RuntimeError, KeyError, TypeError, StopIteration) as error:
        raise FormatError(
            f"Cannot run the policy in {folder} ({type(error).__name__}: {error}). It needs a "
            f"whole {MODEL} and the {OUTPUT_SPEC} that was saved with it."
        ) from error
