"""Captures a build, or a folder of bitcode, as a corpus."""

from __future__ import annotations

import dataclasses
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.executor import Executor
from compiler_opt.core.ownership import require_ours
from compiler_opt.corpus import claims, options, words
from compiler_opt.corpus.capture import inputs, objects
from compiler_opt.corpus.capture.job import Settings
from compiler_opt.corpus.capture.recorded_build import record_build
from compiler_opt.corpus.capture.report import Report
from compiler_opt.corpus.extract import extract as capture
from compiler_opt.evaluation import stored_link
from compiler_opt.evaluation.stored_link import StoredLink
from compiler_opt.llvm.process import DEFAULT_LIMITS, Limits
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.workflows import outputs


@dataclasses.dataclass(frozen=True)
class ExtractConfig:
    """The build is `input`, or else what `build_command` compiles when it is run.

    Attributes:
      link_command: Stored with the corpus. With none, a link that is stored there stays.
      keep_debug_info: Whether to keep the build's `-g`. With None, a corpus with a link does.
    """

    output_dir: Path
    input: Path | None = None
    build_command: Sequence[str] = ()
    input_type: str | None = None
    opt_level: str | None = None
    obj_base_dir: Path | None = None
    cmd_filter: str | None = None
    thinlto_build: str | None = None
    llvm_objcopy_path: str | None = None
    cmd_section_name: str | None = None
    bitcode_section_name: str | None = None
    clang_path: str | None = None
    limits: Limits = DEFAULT_LIMITS
    link_command: str | None = None
    link_dir: Path | None = None
    keep_debug_info: bool | None = None


def extract(config: ExtractConfig, executor: Executor, deadline: Deadline = NEVER) -> Report:
    """The executor's workers must share this machine's files."""
    output_dir, command, base = config.output_dir, config.build_command, config.obj_base_dir
    settings, local_thinlto = _settings(config), config.thinlto_build == "local"
    if command and config.input:
        raise ConfigError(f"Pass --input or a build command, not both; got {command[0]!r}.")
    if not (command or config.input or local_thinlto):
        raise ConfigError(
            "Name the build: --input compile_commands.json, or its command after `--`, as in "
            "`extract_corpus --output_dir DIR -- make`."
        )
    link = _link(config)
    require_ours(output_dir, "--output_dir", {**claims.FILES, **(outputs.LINK if link else {})})
    if command:
        # A missing compiler should not come to light only after a long build.
        build = record_build(command, output_dir, find_toolchain(config.clang_path), deadline)
    else:
        path = config.input or base or Path.cwd()
        build = inputs.read_build(path, config.input_type, base, local_thinlto)
    toolchain = inputs.choose_toolchain(build, config.clang_path)
    report = capture(build, output_dir, toolchain, executor, settings, deadline)
    if link:
        # The build may be what makes the link's folder and its response files.
        link.command()
        require_ours(output_dir, "--output_dir", outputs.LINK)
        link.write(output_dir)
    return report


def _link(config: ExtractConfig) -> StoredLink | None:
    if config.link_command is not None:
        return StoredLink.parse(config.link_command, config.link_dir or Path())
    if config.link_dir:
        raise ConfigError("--link_dir is where --link_command runs. Pass both, or neither.")
    return None


def _settings(config: ExtractConfig) -> Settings:
    level = config.opt_level and re.fullmatch(r"-?O?([zs123])", config.opt_level)
    if config.opt_level and not level:
        raise ConfigError(f"--opt_level is {config.opt_level!r}. Use Oz or Os.")
    if level and config.thinlto_build:
        raise ConfigError("--opt_level needs sources, and ThinLTO back ends have none. Drop one.")
    try:
        re.compile(config.cmd_filter or "")
    except re.error as error:
        raise ConfigError(f"--cmd_filter is not a regular expression: {error}.") from error
    objcopy = config.llvm_objcopy_path and shutil.which(config.llvm_objcopy_path)
    # The bare name is ml-compiler-opt's default, and many systems have only llvm-objcopy-N.
    if not objcopy and config.llvm_objcopy_path not in (None, "", "llvm-objcopy"):
        raise ConfigError(
            f"There is no program at {config.llvm_objcopy_path}. Correct --llvm_objcopy_path, or "
            "leave it out."
        )
    # A link is measured to the byte, and -g can change code.
    has_link = config.link_command is not None or (config.output_dir / stored_link.FILE).exists()
    return Settings(
        opt_level=f"-O{level[1]}" if level else None,
        cmd_filter=config.cmd_filter,
        distributed_thinlto=config.thinlto_build == "distributed",
        objcopy=os.path.abspath(objcopy) if objcopy else None,
        cmd_section=config.cmd_section_name,
        bitcode_section=config.bitcode_section_name,
        limits=config.limits,
        keeps_debug_info=has_link if config.keep_debug_info is None else config.keep_debug_info,
    )


@dataclasses.dataclass(frozen=True)
class MakeCorpusConfig:
    input_dir: Path
    output_dir: Path
    default_args: str = ""
    clang_path: str | None = None


def make_corpus(config: MakeCorpusConfig, executor: Executor) -> Report:
    override = tuple(words.split_shell(config.default_args))
    if override and options.opt_level(options.parse(override)) == "-O0":
        raise ConfigError("--default_args means -O0, where nothing is inlined. Add -Oz or -Os.")
    build = objects.read_bitcode_folder(config.input_dir.resolve())
    toolchain = inputs.choose_toolchain(build, config.clang_path)
    return capture(
        build, config.output_dir, toolchain, executor, Settings(command_override=override)
    )
