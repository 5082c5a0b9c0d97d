"""Runs `train_locally` on the sample projects, and records what it spent."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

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
        # A mark takes the policy that was last validated, and this recipe seldom validates.
        *["--gin_bindings=train_eval.validate_every=1"] * (learner == "pretrained"),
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
