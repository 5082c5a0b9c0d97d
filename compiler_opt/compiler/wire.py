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

from compiler_opt.compiler.tables import Table

_LENGTH = struct.Struct("=Q")


class Message(dict[str, bytes]):
    """What one compile reported. An array that it lacks is empty."""

    def array(self, name: Table, dtype: npt.DTypeLike) -> np.ndarray:
        return np.frombuffer(self.get(name, b""), dtype)

    def words(self, name: Table) -> tuple[str, ...]:
        return tuple(os.fsdecode(self.get(name, b"")).split("\0")[:-1])


def numbers(values: Iterable[int]) -> bytes:
    return np.fromiter(values, np.uint64).tobytes()


def words(values: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{value}\0" for value in values))


def encode(arrays: Mapping[str, bytes]) -> bytes:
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
