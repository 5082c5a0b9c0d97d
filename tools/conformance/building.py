"""Builds a program, with the plugin or without, and runs it."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.compiler import server, wire
from compiler_opt.compiler.request import Request
from compiler_opt.compiler.tables import Table
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain
from conformance import verifier
from conformance.machines import LTO_FLAGS, Configuration
from conformance.program import Program

_BINARY = "program"
# In CPU time, so that a busy machine does not look like a hang.
_LIMITED = ("prlimit", "--cpu=5")


class BuildError(Exception):
    """A compile or a link failed."""


class Steering(NamedTuple):
    """A plugin, and the request that it follows unless it holds a policy."""

    plugin: Path
    request: Request


class Outcome(NamedTuple):
    output: str
    status: int


@dataclasses.dataclass
class Build:
    """What one build made.

    Attributes:
      digest: Of the binary and its libraries.
      objections: The verifier's. Each step that it stopped was made again without it.
      functions: Those that the plugin logged, as rules name them.
    """

    digest: str = ""
    objections: list[verifier.Objection] = dataclasses.field(default_factory=list)
    functions: set[str] = dataclasses.field(default_factory=set)


class Workshop:
    """A folder with one program's sources, and its last build."""

    def __init__(
        self, toolchain: Toolchain, program: Program, configuration: Configuration, folder: Path
    ) -> None:
        self.program, self.configuration, self.folder = program, configuration, folder
        machine = configuration.machine
        self._clang = [toolchain.clang, *machine.flags, *program.flags, "-w"]
        self._is_standalone = program.is_standalone or not machine.has_os
        self._has_fixed_objects = False
        for name in (*program.files, *(library.path for library in program.libraries)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, text in program.files.items():
            (folder / name).write_text(text, errors="surrogateescape")

    def build(self, steering: Steering | None) -> Build:
        """With no `steering`, no plugin is loaded. Raises BuildError."""
        program, build = self.program, Build()
        if not self._has_fixed_objects:
            for source in program.fixed:
                self._step([*self._clang, "-O1", "-fno-sanitize=all", "-c", source], None, build)
            self._has_fixed_objects = True
        clang = [*self._clang, f"-{self.configuration.level}", *LTO_FLAGS[self.configuration.lto]]
        compile_ = [*clang, *verifier.COMPILE_FLAGS]
        link = ["-fuse-ld=lld", "-Wl,--threads=1", *verifier.LINK_FLAGS]
        if steering:
            compile_.append(f"-fpass-plugin={steering.plugin}")
            link += [f"-Wl,--load-pass-plugin={steering.plugin}"] * (
                self.configuration.lto != "none"
            )
        for library in program.libraries:
            shared = ["-shared", "-fPIC", *library.flags, library.source, "-o", library.path]
            self._step([*compile_, *link, *shared], steering, build)
        for source in program.steered:
            self._step([*compile_, "-c", source], steering, build)
        link += [f"{Path(source).stem}.o" for source in (*program.steered, *program.fixed)]
        link += program.link_flags
        if self._is_standalone:
            link += ["-nostdlib", "-static", *self.configuration.machine.bare_libraries()]
        self._step([*clang, *link, "-o", _BINARY], steering, build)
        made = (_BINARY, *(library.path for library in program.libraries))
        content = b"".join((self.folder / name).read_bytes() for name in made)
        build.digest = hashlib.sha256(content).hexdigest()
        return build

    def run(self) -> Outcome:
        """Runs the last build."""
        command = [*_LIMITED, *self.configuration.machine.emulator, f"./{_BINARY}"]
        ran = process.run(command, check=False, cwd=self.folder)
        return Outcome(ran.text, ran.status)

    def _step(self, command: Sequence[str], steering: Steering | None, build: Build) -> None:
        with server.request_folder(steering.request if steering else Request()) as (logs, env):
            ran = process.run(command, check=False, cwd=self.folder, env=env)
            for log in logs.glob("*.log") if ran.status == 0 else ():
                build.functions.update(wire.decode(log.read_bytes()).words(Table.OTHER_NAMES))
        if objections := verifier.objections(ran.stderr):
            build.objections += objections
            unverified = [word.replace("-machineinstrs", "-machineinstrs=0") for word in command]
            if not any(word.endswith("-machineinstrs=0") for word in command):
                return self._step(unverified, steering, build)
        if ran.status:
            said = [line for line in ran.stderr.splitlines() if "error" in line.lower()]
            raise BuildError((said or [process.describe_status(ran.status)])[0][:300])
