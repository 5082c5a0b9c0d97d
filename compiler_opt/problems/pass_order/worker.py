"""Runs LLVM's passes in a process of its own, which is started again if LLVM aborts."""

from __future__ import annotations

import contextlib
import functools
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.compiler import native
from compiler_opt.core.errors import ProcessError
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.problems.pass_order.objective import Sizes

_SOURCES = Path(__file__).parent / "native"
_REQUEST = struct.Struct("=QQ")
_REPLY = struct.Struct("=QQd")
_SIZES = struct.Struct("=qqq")


@functools.cache
def executable(toolchain: Toolchain) -> Path:
    """Returns the worker for this LLVM, building it if need be."""
    flags = [*native.llvm_flags(toolchain), "-O1", "-DNDEBUG"]
    (folder,) = toolchain.llvm_config("--libdir")
    libraries = toolchain.llvm_config("--ldflags", "--libs", "--system-libs")
    return native.build(
        toolchain, "pass-worker", _SOURCES, flags, [*libraries, f"-Wl,-rpath,{folder}"]
    )


class Worker:
    """Holds one module. A request that fails raises ProcessError, and the module is then lost.

    Attributes:
      cpu_seconds: What the running process has used. One that has ended counts as a child's time.
    """

    def __init__(
        self,
        toolchain: Toolchain,
        arguments: Sequence[str],
        limits: process.Limits = process.DEFAULT_LIMITS,
    ) -> None:
        """`arguments` are those of native/Main.cpp. The process starts at the first request."""
        self._command = [str(executable(toolchain)), *arguments]
        self._limits = limits
        self._child: process.Child | None = None
        self.cpu_seconds = 0.0

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child else None

    def load(self, bitcode: bytes) -> np.ndarray:
        """Replaces the module, and returns its Autophase counts."""
        return np.frombuffer(self._ask("L", bitcode, "reading bitcode"), np.int64)

    def run(self, pipeline: str, keep_analyses: bool = False) -> np.ndarray:
        """Runs passes, and returns the new counts.

        Analyses kept from earlier runs save time, but then the result can depend on more than
        the module's bitcode.
        """
        kind, doing = "K" if keep_analyses else "R", f"running {pipeline[:120]}"
        return np.frombuffer(self._ask(kind, pipeline.encode(), doing), np.int64)

    def is_changed_by(self, pipeline: str, bitcode: bytes) -> bool:
        """Whether `pipeline` does anything to `bitcode`. This replaces the module."""
        self.load(bitcode)
        before = self.save()
        self.run(pipeline)
        return self.save() != before

    def constructs(self) -> set[str]:
        """Returns the words of native/Constructs.cpp that hold for the module."""
        return set(self._ask("F", b"", "reading the module").decode().split())

    def save(self) -> bytes:
        return self._ask("S", b"", "writing bitcode")

    def verify(self) -> bytes:
        """Runs the verifier, and returns a listing of the symbols that the module exports."""
        return self._ask("V", b"", "verifying")

    def compile(self, bitcode: bytes) -> bytes:
        """Returns the object for `bitcode`. The module that is held stays as it is."""
        return self._ask("C", bitcode, "generating code")

    def measure(self, object_file: bytes) -> Sizes:
        return Sizes(*_SIZES.unpack(self._ask("M", object_file, "reading an object")))

    def imports(self, object_file: bytes) -> set[str]:
        """Returns an object's undefined symbols."""
        return set(self._fields("I", object_file))

    def placement(self, object_file: bytes) -> list[tuple[str, ...]]:
        """Returns the facts of native/Links.h about an ELF object."""
        fields = self._fields("P", object_file)
        return [tuple(fields[at : at + 3]) for at in range(0, len(fields), 3)]

    def _fields(self, kind: str, object_file: bytes) -> list[str]:
        listing = self._ask(kind, object_file, "reading an object")
        return listing.decode(errors="backslashreplace").split("\0")[:-1]

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child, self.cpu_seconds = None, 0.0

    def _ask(self, kind: str, payload: bytes, doing: str) -> bytes:
        if self._child is None:
            self._child = process.Child(
                self._command, limits=self._limits, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        try:
            failed, body = self._exchange(self._child, kind, payload)
        except BaseException as error:
            # Whatever the process says next would be taken for the answer to another request.
            self.close()
            if not isinstance(error, ProcessError):
                raise
            cause = str(error).partition("\n  To reproduce")[0]
            raise ProcessError(f"While {doing}, {cause}") from error
        if failed:
            raise ProcessError(f"While {doing}: {body.decode(errors='replace').strip()[:300]}")
        return body

    def _exchange(self, child: process.Child, kind: str, payload: bytes) -> tuple[bool, bytes]:
        requests, replies = child.process.stdin, child.process.stdout
        assert requests is not None and replies is not None
        child.restart_clock()
        with contextlib.suppress(BrokenPipeError):
            requests.write(_REQUEST.pack(ord(kind), len(payload)) + payload)
            requests.flush()
        received = bytearray()

        def read_until(size: int) -> None:
            while len(received) < size:
                if not (chunk := child.read(replies.fileno())):
                    raise child.failure(process.describe_status(child.wait(check=False)))
                received.extend(chunk)

        read_until(_REPLY.size)
        failed, size, self.cpu_seconds = _REPLY.unpack_from(received)
        read_until(_REPLY.size + size)
        return bool(failed), bytes(received[_REPLY.size :])
