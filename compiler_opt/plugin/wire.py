"""The bytes that pass between Python and the inliner plugin.

Both ways it is a series of arrays in the host's byte order, each led by its length in bytes. The
two ends are always built from one release, so nothing here is versioned.
"""

from __future__ import annotations

import dataclasses
import enum
import struct
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from compiler_opt.policy.policy import Overrides, Policy

DECISION = np.dtype(
    [("site", "u8"), ("caller", "u8"), ("callee", "u8"), ("action", "u4"), ("inlined", "u4")]
)
FUNCTION = np.dtype([("key", "u8"), ("fingerprint", "u8"), ("linkage", "u8")])
REFERENCE = np.dtype([("user", "u8"), ("used", "u8")])
# Rows of a log's shapes: the caller's, and the callee's if this call was its last use, else -1.
INLINING = np.dtype([("decision", "i4"), ("before", "i4"), ("after", "i4"), ("removed", "i4")])
BODY = np.dtype([("key", "u8"), ("shape", "i8")])

_LENGTH = struct.Struct("=Q")
_SCALINGS = ("linear", "log", "quantile")


class Mode(enum.IntFlag):
    """Request::Flag, in Request.h."""

    STANDARD = 1
    EXTENDED = 2
    SAMPLE = 4
    LOG_DECISIONS = 8
    LOG_FUNCTIONS = 16
    LOG_SHAPES = 32
    SKIP_CODE_GENERATION = 64


class Linkage(enum.IntEnum):
    """Log::Kind, in Log.h."""

    OWN = 0
    SHARED = 1
    IMPORTED = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Shapes:
    """What functions looked like as inlining went on. It is empty without Mode.LOG_SHAPES.

    Attributes:
      rows: int32 [shapes, names], which the records below refer to.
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
    """What one compile reported: Log, in Log.h."""

    feature_names: tuple[str, ...]
    decisions: np.ndarray
    observations: np.ndarray
    functions: np.ndarray
    function_names: list[bytes]
    references: np.ndarray
    shapes: Shapes


def encode_request(
    policy: Policy | None,
    mode: Mode,
    *,
    seed: int = 0,
    overrides: Overrides | None = None,
    known_functions: Collection[int] = (),
) -> bytes:
    """Encodes a request. `overrides` take the place of the policy's own."""
    if overrides is None:
        overrides = policy.overrides if policy else Overrides()
    layers = policy.layers if policy else ()
    scaling = _SCALINGS.index(policy.scaling.kind) if policy else 0
    parts = [
        np.array([mode, seed % 2**64, scaling, len(layers)], np.uint64).tobytes(),
        " ".join(policy.spec.features).encode() if policy else b"",
        policy.scaling.table.astype(np.float32).tobytes() if policy else b"",
        *(array.astype(np.float32).tobytes() for layer in layers for array in layer),
        *_encode_rules(overrides.sites),
        *_encode_rules(overrides.callees),
        np.sort(np.fromiter(known_functions, np.uint64)).tobytes(),
    ]
    return b"".join(_LENGTH.pack(len(part)) + part for part in parts)


def _encode_rules(rules: Mapping[int, bool]) -> tuple[bytes, bytes]:
    keys = np.fromiter(rules.keys(), np.uint64)
    order = np.argsort(keys)
    return keys[order].tobytes(), np.fromiter(rules.values(), np.uint8)[order].tobytes()


def decode_log(content: bytes) -> Log:
    """Decodes a log; raises ValueError if it is cut short."""
    names, decisions, observations, functions, function_names, references, *rest = _arrays(content)
    feature_names = tuple(bytes(names).decode().split())
    rows = np.frombuffer(decisions, DECISION)
    log = Log(
        feature_names,
        rows,
        np.frombuffer(observations, np.int64).reshape(len(rows), len(feature_names)),
        np.frombuffer(functions, FUNCTION),
        bytes(function_names).split(b"\0") if len(functions) else [],
        np.frombuffer(references, REFERENCE),
        _decode_shapes(rest),
    )
    if len(log.function_names) != len(log.functions):
        raise ValueError("the functions and their names differ in number")
    return log


def _decode_shapes(arrays: list[memoryview]) -> Shapes:
    words, counts, inlinings, first, last = arrays
    names = tuple(bytes(words).decode().split())
    return Shapes(
        names,
        np.frombuffer(counts, np.int32).reshape(-1 if names else 0, len(names)),
        np.frombuffer(inlinings, INLINING),
        np.frombuffer(first, BODY),
        np.frombuffer(last, BODY),
    )


def _arrays(content: bytes) -> Iterator[memoryview]:
    rest = memoryview(content)
    while len(rest) >= _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(rest)[0]
        if end > len(rest):
            raise ValueError("an array is cut short")
        yield rest[_LENGTH.size : end]
        rest = rest[end:]


EMPTY_LOG = decode_log(_LENGTH.pack(0) * 11)
