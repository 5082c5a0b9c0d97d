"""Rebuilds shipped programs from source with and without policy.so, in turns, and tests them."""

from __future__ import annotations

import dataclasses
import shutil
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

from pretrained_sizes import Candidate
from shipped_programs import costs
from shipped_programs.building import plugin_flags
from shipped_programs.fetching import require_packages
from shipped_programs.steps import Subject, check
from workbench import Workbench

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.export.plugin import export_plugin

STEP = "build"


def under(subject: Subject, candidate: Candidate) -> Subject:
    """Returns the subject whose run folder holds what was built under `candidate`."""
    return dataclasses.replace(subject, label=f"pretrained-{candidate.key}")


def rebuild(bench: Workbench, subjects: Sequence[Subject], candidates: Sequence[Candidate]) -> None:
    """Leaves the binary and the record of STEP for each subject under each candidate."""
    require_packages([costs.PACKAGE])
    work = [
        {under(subject, c): _plugin(bench, c) for c in candidates if _is_due(under(subject, c))}
        for subject in sorted(subjects, key=lambda s: -s.record("prepare")["stored_bytes"])
    ]
    with (
        ThreadPoolExecutor(bench.workers) as workers,
        ThreadPoolExecutor(bench.workers) as programs,
    ):
        list(programs.map(lambda plugins: _try_build(workers, plugins), filter(None, work)))


def _is_due(run: Subject) -> bool:
    return not ("costs" in run.record(STEP) and run.tuned_binary().exists())


def _plugin(bench: Workbench, candidate: Candidate) -> Path:
    path = bench.root / "plugins" / candidate.key / "policy.so"
    return path if path.exists() else export_plugin(candidate.policy, bench.toolchain, path.parent)


def _take_turns(commands: Sequence[tuple[Path, Sequence[str]]], turn: int) -> list[costs.Cost]:
    """Returns each command's cost. Which goes first, with cold caches, changes with `turn`."""
    order = [(turn + step) % len(commands) for step in range(len(commands))]
    spent = {side: costs.measure(*commands[side]) for side in order}
    return [spent[side] for side in range(len(commands))]


def _try_build(workers: Executor, plugins: Mapping[Subject, Path]) -> None:
    """One program's failure does not cost the others their builds."""
    try:
        _build(workers, plugins)
    except CompilerOptError as error:
        print(f"error: {next(iter(plugins)).program.name}: {error}", file=sys.stderr)


def _build(workers: Executor, plugins: Mapping[Subject, Path]) -> None:
    """Builds one program: once with no plugin, and once for each run."""
    first = next(iter(plugins))
    name, tree, stock = first.program.name, first.tree(), first.build_in(first.run_folder / "stock")
    folders = [run.build_in(run.tuned_binary().parent) for run in plugins]
    sides = [[(stock.path, words) for words in (*stock.lay_out(tree), stock.link_command(name))]]
    for folder, plugin in zip(folders, plugins.values(), strict=True):
        compiling, linking = plugin_flags(plugin)
        commands = folder.lay_out(tree, [compiling])
        # A link with no LTO has no use for the plugin.
        commands.append(folder.link_command(name) + [linking] * (first.build != "plain"))
        sides.append([(folder.path, words) for words in commands])
    *compiles, links = zip(*sides, strict=True)
    compiled = list(workers.map(_take_turns, compiles, range(len(compiles))))
    linked = workers.submit(_take_turns, links, 0).result()
    spent = [costs.total(side) for side in zip(*compiled, linked, strict=True)]
    for run, folder, own in zip(plugins, folders, spent[1:], strict=True):
        record = {
            "costs": {"baseline": spent[0], "policy": own},
            "baseline_bytes": stock.stored_bytes(name),
            "stored_bytes": folder.stored_bytes(name),
            "tests": _tests(run),
        }
        run.forget("time")
        run.keep(STEP, record)
    shutil.rmtree(stock.path)


def _tests(run: Subject) -> str:
    if not run.program.check:
        return "none"
    try:
        check(run.program, run.tuned_binary(), run.bench.root)
    except CompilerOptError as error:
        print(f"error: {run.tuned_binary()}: {error}", file=sys.stderr)
        return "FAILED"
    return "pass"
