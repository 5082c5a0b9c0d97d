"""Makes the policy and the starting sequences that ship for one objective.

It sees only the "extra" sample projects, so no benchmark project and no other release of one.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
from pathlib import Path

from workbench import Workbench, command

from compiler_opt.corpus import samples
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy.store import save_policy
from compiler_opt.problems.pass_order import shipped
from compiler_opt.problems.pass_order.objective import BYTES, INSTRUCTIONS, OBJECTIVES
from compiler_opt.problems.pass_order.search import starts

ROUNDS = 16
# A try costs far less when no code is generated.
TRIES = {BYTES: 50, INSTRUCTIONS: 120}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root_dir", type=Path, required=True)
    parser.add_argument("--objective", choices=OBJECTIVES, default=BYTES)
    parser.add_argument("--output_dir", type=Path, help="Default: the package's own folder.")
    parser.add_argument("--clang_path")
    parser.add_argument("--num_workers", type=int, default=1)
    flags = parser.parse_args()
    bench = Workbench(flags.root_dir, find_toolchain(flags.clang_path), flags.num_workers)
    output = flags.output_dir or shipped.folder(flags.objective)
    projects = [r.name for r in samples.load_recipes().values() if r.group == "extra"]
    data = f"--data_path={bench.folder_of('pass-order', projects)}"
    run = bench.root / "runs" / f"pass-order-{flags.objective}"

    bindings = [
        f"PassOrder.objective='{flags.objective}'",
        "PassOrder.max_bitcode_bytes=45000",
        f"train_eval.validate_every={ROUNDS}",
        "Validation.projects=('libyaml', 'opencc')",
    ]
    training = ["--gin_files=gin_configs/pass_order/ppo.gin", f"--num_rounds={ROUNDS}"]
    training += [f"--gin_bindings={binding}" for binding in bindings]
    subprocess.run(
        command("train_locally", data, f"--root_dir={run}", *training, *bench.flags), check=True
    )
    save_policy(shipped.load(run), output)

    finder = [sys.executable, Path(__file__).with_name("pass_order_starts.py"), data]
    finder += [f"--objective={flags.objective}", f"--clang_path={bench.toolchain.clang}"]
    finder += [f"--policy_path={output}", f"--output={output / starts.FILE}"]
    for stage in ("find", "polish"):
        subprocess.run([*finder, stage, f"--tries={TRIES[flags.objective]}"], check=True)


if __name__ == "__main__":
    main()
