"""Builds the plugin: the core's C++ and that of every kind of decision, with a policy or none."""

from __future__ import annotations

import hashlib
import tempfile
from pathlib import Path

import filelock

from compiler_opt.core import files
from compiler_opt.llvm import native, process
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.plugin import wire

_HERE = Path(__file__).parent

# Those that this process has built or, as a Dask worker, has been sent.
TRAINING_PLUGINS: dict[Toolchain, Path] = {}


def _object(toolchain: Toolchain) -> Path:
    folders = [_HERE / "native", *sorted(_HERE.parent.glob("decisions/*/native"))]
    # Fused multiply-adds would make decisions depend on the machine that built the plugin.
    flags = ["-c", "-O2", "-fPIC", "-DNDEBUG", "-ffp-contract=off", "-fvisibility-inlines-hidden"]
    return native.build(toolchain, "plugin.o", folders, [*native.llvm_flags(toolchain), *flags])


def _link(toolchain: Toolchain, policy: bytes, output: Path, extra: process.Command = ()) -> None:
    source = (
        "#include <cstddef>\n"
        '#pragma GCC visibility push(hidden)\nextern "C" {\n'
        'extern const char CompilerOptPolicy[] = "'
        + "".join(f"\\{byte:o}" for byte in policy)
        + f'";\nextern const size_t CompilerOptPolicySize = {len(policy)};\n}}\n'
    )
    compiled = _object(toolchain)
    with tempfile.TemporaryDirectory() as scratch, files.replacing(output.absolute()) as partial:
        Path(scratch, "policy.cpp").write_text(source)
        # Binding every symbol at load makes another LLVM refuse the plugin instead of crashing.
        options = ["-shared", "-fPIC", "-s", "-Wl,-z,now", "-Wl,-Bsymbolic"]
        native.compile_cxx(
            toolchain, [*options, *extra, "policy.cpp", compiled, "-o", partial], cwd=Path(scratch)
        )


def link_plugin(toolchain: Toolchain, request: wire.Request, output: Path) -> None:
    """Writes a plugin that has `request` baked in, and that refuses any other LLVM."""
    check = [f"-DBUILT_FOR_LLVM={toolchain.major}", str(_HERE / "VersionCheck.cpp")]
    digest = wire.words([hashlib.sha256(wire.encode(request)).hexdigest()[:16]])
    _link(toolchain, wire.encode({**request, "digest": digest}), output, check)


def training_plugin(toolchain: Toolchain) -> Path:
    """Returns the plugin that takes its policy from a `Server`, building it if need be."""
    if toolchain not in TRAINING_PLUGINS:
        plugin = files.cached_file(Path("native", _object(toolchain).parent.name, "plugin.so"))
        if not plugin.exists():
            with filelock.FileLock(plugin.with_name("lock")):
                if not plugin.exists():
                    _link(toolchain, b"", plugin)
        TRAINING_PLUGINS[toolchain] = plugin
    return TRAINING_PLUGINS[toolchain]
