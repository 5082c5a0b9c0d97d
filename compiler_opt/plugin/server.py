"""Compiles one module many times through the plugin. native/Server.h is the other end."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.plugin import wire
from compiler_opt.plugin.build import training_plugin

_STATUS = struct.Struct("=i")


class Server:
    """A compiler that has read one module, and compiles it once per request."""

    def __init__(self, child: process.Child, connection: socket.socket, folder: Path) -> None:
        self._child = child
        self._connection = connection
        self._folder = folder

    def compile(self, request: wire.Request) -> tuple[bytes, wire.Message]:
        """Returns the object file and the plugin's log."""
        log = self._folder / "log"
        log.unlink(missing_ok=True)
        (self._folder / "request").write_bytes(wire.encode(request))
        self._child.restart_clock()
        try:
            self._connection.sendall(b"g")
            reply = self._child.read(self._connection.fileno(), _STATUS.size)
        except ConnectionError:
            reply = b""
        if not reply:
            # The compiler ended without reaching the inliner: it failed, or this is -O0.
            self._child.wait()
        elif status := os.waitstatus_to_exitcode(_STATUS.unpack(reply)[0]):
            raise self._child.failure(process.describe_status(status))
        try:
            decoded = wire.decode(log.read_bytes()) if reply else wire.Message()
        except (OSError, ValueError) as error:
            raise self._child.failure(f"left no whole log of its decisions ({error})") from error
        return (self._folder / "output.o").read_bytes(), decoded


@contextlib.contextmanager
def serving(
    toolchain: Toolchain, arguments: Sequence[str], limits: process.Limits = process.DEFAULT_LIMITS
) -> Iterator[Server]:
    """Starts clang on `arguments`, which name the input and no output."""
    plugin = training_plugin(toolchain)
    command = [*toolchain.command, *arguments, f"-fpass-plugin={plugin}", "-o"]
    ours, theirs = socket.socketpair()
    with ours, theirs, tempfile.TemporaryDirectory() as scratch:
        env = {
            "COMPILER_OPT_SERVE_FOLDER": scratch,
            "COMPILER_OPT_SERVE_SOCKET": str(theirs.fileno()),
            "CLANG_CRASH_DIAGNOSTICS_DIR": scratch,
        }
        with Path(scratch, "output.o").open("wb") as output:
            child = process.Child(
                [*command, "-"],
                shown=[*command, os.devnull],
                limits=limits,
                env=env,
                stdout=output,
                pass_fds=[theirs.fileno()],
            )
        with child:
            theirs.close()
            yield Server(child, ours, Path(scratch))
