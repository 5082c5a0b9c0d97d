"""Makes the two inlining policies that ship.

    python tools/benchmarks/inlining_pretrain.py WORK_DIR [inlining] [inlining-standard]

They see only the "extra" sample projects, so no benchmark project and no other release of one.
A round takes about 90 CPU-seconds.
"""

from __future__ import annotations

import argparse
import subprocess
from pathlib import Path

from inlining import TRAINING
from workbench import Workbench, command

from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy import store

RECIPES = {
    "inlining": ["--num_rounds=42"],
    "inlining-standard": ["--num_rounds=6", "--gin_bindings=Inlining.features='standard'"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("names", nargs="*", help="Default: both.")
    parser.add_argument("--clang_path", default="clang-22")
    parser.add_argument("--num_workers", type=int, default=2)
    options = parser.parse_args()
    if unknown := set(options.names).difference(RECIPES):
        parser.error(f"There is no policy {min(unknown)}.")
    toolchain = find_toolchain(options.clang_path)
    bench = Workbench(options.work_dir.absolute(), toolchain, options.num_workers)
    data = f"--data_path={bench.folder_of('pretraining', TRAINING)}"
    for name in options.names or RECIPES:
        root = bench.root / "runs" / f"pretraining-{name}"
        flags = ["--gin_files=gin_configs/inlining/pretrained.gin", *RECIPES[name], *bench.flags]
        subprocess.run(command("train_locally", data, f"--root_dir={root}", *flags), check=True)
        store.save_policy(store.load_policy(root), store.PRETRAINED_DIR / name)


if __name__ == "__main__":
    main()
