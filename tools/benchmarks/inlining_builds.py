"""Weighs the sample projects under policies and thresholds."""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest import mock

from shipped_programs.commands import run
from workbench import Sizes, Workbench

from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.corpus.edits import FlagEdits
from compiler_opt.evaluation.sizes import Build
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.policy import Policy
from compiler_opt.workflows.export import ExportConfig, export

_LINK_MODEL = Path(__file__).parents[1] / "built_in/link_model.py"


def _build_with(bench: Workbench, project: str, flags: tuple[str, ...]) -> Build:
    corpora = load_corpora(bench.corpus(project).root, FlagEdits(add=flags))
    with bench.builder() as builder:
        return builder.baselines(corpora)[0]


@functools.cache
def _plain_build(bench: Workbench, project: str, threshold: int | None) -> Build:
    flags = () if threshold is None else ("-mllvm", f"-inline-threshold={threshold}")
    return _build_with(bench, project, flags)


def built_in_sizes(bench: Workbench, policy: Path, projects: Sequence[str]) -> dict[str, Sizes]:
    """Links the model into LLVM, and compiles with that and with no plugin."""
    with tempfile.TemporaryDirectory() as scratch:
        model, library = Path(scratch, "model"), Path(scratch, "lib")
        flags = export(ExportConfig(policy, model, "emitc"), InlineExecutor()).compile_flags
        clang = f"--clang_path={bench.toolchain.clang}"
        run(bench.root, sys.executable, _LINK_MODEL, model, f"--output_dir={library}", clang)
        with mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(library)):
            builds = {project: _build_with(bench, project, flags) for project in projects}
    if failed := [project for project, build in builds.items() if build.failures]:
        raise SystemExit(f"{failed[0]} does not compile with the model; see above.")
    return {project: dataclasses.asdict(build.sizes) for project, build in builds.items()}


def plain_sizes(bench: Workbench, project: str, threshold: int | None = None) -> Sizes:
    """Returns the sizes at -Oz, with LLVM's own inlining threshold or another."""

    def measure() -> Sizes:
        return dataclasses.asdict(_plain_build(bench, project, threshold).sizes)

    return bench.result(f"plain/{project}-{threshold}", measure)


def policy_sizes(bench: Workbench, name: str, policy: Policy, project: str) -> Sizes:
    def measure() -> Sizes:
        baseline = _plain_build(bench, project, None)
        with bench.builder() as builder:
            (build,) = builder.under(policy, [baseline])
        if build.failures:
            raise SystemExit(f"{project} does not compile under {name}; see above.")
        return dataclasses.asdict(build.sizes)

    return bench.result(f"{name}/{project}", measure)
