"""Runs builds and `shrink` in the current folder, as a user would."""

import os
import shutil
import subprocess
from pathlib import Path

from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.shrink import ShrinkConfig, shrink
from compiler_opt.workflows.tune import TuneConfig

PROJECTS = Path(__file__).parents[1] / "projects"
MAKE = ("make", "CC=clang-22")


def run(*command, **environment):
    words, env = list(map(str, command)), {**os.environ, **environment}
    result = subprocess.run(words, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def enter_copy(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROJECTS / name, tmp_path / "my tree"))


def stored(path):
    text, data = run("llvm-size-22", path).splitlines()[1].split()[:2]
    return int(text) + int(data)


def config_for(*build, target=None, advice_budget=0, **tuning):
    tuned = TuneConfig(ProjectConfig(), Path("R"), **{"num_rounds": 1, **tuning})
    return ShrinkConfig(tuned, build, target, advice_budget)


def shrunk_by(executor, *build, **rest):
    return shrink(config_for(*build, **rest), executor)


def rule_lines():
    return set(Path("R/saved_policy/rules.txt").read_text().splitlines()[2:])
