"""Reads the log that a development-mode LLVM writes with -training-log."""

from __future__ import annotations

import collections
import json
import math
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

_TYPES = {
    "float": np.float32,
    "double": np.float64,
    **{f"{u}int{bits}_t": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}
_MAX_LINE_BYTES = 1 << 20
_MAX_ELEMENTS = 1 << 24

# Each tensor's values, [steps, elements], by name.
Columns = dict[str, np.ndarray]


def is_training_log(start: bytes) -> bool:
    """Whether a file that starts so is a log. A TFRecord file starts with a small 8-byte number."""
    return start.lstrip().startswith(b"{") and b"\0" not in start[:8]


def read_training_log(stream: BinaryIO) -> Iterator[tuple[str, Columns, np.ndarray | None]]:
    """Yields each context's name, tensors and scores. Raises ValueError if the log is damaged.

    A step with no outcome scores 0, and with no score in the header there are none.
    """
    try:
        header = json.loads(stream.readline(_MAX_LINE_BYTES))
        step = np.dtype([_field(tensor) for tensor in header["features"]])
        score = np.dtype([_field(header["score"])]) if "score" in header else None
        steps: dict[str, list[bytes]] = collections.defaultdict(list)
        scores: dict[str, list[float]] = collections.defaultdict(list)
        context = ""
        while line := stream.readline(_MAX_LINE_BYTES):
            event = json.loads(line) if line.strip() else None
            if event is None:
                continue
            if "context" in event:
                context = str(event["context"])
            elif "observation" in event:
                steps[context].append(_take(stream, step.itemsize))
                scores[context].append(0.0)
            elif "outcome" in event and score is not None:
                outcome = np.frombuffer(_take(stream, score.itemsize), score)
                scores[context][-1] = float(outcome[0][0][0])
            else:
                raise ValueError(f"unknown event {line[:60]!r}")
    except (KeyError, TypeError, IndexError, OverflowError, RecursionError) as error:
        raise ValueError(f"a header or an event is malformed: {error!r}") from error
    for context, raw in steps.items():
        if raw:
            table = np.frombuffer(b"".join(raw), step)
            columns = {name: table[name] for name in step.names or ()}
            yield context, columns, None if score is None else np.array(scores[context], np.float32)


def _field(tensor: Mapping[str, Any]) -> tuple[str, Any, tuple[int]]:
    elements = math.prod(map(int, tensor["shape"]))
    if not 0 < elements <= _MAX_ELEMENTS:
        raise ValueError(f"tensor {tensor['name']!r} has shape {tensor['shape']}")
    return tensor["name"], _TYPES[tensor["type"]], (elements,)


def _take(stream: BinaryIO, size: int) -> bytes:
    """Tensors are raw bytes, so only their length says where they end."""
    content = stream.read(size + 1)
    if content[size:] != b"\n":
        raise ValueError("a step is cut short")
    return content[:size]
