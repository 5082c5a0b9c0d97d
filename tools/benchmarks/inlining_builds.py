"""Weighs the sample projects under policies and thresholds, from bitcode and from source."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from self_checks import passes_own_checks
from workbench import Sizes, Workbench

from compiler_opt.corpus.corpus import FlagEdits, load_corpora
from compiler_opt.evaluation.from_source import rebuild
from compiler_opt.evaluation.sizes import Build
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.llvm.link import link_objects
from compiler_opt.llvm.size import native_size
from compiler_opt.policy.policy import Policy


@functools.cache
def _plain_build(bench: Workbench, project: str, threshold: int | None) -> Build:
    flags = () if threshold is None else ("-mllvm", f"-inline-threshold={threshold}")
    corpora = load_corpora(bench.corpus(project).root, FlagEdits(add=flags))
    with bench.builder() as builder:
        return builder.baselines(corpora)[0]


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


def from_source(bench: Workbench, name: str, policy: Policy, project: str) -> dict[str, Any]:
    """Builds plainly, then twice with policy.so, and compares CPU time, sizes and bytes."""

    def measure() -> dict[str, Any]:
        database = bench.database(project)
        plugin = export_plugin(policy, bench.toolchain, bench.root / "plugins" / name)
        plain, first, second = _interleaved(database, [[], *[[f"-fpass-plugin={plugin}"]] * 2])
        result = {
            "plain_cpu_seconds": plain.seconds,
            "plugin_cpu_seconds": (first.seconds + second.seconds) / 2,
            "reproducible": first.objects == second.objects,
        }
        for key, build in (("plain_bytes", plain), ("plugin_bytes", first)):
            result[key] = native_size(bench.toolchain, link_objects(bench.toolchain, build.objects))
        if project in ("lua", "brotli"):
            tree = database.parent / "tree"
            result["checks"] = passes_own_checks(project, tree, first.objects, bench.toolchain)
        return result

    return bench.result(f"from-source/{name}-{project}", measure)


@dataclasses.dataclass
class _TimedBuild:
    objects: list[bytes] = dataclasses.field(default_factory=list)
    seconds: float = 0.0


def _interleaved(database: Path, variants: Sequence[Sequence[str]]) -> list[_TimedBuild]:
    """Takes turns file by file, so that a change in the machine's speed hits all alike."""
    # The inline executor compiles a file only when its result is asked for.
    streams = [rebuild(database, flags, InlineExecutor()) for flags in variants]
    builds = [_TimedBuild() for _ in variants]
    while True:
        for stream, build in zip(streams, builds, strict=True):
            began = sum(os.times()[2:4])
            if (content := next(stream, None)) is None:
                return builds
            build.objects.append(content)
            build.seconds += sum(os.times()[2:4]) - began
