"""Inlining's part of the plugin's logs. Protocol.h is the other end."""

from __future__ import annotations

import dataclasses
import functools
import os

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.request import InlinerFlag, Request
from compiler_opt.compiler.server import serving
from compiler_opt.compiler.tables import Table
from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.core.spec import Spec
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.policy import ir2vec

DECISION = np.dtype(
    [
        *[(name, "u8") for name in ("site", "caller", "callee")],
        ("rank", "u4"),
        *[(name, "u1") for name in ("action", "inlined", "unprompted", "is_free")],
    ]
)
# Rows of IR2Native's features: the caller's, and the callee's if this was its last use, else -1.
INLINING = np.dtype([("decision", "i4"), ("before", "i4"), ("after", "i4"), ("removed", "i4")])
BODY = np.dtype([("key", "u8"), ("row", "i8")])


@dataclasses.dataclass(frozen=True, eq=False)
class EstimatorFeatures:
    """IR2Native's view of the functions as inlining went on, if the mode asked for it.

    Attributes:
      rows: int32 [rows, names], which the records below refer to.
      inlinings: An INLINING record for each decision that was carried out.
      first, last: BODY records of the module's functions, before and after all inlining.
    """

    names: tuple[str, ...]
    rows: np.ndarray
    inlinings: np.ndarray
    first: np.ndarray
    last: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """One compile's DECISION records, and the features that each was taken on."""

    feature_names: tuple[str, ...]
    decisions: np.ndarray
    observations: np.ndarray
    estimator: EstimatorFeatures

    @property
    def actions(self) -> np.ndarray:
        return self.decisions["action"].astype(np.int64)

    def observations_for(self, spec: Spec) -> np.ndarray:
        # At -O0 the plugin is never asked, and so names no features.
        if not self.feature_names:
            return np.zeros((0, len(spec.features)), np.int64)
        return self.observations[:, [self.feature_names.index(name) for name in spec.features]]


def read_log(message: wire.Message) -> Log:
    names, counted = message.words(Table.INLINING_FEATURES), message.words(Table.IR2NATIVE_FEATURES)
    decisions = message.array(Table.INLINING_DECISIONS, DECISION)
    return Log(
        names,
        decisions,
        message.array(Table.INLINING_OBSERVATIONS, np.int64).reshape(len(decisions), len(names)),
        EstimatorFeatures(
            counted,
            message.array(Table.IR2NATIVE_ROWS, np.int32).reshape(
                -1 if counted else 0, len(counted)
            ),
            message.array(Table.IR2NATIVE_INLININGS, INLINING),
            message.array(Table.IR2NATIVE_FIRST, BODY),
            message.array(Table.IR2NATIVE_LAST, BODY),
        ),
    )


@functools.cache
def feature_names(toolchain: Toolchain, mode: InlinerFlag) -> tuple[str, ...]:
    """Returns the features that the plugin offers in `mode`, by loading it into the compiler."""
    try:
        with serving(toolchain, ["-Oz", "-c", "-x", "c", os.devnull]) as server:
            names = read_log(
                server.compile(Request(inliner=mode | InlinerFlag.LOG_DECISIONS))[1]
            ).feature_names
    except ProcessError as error:
        raise ToolchainError(
            f"{toolchain.clang} cannot load the inliner plugin. It may be linked statically, or "
            f"differ from its headers. {install_hint(toolchain.major)}\n{error}"
        ) from error
    if not names:
        raise ToolchainError(f"{toolchain.clang} ignores the inliner plugin. {install_hint()}")
    return names


def mode_for(toolchain: Toolchain, spec: Spec) -> InlinerFlag:
    """Returns the cheapest mode that offers the features of `spec`."""
    # A policy on LLVM's features alone goes through LLVM's advisor, as it would if built in. Only
    # that one has embeddings.
    modes = [InlinerFlag.STANDARD] + [InlinerFlag.EXTENDED] * (not ir2vec.reads_embeddings(spec))
    spec = dataclasses.replace(spec, features=ir2vec.scalars(spec.features))
    for mode in modes:
        if set(spec.features) <= set(feature_names(toolchain, mode)):
            return mode
    spec.columns_in(
        feature_names(toolchain, InlinerFlag.STANDARD | InlinerFlag.EXTENDED),
        f"the plugin for clang {toolchain.version}",
        "Use the LLVM and the compiler-opt that it was trained with, or retrain with these.",
    )
    return InlinerFlag.STANDARD | InlinerFlag.EXTENDED
