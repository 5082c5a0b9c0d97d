"""Builds the test projects as a user would, and weighs what comes out."""

import os
import shutil
import subprocess
from pathlib import Path

PROJECTS = Path(__file__).parents[1] / "projects"


def run(*command, cwd=None, **environment):
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def copy_project(name, destination):
    return Path(shutil.copytree(PROJECTS / name, destination))


def size(path):
    return int(run("llvm-size-22", path).stdout.splitlines()[1].split()[0])


def contents(root):
    return {p: (p.stat().st_mtime_ns, p.read_bytes()) for p in root.rglob("*") if p.is_file()}
