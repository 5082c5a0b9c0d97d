"""Learns a build's compiles by running it with a recording script in front of each compiler."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError, CorpusError, OutOfTimeError
from compiler_opt.corpus import shell, words
from compiler_opt.corpus.capture import command, objects
from compiler_opt.corpus.capture.build import Build, Skipped, SourceEntry
from compiler_opt.corpus.capture.workspace import Workspace
from compiler_opt.llvm import process

LOG_VARIABLE = "COMPILER_OPT_RECORD"
# On a hit, a cache never runs the compiler.
NO_CACHE = {"CCACHE_DISABLE": "1", "SCCACHE_RECACHE": "1"}
_SECONDS_TO_STOP = 5
_UNSEEN = "It was linked, but not compiled under the wrapper. Clean the build and run it again."

# A shell starts in a millisecond, where Python would cost as much as a small compile. The script
# takes itself off PATH, or a launcher that looks there for the real compiler would find it again.
_SCRIPT = """#!/bin/sh
if [ -n "${variable}" ] && record=$(mktemp "${variable}/XXXXXXXXXX"); then
  number=0
  for word do
    number=$((number + 1))
    case $word in @*) [ -f "${{word#@}}" ] && cp -- "${{word#@}}" "$record.$number" ;; esac
  done
  printf '%s\\0' "$(pwd -P)" {compiler} "$@" end > "$record"
