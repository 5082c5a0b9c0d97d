"""Inlining's part of the plugin's requests and logs. Protocol.h is the other end."""

from __future__ import annotations

import dataclasses
import enum
import functools
import os

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.rule_keys import keyed_rules
from compiler_opt.compiler.server import serving
from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.core.spec import Spec
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules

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


class Mode(enum.IntFlag):
    STANDARD = 1
    EXTENDED = 2
    SAMPLE = 4
    LOG_DECISIONS = 8
    LOG_ESTIMATOR_FEATURES = 16
    SKIP_CODE_GENERATION = 32
    OMIT_FEATURES = 64
    LOG_NAMES = 128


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
    names, counted = message.words("inlining.features"), message.words("ir2native.features")
    decisions = message.array("inlining.decisions", DECISION)
    return Log(
        names,
        decisions,
        message.array("inlining.observations", np.int64).reshape(len(decisions), len(names)),
        EstimatorFeatures(
            counted,
            message.array("ir2native.rows", np.int32).reshape(-1 if counted else 0, len(counted)),
            message.array("ir2native.inlinings", INLINING),
            message.array("ir2native.first", BODY),
            message.array("ir2native.last", BODY),
        ),
    )


def make_request(
    policy: Policy | None, mode: Mode, seed: int | None = None, overrides: Rules | None = None
) -> dict[str, bytes]:
    """With a seed, answers are sampled. `rules` take the place of the policy's own."""
    if overrides is None:
        overrides = policy.rules if policy else Rules()
    request = wire.rules(overrides, policy.safety if policy else None)
    if policy:
        request |= wire.learned(policy)
    if policy and policy.network:
        request |= wire.network("inlining", policy.network)
    if mode & Mode.LOG_NAMES:
        request["named"] = b""
    request["inlining.mode"] = wire.numbers([mode if seed is None else mode | Mode.SAMPLE])
    request["inlining.seed"] = wire.numbers([(seed or 0) % 2**64])
    for name, rules in keyed_rules(overrides).items():
        keys = np.fromiter(rules.keys(), np.uint64)
        order = np.argsort(keys)
        request[f"inlining.{name}.keys"] = keys[order].tobytes()
        request[f"inlining.{name}.actions"] = np.fromiter(rules.values(), np.uint8)[order].tobytes()
    return request


@functools.cache
def feature_names(toolchain: Toolchain, mode: Mode) -> tuple[str, ...]:
    """Returns the features that the plugin offers in `mode`, by loading it into the compiler."""
    try:
        with serving(toolchain, ["-Oz", "-c", "-x", "c", os.devnull]) as server:
            names = read_log(
                server.compile(make_request(None, mode | Mode.LOG_DECISIONS))[1]
            ).feature_names
    except ProcessError as error:
        raise ToolchainError(
            f"{toolchain.clang} cannot load the inliner plugin. It may be linked statically, or "
            f"differ from its headers. {install_hint(toolchain.major)}\n{error}"
        ) from error
    if not names:
        raise ToolchainError(f"{toolchain.clang} ignores the inliner plugin. {install_hint()}")
    return names


def mode_for(toolchain: Toolchain, spec: Spec) -> Mode:
    """Returns the cheapest mode that offers the features of `spec`."""
    # A policy on LLVM's features alone goes through LLVM's advisor, as it would if built in.
    for mode in (Mode.STANDARD, Mode.EXTENDED):
        if set(spec.features) <= set(feature_names(toolchain, mode)):
            return mode
    spec.columns_in(
        feature_names(toolchain, Mode.STANDARD | Mode.EXTENDED),
        f"the plugin for clang {toolchain.version}",
        "Use the LLVM and the compiler-opt that it was trained with, or retrain with these.",
    )
    return Mode.STANDARD | Mode.EXTENDED
