"""Git, the large C program: the headers that its build generates, and a sample of its tests."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from compiler_opt.core import files
from shipped_programs.checks import expect
from shipped_programs.commands import run

_HEADERS = {
    "command-list.h": ("generate-cmdlist.sh", "command-list.txt"),
    "config-list.h": ("generate-configlist.sh",),
    "hook-list.h": ("generate-hooklist.sh",),
}
# None of these needs test-tool, which is a program of its own.
_TESTS = """
    t1002 t1512 t2010 t3001 t3403 t4002 t4033 t4124 t4211 t5306 t6001 t7060 t7102 t7811 t8003
"""
_BUILD_OPTIONS = "SHELL_PATH=/bin/sh PERL_PATH=/usr/bin/perl DIFF=diff NO_PERL=1 NO_GETTEXT=1\n"


def configure(tree: Path, generated: Path) -> None:
    for header, script in _HEADERS.items():
        files.write_text(generated / header, run(tree, "sh", *script))


def check(program: Path, tree: Path, scratch: Path) -> None:
    """Lays `scratch` out as the tests expect a built tree to be."""
    program.rename(scratch / "git")
    for command in ("git-upload-pack", "git-receive-pack"):
        (scratch / command).symlink_to("git")
    files.write_text(scratch / "templates/blt/info/exclude", "")
    tests = shutil.copytree(tree / "t", scratch / "t", symlinks=True)
    (tests / "helper/test-tool").symlink_to("/bin/false")
    files.write_text(scratch / "GIT-BUILD-OPTIONS", _BUILD_OPTIONS)
    environment = {**os.environ, "GIT_TEST_CHAIN_LINT": "0"}
    for number in _TESTS.split():
        (script,) = tests.glob(f"{number}-*.sh")
        expect(r"# passed all", tests, "sh", script.name, "--with-dashes", env=environment)