fi
unset {variable}
own={folder}
rest=:$PATH:
case $rest in *":$own:"*)
  rest=${{rest%%":$own:"*}}:${{rest#*":$own:"}}; rest=${{rest#:}}; PATH=${{rest%:}} ;;
esac
exec {compiler} "$@"
"""
# Its input closes when we end, even by SIGKILL.
_WATCHDOG = 'read -r finished || kill -s TERM -- "-$1"'


def record_build(
    build_command: Sequence[str], output_dir: Path, deadline: Deadline = NEVER
) -> Build:
    """Runs the build here, and returns its compiles with those of earlier runs from here."""
    workspace = Workspace(output_dir.resolve())
    if os.pathsep in str(workspace.root):
        raise ConfigError(f"PATH cannot hold a folder with {os.pathsep!r}. Change --output_dir.")
    if shutil.which(build_command[0]) is None:
        raise ConfigError(
            f"There is no program {build_command[0]!r} to run as the build. Put the build's "
            "command after `--`, or name a file or a folder with --input."
        )
    log = workspace.work / "commands-v1" / _short_hash(os.getcwd())
    with workspace.opened():
        log.mkdir(parents=True, exist_ok=True)
        scripts = workspace.work / "compilers"
        for name, compiler in _compilers_on_path(scripts).items():
            _write_script(scripts / name, compiler, scripts)
        environment = {
            **os.environ,
            **{v: _redirect(os.environ[v], scripts) for v in ("CC", "CXX") if v in os.environ},
            "PATH": os.pathsep.join([str(scripts), *os.get_exec_path()]),
            LOG_VARIABLE: str(log),
            **NO_CACHE,
        }
        arguments = []
        for word in build_command:
            name, _, value = word.partition("=")
            arguments.append(
                f"{name}={_redirect(value, scripts)}" if name in ("CC", "CXX") else word
            )
        run_build(arguments, environment, deadline)
        build = _read_log(log)
        if not build.entries and not any(item.reason != _UNSEEN for item in build.skipped):
            raise CorpusError(
                "The build compiled nothing that the wrapper could see. If it is up to date, clean "
                "it first (make clean). If it names its compiler by a full path, pass that as CC= "
                "and CXX=; for CMake and Meson, pass compile_commands.json as --input."
            )
    return build


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _compilers_on_path(scripts: Path) -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in os.get_exec_path():
        with contextlib.suppress(OSError):
            for name in os.listdir(folder) if Path(folder) != scripts else ():
                path = os.path.abspath(os.path.join(folder, name))
                if shell.COMPILER_NAME.fullmatch(name) and shutil.which(path):
                    found.setdefault(name, path)
    return found


def _write_script(path: Path, compiler: str, scripts: Path) -> None:
    text = _SCRIPT.format(
        variable=LOG_VARIABLE, compiler=shlex.quote(compiler), folder=shlex.quote(str(scripts))
    )
    with files.replacing(path) as partial:
        partial.write_bytes(os.fsencode(text))
        partial.chmod(0o755)


def _redirect(value: str, scripts: Path) -> str:
    """Rewrites a CC or CXX that names its compiler by a path, which PATH has no say in."""
    parts = value.split(" ")
    for position, part in enumerate(parts):
        name = os.path.basename(part)
        if name != part and shell.COMPILER_NAME.fullmatch(name) and shutil.which(part):
            script = scripts / f"recorded-{_short_hash(part)}-{name}"
            _write_script(script, os.path.abspath(part), scripts)
            # The value is pasted into shell commands. PATH finds a script whose path needs quotes.
            parts[position] = (
                str(script) if shlex.quote(str(script)) == str(script) else script.name
            )
    return " ".join(parts)


def run_build(arguments: Sequence[str], environment: dict[str, str], deadline: Deadline) -> None:
    """Runs the build with our own streams and no limits, and stops all of it if we stop."""
    with subprocess.Popen(arguments, env=environment, start_new_session=True) as build:
        watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", str(build.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            status = build.wait(None if deadline == NEVER else deadline.remaining())
        except subprocess.TimeoutExpired as error:
            raise OutOfTimeError(
                "The time budget ran out during the build. Run the command again to go on."
            ) from error
        finally:
            if build.poll() is None:
                _stop(build)
            watchdog.communicate(b"\n")
    if status:
        raise CorpusError(
            f"The build {process.describe_status(status)}. Mend it and run the command again; "
            "the compiles so far are remembered."
        )


def _stop(build: subprocess.Popen[bytes]) -> None:
    """Asks first, so that make can delete the files that are half written."""
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(build.pid, signal.SIGTERM)
        build.wait(_SECONDS_TO_STOP)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(build.pid, signal.SIGKILL)


def records(log: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yields each command, oldest first, with the copies of its response files."""
    paths = (path for path in log.iterdir() if not path.suffix)
    for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns):
        fields = os.fsdecode(path.read_bytes()).split("\0")
        if fields[-2:] == ["end", ""]:
            directory, *line = fields[:-2]
            for number, word in enumerate(line):
                if word.startswith("@") and os.path.exists(f"{path}.{number}"):
                    line[number] = f"@{path}.{number}"
            yield Path(directory), line


def _read_log(log: Path) -> Build:
    latest: dict[object, command.Found] = {}
    linked: dict[str, None] = {}
    produced = set()
    for directory, line in records(log):
        try:
            line = words.expand_response_files(line, directory)
            found = command.read_command(line, directory)
        except CorpusError as error:
            found = [Skipped(shlex.join(line)[:200], str(error))]
        for item in found:
            # A later run replaces a compile. Two sources may share a temporary object's name.
            latest[(item.output, item.label) if isinstance(item, SourceEntry) else item] = item
        if "-c" in line:
            outputs = [word for flag, word in itertools.pairwise(line) if flag == "-o"]
            produced |= {Path(word).stem for word in outputs or line}
        else:
            linked |= dict.fromkeys(map(os.path.normpath, objects.linked_files(line, directory)))
    unseen = [
        Skipped(path, _UNSEEN)
        for path in linked
        if path.endswith(".o") and Path(path).stem not in produced and path.startswith(os.getcwd())
    ]
    # A parallel build's own order differs from run to run.
    rank = {path: position for position, path in enumerate(linked)}

    def link_order(item: command.Found) -> tuple[int, str]:
        output = item.output if isinstance(item, SourceEntry) else ""
        return rank.get(output, len(rank)), output or str(dataclasses.astuple(item))

    return Build.of([*command.link_headers(sorted(latest.values(), key=link_order)), *unseen])
