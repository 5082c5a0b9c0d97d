"""Runs clang or lld with the training plugin. Server.h is the other end."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.compiler import captured_link, wire
from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.compiler.request import Request
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain

_STATUS = struct.Struct("=i")
# A fork inherits a fragmented heap, which glibc would otherwise keep searching.
_MALLOC = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=4096:glibc.malloc.top_pad=16777216"}


class Report(NamedTuple):
    """What the plugin wrote about one module. `frames` holds bytes of stack by symbol."""

    log: wire.Message
    frames: dict[str, int]


def compiler_command(toolchain: Toolchain, arguments: Sequence[str]) -> list[str]:
    """`arguments` name the input and no output."""
    return [*toolchain.command, *arguments, f"-fpass-plugin={training_plugin(toolchain)}"]


def linker_command(toolchain: Toolchain) -> list[str]:
    """Returns the command for an unpacked link, on one thread."""
    plugin = f"--load-pass-plugin={training_plugin(toolchain)}"
    threads = ["--threads=1", "--thinlto-jobs=1"]
    return [toolchain.tool("ld.lld"), captured_link.ARGUMENTS, plugin, *threads]


@contextlib.contextmanager
def request_folder(request: Request) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yields a folder that holds `request`, and the environment that tells the plugin of it."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "request").write_bytes(request.encode())
        names = ("COMPILER_OPT_SERVE_FOLDER", "CLANG_CRASH_DIAGNOSTICS_DIR")
        yield Path(scratch), dict.fromkeys(names, scratch)


def run_once(
    command: Sequence[str], request: Request, limits: process.Limits, cwd: Path | None = None
) -> tuple[bytes, list[Report]]:
    """Runs a whole compile or link under `request`. Returns its output, and a report a module."""
    with request_folder(request) as (folder, env):
        output, shown = folder / "output", [*command, "-o", os.devnull]
        process.run([*command, "-o", output], shown=shown, limits=limits, env=env, cwd=cwd)
        reports = [
            Report(wire.decode(log.read_bytes()), _read_frames(log.with_suffix(".su")))
            for log in sorted(folder.glob("*.log"))
        ]
        # A request may end the compile before it writes anything.
        return _read(output), reports


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _read_frames(path: Path) -> dict[str, int]:
    """Reads the lines "PLACE:SYMBOL<tab>BYTES<tab>KIND" of -fstack-usage."""
    lines = os.fsdecode(_read(path)).splitlines()
    rows = (line.rsplit("\t", 2) for line in lines if line.count("\t") >= 2)
    return {place.rpartition(":")[2].lstrip("\1"): int(size) for place, size, _ in rows}


class Server:
    """A compiler or linker that has read one module, and compiles it once per request."""

    def __init__(self, child: process.Child, connection: socket.socket, folder: Path) -> None:
        self._child = child
        self._connection = connection
        self._folder = folder
        self.is_ready = True

    def compile(self, request: Request) -> tuple[bytes, wire.Message]:
        """Returns the object file and the plugin's log. After an error, see `is_ready`."""
        log = self._folder / "0.log"
        log.unlink(missing_ok=True)
        (self._folder / "trial").write_bytes(request.encode())
        self._child.restart_clock()
        self.is_ready = False
        try:
            self._connection.sendall(b"g")
            reply = self._child.read(self._connection.fileno(), _STATUS.size)
        except ConnectionError:
            reply = b""
        self.is_ready = bool(reply)
        if not reply:
            # The compiler ended without reaching its fork: it failed, or this is -O0.
            self._child.wait()
        elif status := os.waitstatus_to_exitcode(_STATUS.unpack(reply)[0]):
            raise self._child.failure(process.describe_status(status))
        try:
            decoded = wire.decode(log.read_bytes()) if reply else wire.Message()
        except (OSError, ValueError) as error:
            raise self._child.failure(f"left no whole log of its decisions ({error})") from error
        return (self._folder / "output.o").read_bytes(), decoded


@contextlib.contextmanager
def serving_command(
    command: Sequence[str], first: Request, limits: process.Limits, cwd: Path | None = None
) -> Iterator[Server]:
    """Starts a server, which follows the `first` request up to its fork."""
    ours, theirs = socket.socketpair()
    with ours, theirs, request_folder(first) as (folder, env):
        with (folder / "output.o").open("wb") as output:
            child = process.Child(
                [*command, "-o", "-"],
                shown=[*command, "-o", os.devnull],
                limits=limits,
                cwd=cwd,
                env={**env, **_MALLOC, "COMPILER_OPT_SERVE_SOCKET": str(theirs.fileno())},
                stdout=output,
                pass_fds=[theirs.fileno()],
            )
        with child:
            theirs.close()
            yield Server(child, ours, folder)


def serving(
    toolchain: Toolchain,
    arguments: Sequence[str],
    limits: process.Limits = process.DEFAULT_LIMITS,
    first: Request | None = None,
) -> contextlib.AbstractContextManager[Server]:
    """Starts clang as a server on `arguments`, which name the input and no output."""
    return serving_command(compiler_command(toolchain, arguments), first or Request(), limits)
