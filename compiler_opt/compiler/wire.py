"""The bytes that pass between Python and the plugin.

Both ways it is a series of named arrays in the host's byte order. Each name and array is led by its
length in bytes, and an empty name ends the series. The two ends are always built from one release,
so nothing here is versioned.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Mapping

import numpy as np
import numpy.typing as npt

from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.policy.rules import Rule, Rules, files_of

Request = Mapping[str, bytes]

_LENGTH = struct.Struct("=Q")
_SCALINGS = ("linear", "log", "quantile")


class Message(dict[str, bytes]):
    """What one compile reported. An array that it lacks is empty."""

    def array(self, name: str, dtype: npt.DTypeLike) -> np.ndarray:
        return np.frombuffer(self.get(name, b""), dtype)

    def words(self, name: str) -> tuple[str, ...]:
        return tuple(os.fsdecode(self.get(name, b"")).split("\0")[:-1])


def numbers(values: Iterable[int]) -> bytes:
    return np.fromiter(values, np.uint64).tobytes()


def words(values: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{value}\0" for value in values))


def network(kind: str, net: Network) -> dict[str, bytes]:
    """Returns what Request::network reads."""
    parts = {
        "features": words(net.spec.features),
        "actions": words(net.spec.actions),
        "scaling": numbers([_SCALINGS.index(net.scaling.kind)]),
        "table": net.scaling.table.astype(np.float32).tobytes(),
        "layers": numbers([len(net.layers)]),
    }
    for index, layer in enumerate(net.layers):
        for name, array in zip(("kernel", "bias"), layer, strict=True):
            parts[f"{name}{index}"] = array.astype(np.float32).tobytes()
    return {f"{kind}.{name}": content for name, content in parts.items()}


def learned(policy: Policy) -> dict[str, bytes]:
    """Returns the network for functions, the presets and the effort."""
    request = network("functions", policy.functions) if policy.functions else {}
    if policy.effort:
        request["effort"] = numbers([policy.effort])
    if policy.presets:
        request["presets"] = words(policy.presets)
    return request | {f"presets.{name}": _listed(own) for name, own in policy.presets.items()}


def _listed(some: Iterable[Rule]) -> bytes:
    return words(word for rule in some for word in (rule.function, rule.kind, rule.choice))


def rules(rules: Rules, safety: Safety | None) -> dict[str, bytes]:
    """Returns the named rules and the limits, which every kind of decision reads."""
    request: dict[str, bytes] = {}
    if rules.named:
        request |= {"rules": _listed(rules.named), "named": b""}
        request["rules.files"] = words(sorted(files_of(rules.named)))
    if safety:
        request["safety.max_frame_growth"] = numbers([safety.max_frame_growth])
        if safety.keep_fast:
            request |= {"safety.keep_fast": words(safety.keep_fast), "named": b""}
        if safety.all_functions:
            request["safety.all_functions"] = b""
    return request


def encode(arrays: Request) -> bytes:
    parts = [part for name, content in arrays.items() for part in (name.encode(), content)]
    return b"".join(_LENGTH.pack(len(part)) + part for part in [*parts, b""])


def decode(content: bytes) -> Message:
    """Raises ValueError if `content` is cut short."""
    parts, end = [], 0
    while end + _LENGTH.size <= len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        parts.append(content[start:end])
    if end != len(content) or len(parts) % 2 == 0 or parts[-1]:
        raise ValueError("an array is cut short")
    return Message(zip(map(bytes.decode, parts[:-1:2]), parts[1::2], strict=True))
