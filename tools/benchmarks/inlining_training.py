"""Runs `train_locally` and `tune` on the sample projects, and records what each spent."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench import Workbench, command, watch

from compiler_opt.core import files
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.policy import store


def train_with_marks(
    bench: Workbench, learner: str, seed: int, projects: Sequence[str], marks: Sequence[int]
) -> list[Path]:
    """Returns what one run had saved as its best after each number of CPU-seconds.

    Each folder holds the policy and spent.json.
    """
    name = f"{learner}-{len(projects)}-projects-seed-{seed}"
    kept = {mark: bench.root / "policies" / f"{name}-{mark}s" for mark in sorted(marks)}
    pending = [mark for mark, folder in kept.items() if not (folder / "spent.json").exists()]
    if not pending:
        return list(kept.values())
    root = bench.root / "runs" / name
    shutil.rmtree(root, ignore_errors=True)
    words = command(
        "train_locally",
        f"--gin_files=gin_configs/inlining/{learner}.gin",
        f"--data_path={bench.folder_of(name, projects)}",
        f"--root_dir={root}",
        f"--seed={seed}",
        "--num_rounds=1000000",
        *bench.flags,
    )
    for seconds in watch(words):
        if seconds >= pending[0] and (checkpoint := RunFolder(root).load()):
            record, arrays = checkpoint
            if (best := store.unpack_policy("best", arrays)) is None:
                continue
            folder = kept[pending.pop(0)]
            store.save_policy(best, folder)
            spent = {"cpu_seconds": seconds, "rounds": record["rounds"], **record["totals"]}
            files.write_text(folder / "spent.json", json.dumps(spent))
            if not pending:
                break
    return list(kept.values())


def tune(bench: Workbench, project: str, seconds: int) -> tuple[dict[str, Any], Path]:
    """Returns the tuned project's sizes with what the search spent, and its policy's folder."""
    root = bench.root / "runs" / f"tune-{seconds}s-{project}"

    def measure() -> dict[str, Any]:
        shutil.rmtree(root, ignore_errors=True)
        paths = [f"--data_path={bench.corpus(project).root}", f"--root_dir={root}"]
        cpu_seconds = max(watch(command("tune", *paths, f"--time_budget={seconds}", *bench.flags)))
        results = json.loads((root / "results.json").read_text())
        return {**results["policy"], **results["search"], "cpu_seconds": cpu_seconds}

    return bench.result(f"tune-{seconds}s/{project}", measure), root
