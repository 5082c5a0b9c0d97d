"""Exports a network as plain C++, in the form of the models that LLVM lowers through EmitC."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError, SpecMismatchError
from compiler_opt.policy import ir2vec
from compiler_opt.policy.built_in import why_not_built_in
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy

FILE_NAME = "model.inc"
# What selects the model among those that an LLVM was built with.
MODEL_NAME = "compiler-opt"

# Each mirrors Scaling.__call__, for one feature.
_SCALE = {
    "linear": """
  static void scale(int I, float X, float *Inputs) {
    Inputs[I] = (X - Table[I][0]) * Table[I][1];
  }""",
    "log": """
  static void scale(int I, float X, float *Inputs) {
    // log(Y) is 2 atanh((Y - 1) / (Y + 1)), whose series is short if Y < 2.
    double Y = 1 + double(X < 0 ? -X : X), Log = 0;
    for (; Y >= 2; Y /= 2)
      Log += 0.6931471805599453;
    double Z = (Y - 1) / (Y + 1), Term = 2 * Z;
    for (int N = 1; N < 32; N += 2, Term *= Z * Z)
      Log += Term / N;
    X = static_cast<float>(X < 0 ? -Log : Log);
    Inputs[I] = (X - Table[I][0]) * Table[I][1];
  }""",
    "quantile": """
  static void scale(int I, float X, float *Inputs) {
    int Rank = 0;
    for (float Boundary : Table[I])
      Rank += Boundary <= X;
    Inputs[I] = Shares[Rank];
    Inputs[NumFeatures + I] = Roots[Rank];
    Inputs[2 * NumFeatures + I] = Shares[Rank] * Shares[Rank];
  }""",
}


def _braced(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _initialiser(array: np.ndarray) -> str:
    if array.ndim == 0:
        return np.format_float_scientific(np.float32(array), trim="0") + "f"
    return _braced(map(_initialiser, array))


def _constant(declaration: str, initialiser: str) -> str:
    lines = textwrap.wrap(initialiser, 74, break_long_words=False, break_on_hyphens=False)
    return "\n      ".join([f"  static constexpr {declaration} =", *lines]) + ";"


def _places(features: Sequence[str], dimensions: int) -> str:
    """Returns where each feature is among the embeddings, or -1 for one that is a whole number."""
    elements = map(ir2vec.element_of, features)
    return _braced(
        str(ir2vec.TENSORS.index(each[0]) * dimensions + each[1] if each else -1)
        for each in elements
    )


def _source(network: Network, dimensions: int) -> str:
    scaling = network.scaling
    arrays = {"Table": scaling.table}
    if scaling.kind == "quantile":
        count = scaling.table.shape[1]
        shares = np.arange(count + 1, dtype=np.float32) / np.float32(count)
        arrays |= {"Shares": shares, "Roots": np.sqrt(shares)}
    steps, last = [], len(network.layers)
    for n, (kernel, bias) in enumerate(network.layers, 1):
        arrays |= {f"Kernel{n}": kernel, f"Bias{n}": bias}
        relu = "true" if n < last else "false"
        steps.append(f"float Values{n}[{len(bias)}];")
        steps.append(f"dense(Values{n - 1}, Kernel{n}, Bias{n}, /*Relu=*/{relu}, Values{n});")
    steps.append(f"return Values{last}[1] > Values{last}[0];")
    constants = [_constant("const char *Names[]", _braced(map(json.dumps, network.spec.features)))]
    constants.append(_constant("int Places[]", _places(network.spec.features, dimensions)))
    for name, array in arrays.items():
        shape = "".join(f"[{size}]" for size in array.shape)
        constants.append(_constant(f"float {name}{shape}", _initialiser(array)))
    text = Path(__file__).with_name(FILE_NAME).read_text(encoding="utf-8")
    for name, value in {
        "WIDTH": scaling.width,
        "NUM_FEATURES": len(network.spec.features),
        "DIMENSIONS": dimensions,
        "STEPS": ir2vec.STEPS,
        "LAYERS": "\n".join(f"    {step}" for step in steps),
        "SCALE": _SCALE[scaling.kind].lstrip("\n"),
        "CONSTANTS": "\n".join(constants),
    }.items():
        text = text.replace(f"@{name}@", str(value))
    return text


def write_emitc_model(policy: Policy, folder: Path) -> None:
    """Writes `model.inc`, which needs no other file and no library."""
    if reason := why_not_built_in(policy):
        raise SpecMismatchError(f"The policy cannot be built into LLVM: {reason}. Distil it first.")
    assert policy.network is not None
    dimensions = policy.ir2vec.dimensions if policy.ir2vec else 0
    files.write_text(folder / FILE_NAME, _source(policy.network, dimensions))


def check_folder(folder: Path) -> None:
    path = str(folder.absolute())
    if "," in path or ";" in path:
        raise ConfigError(
            f"LLVM's build would split {path} at its comma or semicolon. Choose an --output_dir "
            "whose path has neither."
        )


def cmake_option(folder: Path) -> str:
    """Returns what to configure LLVM with, given the folder of a `model.inc`."""
    return f"-DLLVM_MLGO_MODELS={MODEL_NAME},{folder.absolute() / FILE_NAME},inliner"
