"""Builds the inliner plugin, and compiles through it."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from compiler_opt.core import files
from compiler_opt.core.errors import ProcessError, ToolchainError
from compiler_opt.core.spec import Spec
from compiler_opt.llvm import native, process
from compiler_opt.llvm.toolchain import Toolchain, install_hint
from compiler_opt.plugin import wire
from compiler_opt.plugin.wire import Log, Mode

_SOURCES = Path(__file__).parent / "native"
_STATUS = struct.Struct("=i")

# Those that this process has built or, as a Dask worker, has been sent.
TRAINING_PLUGINS: dict[Toolchain, Path] = {}


def _object(toolchain: Toolchain) -> Path:
    # Fused multiply-adds would make decisions depend on the machine that built the plugin.
    flags = ["-c", "-O2", "-fPIC", "-DNDEBUG", "-ffp-contract=off", "-fvisibility-inlines-hidden"]
    return native.build(toolchain, "inliner.o", _SOURCES, [*native.llvm_flags(toolchain), *flags])


def link_plugin(
    toolchain: Toolchain, request: bytes, output: Path, extra: process.Command = ()
) -> None:
    """Writes a plugin with `request` baked in; with none, the plugin that serves training.

    `extra` are more sources and options for the C++ compiler.
    """
    source = (
        "#include <cstddef>\n"
        '#pragma GCC visibility push(hidden)\nextern "C" {\n'
        'extern const char CompilerOptPolicy[] = "'
        + "".join(f"\\{byte:o}" for byte in request)
        + f'";\nextern const size_t CompilerOptPolicySize = {len(request)};\n}}\n'
    )
    compiled = _object(toolchain)
    with tempfile.TemporaryDirectory() as scratch, files.replacing(output.absolute()) as partial:
        Path(scratch, "policy.cpp").write_text(source)
        # Binding every symbol at load makes another LLVM refuse the plugin instead of crashing.
        options = ["-shared", "-fPIC", "-s", "-Wl,-z,now", "-Wl,-Bsymbolic"]
        native.compile_cxx(
            toolchain, [*options, *extra, "policy.cpp", compiled, "-o", partial], cwd=Path(scratch)
        )


def training_plugin(toolchain: Toolchain) -> Path:
    """Returns the plugin that takes its policy from a `Server`, building it if need be."""
    if toolchain not in TRAINING_PLUGINS:
        plugin = _object(toolchain).with_name("inliner.so")
        with filelock.FileLock(plugin.with_name("lock")):
            if not plugin.exists():
                link_plugin(toolchain, b"", plugin)
        TRAINING_PLUGINS[toolchain] = plugin
    return TRAINING_PLUGINS[toolchain]


class Server:
    """A compiler that has read one module, and compiles it once per request."""

    def __init__(self, child: process.Child, connection: socket.socket, folder: Path) -> None:
        self._child = child
        self._connection = connection
        self._folder = folder

    def compile(self, request: bytes) -> tuple[bytes, Log]:
        """Returns the object file and the plugin's log."""
        log = self._folder / "log"
        log.unlink(missing_ok=True)
        (self._folder / "request").write_bytes(request)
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
            decoded = wire.decode_log(log.read_bytes()) if reply else wire.EMPTY_LOG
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


@functools.cache
def feature_names(toolchain: Toolchain, mode: Mode) -> tuple[str, ...]:
    """Returns the features that the plugin offers in `mode`, by loading it into the compiler."""
    try:
        with serving(toolchain, ["-Oz", "-c", "-x", "c", os.devnull]) as server:
            names = server.compile(wire.encode_request(None, mode))[1].feature_names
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
