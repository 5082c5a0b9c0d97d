"""Compiles a SavedModel ahead of time, and says how LLVM's build takes either form."""

from __future__ import annotations

import os
import re
import sysconfig
import tempfile
from pathlib import Path

import tensorflow as tf
from tensorflow.python.tools import saved_model_aot_compile, saved_model_utils

from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError, FormatError
from compiler_opt.export.mlgo_model import quietly
from compiler_opt.export.saved_model import SIGNATURE

NAME = "InlinerSizeModel"


def check_triple(triple: str) -> None:
    """TensorFlow aborts the process on a processor that it was built without."""
    if not re.fullmatch(r"(x86_64|aarch64|arm64)(-[\w.]+)+", triple):
        raise ConfigError(
            f"Cannot compile a model for {triple!r}. --target_triple is the machine that the "
            "compiler will run on: an x86_64 or aarch64 one, such as aarch64-unknown-linux-gnu."
        )


def compile_ahead_of_time(model: Path, output_dir: Path, triple: str) -> None:
    """Writes the header and the object that LLVM's build would make of the SavedModel `model`."""
    check_triple(triple)
    model, before = model.absolute(), os.getcwd()
    with tempfile.TemporaryDirectory() as scratch:
        # The prefix goes into a symbol's name, and may hold no space, so it is a relative one.
        os.chdir(scratch)
        try:
            with quietly():
                saved_model_aot_compile.aot_compile_cpu_meta_graph_def(
                    checkpoint_path=str(model / "variables" / "variables"),
                    meta_graph_def=saved_model_utils.get_meta_graph_def(str(model), "serve"),
                    output_prefix=f"./{NAME}",
                    signature_def_key=SIGNATURE,
                    cpp_class=f"llvm::{NAME}",
                    target_triple=triple,
                    target_cpu="",
                )
        except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
            cause = str(error).strip().partition("\n")[0][:300]
            raise FormatError(
                f"Cannot compile the SavedModel for {triple} ({cause}). Check it and the triple."
            ) from error
        finally:
            os.chdir(before)
        for name in (f"{NAME}.h", f"{NAME}.o"):
            files.write_bytes(output_dir / name, Path(scratch, name).read_bytes())


def cmake_options(folder: Path, compiled: bool) -> list[str]:
    """Returns what to configure LLVM with, given a SavedModel's folder or a `compiled` one's."""
    folder = folder.absolute()
    options = {"TENSORFLOW_AOT_PATH": str(Path(tf.__file__).parent)}
    if compiled:
        options[f"LLVM_OVERRIDE_MODEL_HEADER_{NAME.upper()}"] = str(folder / f"{NAME}.h")
        options[f"LLVM_OVERRIDE_MODEL_OBJECT_{NAME.upper()}"] = str(folder / f"{NAME}.o")
    else:
        scripts = Path(sysconfig.get_path("scripts"))
        options["TENSORFLOW_AOT_COMPILER"] = str(scripts / "saved_model_cli")
        options["LLVM_INLINER_MODEL_PATH"] = str(folder)
    # Or else the build makes up a register allocation model, with whichever Python it finds.
    options["LLVM_RAEVICT_MODEL_PATH"] = "none"
    return [f"-D{name}={value}" for name, value in options.items()]
