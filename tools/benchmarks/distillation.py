"""Measures what the pretrained policy saves once it is distilled to LLVM's own features.

    python tools/benchmarks/distillation.py --root WORK double-conversion

It is measured on the project that it is distilled on. What is in WORK already is not made again.
"""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path

from workbench import Workbench, command

from compiler_opt.core.savings import percent_saved
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy.store import PRETRAINED, PRETRAINED_DIR, load_policy


def distil(bench: Workbench, project: str) -> None:
    output = bench.root / "distilled" / project
    if not (output / "policy.json").exists():
        # By its path, since the name would mean the variant on LLVM's own features.
        teacher = f"--policy_path={PRETRAINED_DIR / 'inlining'}"
        paths = [teacher, f"--data_path={bench.corpus(project).root}", f"--output_dir={output}"]
        subprocess.run(command("export_policy", "--format=aot", *paths, *bench.flags), check=True)
    measured = load_policy(output).metadata["distillation"]
    baseline = measured["baseline_bytes"]
    print(f"{project}: baseline {baseline:,}")
    for name in ("original", "distilled"):
        size = measured[f"{name}_bytes"]
        print(f"  {name} {size:,} ({percent_saved(cost=size, baseline=baseline):.2f}% saved)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", help="Names in samples.json, or in WORK/corpora.")
    parser.add_argument("--root", type=Path, required=True, help="Keeps corpora and results.")
    parser.add_argument("--clang_path")
    parser.add_argument("--num_workers", type=int, default=1)
    options = parser.parse_args()
    bench = Workbench(
        options.root.absolute(), find_toolchain(options.clang_path), options.num_workers
    )
    for project in options.projects:
        if project in load_policy(PRETRAINED).metadata["projects"]:
            print(f"The pretrained policy was trained on {project}.")
        distil(bench, project)


if __name__ == "__main__":
    main()
