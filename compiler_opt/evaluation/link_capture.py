"""Captures a project's link under LTO, so that any worker can run it again in lld."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from compiler_opt.compiler import captured_link, server
from compiler_opt.compiler.plugin_build import training_plugin
from compiler_opt.compiler.request import Mode, Request
from compiler_opt.core.errors import ToolchainError
from compiler_opt.corpus import words
from compiler_opt.corpus.capture import preload
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.evaluation.link_command import LinkCommand


def capture_link(
    command: LinkCommand, compiler: Compiler, inputs: Mapping[str, bytes], archive: Path
) -> frozenset[str]:
    """Writes the link of `inputs` to `archive`, and returns the modules that it takes."""
    toolchain = compiler.toolchain
    with server.request_folder(Request(Mode.STOP)) as (folder, env):
        log = folder / "linker"
        log.mkdir()
        env |= {**preload.environment(toolchain), preload.LINKER_LOG_VARIABLE: str(log)}
        # Given $PWD, lld would archive the files under a symbolic link's name for the folder.
        env |= {"LLD_REPRODUCE": str(archive), "PWD": ""}
        used = command.link(toolchain, inputs, compiler.limits, training_plugin(toolchain), env)[1]
        calls = list(preload.records(log))
        if not (calls and archive.exists()):
            raise ToolchainError(
                "The linker did not record its inputs, as lld does. Under LTO, link with the "
                "corpus's clang and -fuse-ld=lld, or name the other linker in -fuse-ld."
            )
        directory, (_, *arguments) = calls[-1]
        arguments = words.expand_response_files(arguments, directory)
    captured_link.add_command(archive, directory, arguments)
    return used
