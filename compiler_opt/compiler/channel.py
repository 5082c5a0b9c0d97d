"""Steers a stock clang's inliner through LLVM's interactive channel. It needs no headers."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import json
import os
import select
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.core.errors import ToolchainError
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.policy import ir2vec
from compiler_opt.policy.inlining import DEFAULT_FEATURE
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.network import sample_actions

# Given the names of the features, returns the function that answers each row of them.
Advisor = Callable[[tuple[str, ...]], Callable[[np.ndarray], int]]

# The heuristic must inline this call, and the callee has one block.
_PROBE = "static int one(int x) { return x + 1; } int two(int x) { return one(x); }"


@dataclasses.dataclass(frozen=True, eq=False)
class Exchange:
    """One compile's object file, and what was asked and answered on the way."""

    object_file: bytes
    feature_names: tuple[str, ...]
    observations: np.ndarray
    actions: np.ndarray


class _Stream:
    """Reads what the compiler sends, whether or not it ever opens the pipe."""

    def __init__(self, child: process.Child, fd: int) -> None:
        self._child = child
        self._fd = fd
        self._buffer = bytearray()
        self._poller = select.poll()
        self._poller.register(fd, select.POLLIN)

    def _fill(self) -> bool:
        while not self._poller.poll(1000 * min(0.01, self._child.seconds_left())):
            if self._child.process.poll() is not None and not self._poller.poll(0):
                return False
        chunk = os.read(self._fd, 1 << 16)
        self._buffer += chunk
        return bool(chunk)

    def take(self, size: int) -> bytes:
        """Returns `size` bytes, or fewer at the end."""
        while len(self._buffer) < size and self._fill():
            pass
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def line(self) -> bytes:
        """Returns a whole line, or nothing at the end."""
        while b"\n" not in self._buffer and self._fill():
            pass
        return self.take(self._buffer.find(b"\n") + 1)


def compile_interactively(
    toolchain: Toolchain,
    arguments: Sequence[str],
    advisor: Advisor,
    *,
    with_default: bool,
    limits: process.Limits = process.DEFAULT_LIMITS,
    vocabulary: ir2vec.Vocabulary | None = None,
) -> Exchange:
    """Runs clang on `arguments`, which name the input and no output, under `advisor`."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        base, output = Path(scratch, "channel"), Path(scratch, "output.o")
        ends = []
        # Neither open may block, because the compiler may never open its end.
        for suffix, access in ((".in", os.O_RDWR), (".out", os.O_RDONLY | os.O_NONBLOCK)):
            os.mkfifo(base.with_suffix(suffix))
            ends.append(os.open(base.with_suffix(suffix), access))
            stack.callback(os.close, ends[-1])
        options = ["-enable-ml-inliner=release", f"-inliner-interactive-channel-base={base}"]
        options += ["-inliner-interactive-include-default"] if with_default else []
        if vocabulary:
            Path(scratch, ir2vec.FILE_NAME).write_text(vocabulary.text, "ascii")
            options += ir2vec.llvm_options(Path(scratch, ir2vec.FILE_NAME))
        command = [*toolchain.command, *arguments, *(w for o in options for w in ("-mllvm", o))]
        env = {"CLANG_CRASH_DIAGNOSTICS_DIR": scratch}
        # Without the channel's options, the command in an error runs by itself.
        shown = [toolchain.clang, *arguments, "-o", os.devnull]
        with process.Child([*command, "-o", output], limits=limits, env=env, shown=shown) as child:
            names, rows, actions = _converse(_Stream(child, ends[1]), ends[0], advisor)
            child.wait()
        content = output.read_bytes()
    observations = np.array(rows, np.int64).reshape(len(rows), len(names))
    return Exchange(content, names, observations, np.array(actions, np.int64))


def compile_under(
    policy: AnyPolicy | None,
    seed: int | None,
    toolchain: Toolchain,
    arguments: Sequence[str],
    limits: process.Limits,
    vocabulary: ir2vec.Vocabulary | None = None,
) -> Exchange:
    """Answers as `policy` does, or the heuristic. With a seed, answers are sampled."""

    def advisor(names: tuple[str, ...]) -> Callable[[np.ndarray], int]:
        if policy is None:
            default = names.index(DEFAULT_FEATURE)
            return lambda row: int(row[default])
        columns = [names.index(name) for name in policy.spec.features]
        if seed is None:
            return lambda row: int(policy.decide(row[None, columns])[0])
        rng = np.random.default_rng(seed)
        return lambda row: int(sample_actions(policy.logits(row[None, columns]), rng)[0])

    with_default = DEFAULT_FEATURE in feature_names(toolchain)
    return compile_interactively(
        toolchain,
        arguments,
        advisor,
        with_default=with_default,
        limits=limits,
        vocabulary=vocabulary,
    )


def _layout(tensors: Sequence[Mapping[str, Any]]) -> tuple[tuple[str, ...], np.dtype]:
    """Returns the features, and an observation's type: a field for each run of like numbers."""
    names: list[str] = []
    kinds: list[type] = []
    for tensor in tensors:
        is_embedding = tensor["name"] in ir2vec.TENSORS and tensor["type"] == "float"
        if not is_embedding and (tensor["type"], tensor["shape"]) != ("int64_t", [1]):
            raise ToolchainError("This clang sends features that are not integers. Use the plugin.")
        (count,) = tensor["shape"]
        names += ir2vec.elements(tensor["name"], count) if is_embedding else [tensor["name"]]
        kinds += [np.float32 if is_embedding else np.int64] * count
    runs = [("", kind, (len(list(run)),)) for kind, run in itertools.groupby(kinds)]
    return tuple(names), np.dtype(runs)


def _converse(
    stream: _Stream, replies: int, advisor: Advisor
) -> tuple[tuple[str, ...], list[np.ndarray], list[int]]:
    header = stream.line()
    if not header:
        return (), [], []
    names, layout = _layout(json.loads(header)["features"])
    answer = advisor(names)
    rows, actions = [], []
    while line := stream.line():
        if b'"observation"' not in line:
            continue
        raw = stream.take(layout.itemsize + 1)
        if len(raw) <= layout.itemsize:
            break
        runs = np.frombuffer(raw, layout, 1)[0]
        rows.append(np.concatenate([r if r.dtype == np.int64 else ir2vec.rounded(r) for r in runs]))
        actions.append(answer(rows[-1]))
        os.write(replies, np.int64(actions[-1]).tobytes())
    return names, rows, actions


@functools.cache
def feature_names(toolchain: Toolchain) -> tuple[str, ...]:
    """Returns what the channel offers. That includes the heuristic's answer only where it works.

    Clang 19 sends 0 for it, and writes the real answer over another feature.
    """
    with tempfile.NamedTemporaryFile("w", suffix=".c") as source:
        source.write(_PROBE)
        source.flush()
        exchange = compile_interactively(
            toolchain, ["-Oz", "-c", source.name], lambda _: lambda _: 0, with_default=True
        )
    if not len(exchange.actions):
        raise ToolchainError(f"{toolchain.clang} has no interactive inliner. {install_hint()}")
    seen = dict(zip(exchange.feature_names, exchange.observations[0], strict=True))
    return tuple(name for name in seen if name != DEFAULT_FEATURE or seen[name] == 1)
