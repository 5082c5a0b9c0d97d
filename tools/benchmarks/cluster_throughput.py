"""Times `evaluate` with one worker, with two, and with two on Dask. It needs two idle cores.

    python tools/benchmarks/cluster_throughput.py --root_dir DIR [--projects lua box2d ...]

Times are of the whole command, with its start-up, links and report. Exits 1 if a target is missed.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from cluster_corpora import open_bench, parser_for
from workbench import command

LEAST_SPEED_UP = 1.7
MOST_OVERHEAD = 0.15
PROJECTS = ("box2d", "fasttext", "hiredis", "lua")
SETUPS = (("local", 2), ("dask", 2), ("local", 1))


def clocks() -> np.ndarray:
    """Returns the wall time, the commands' CPU time, and the machine's idle time."""
    machine = psutil.cpu_times()
    return np.array([time.monotonic(), sum(os.times()[2:4]), machine.idle + machine.iowait])


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--projects", nargs="+", default=PROJECTS)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    bench = open_bench(options)
    corpora = [bench.corpus(name) for name in options.projects]
    # Each module is compiled without the policy and with it.
    compiles = 2 * sum(len(corpus.modules) for corpus in corpora)
    seconds, results = {}, set()
    with tempfile.TemporaryDirectory() as scratch:
        data, output = Path(scratch, "data"), Path(scratch, "output")
        data.mkdir()
        for corpus in corpora:
            (data / corpus.name).symlink_to(corpus.root)
        words = command("evaluate", f"--data_path={data}", f"--output_dir={output}")
        words += ["--policy_path=pretrained", f"--clang_path={bench.toolchain.clang}"]
        for executor, workers in SETUPS:
            flags = [f"--executor={executor}", f"--num_workers={workers}"]
            began = clocks()
            subprocess.run([*words, *flags], check=True, stdout=subprocess.DEVNULL)
            took, used, idle = clocks() - began
            seconds[executor, workers] = took
            results.add((output / "results.json").read_text())
            print(
                f"{executor}, {workers}: {compiles} compiles in {took:.1f} s, "
                f"{compiles / took:.2f} a second; {used:.1f} CPU s, and {idle:.1f} s left idle"
            )
    speed_up = seconds["local", 1] / seconds["local", 2]
    overhead = seconds["dask", 2] / seconds["local", 2] - 1
    print(f"Two workers are {speed_up:.2f} times as fast as one; at least {LEAST_SPEED_UP}.")
    print(f"Dask costs {overhead:.1%} over the local pool; at most {MOST_OVERHEAD:.0%}.")
    if len(results) > 1:
        sys.exit("The three runs' results differ.")
    sys.exit(int(speed_up < LEAST_SPEED_UP or overhead > MOST_OVERHEAD))


if __name__ == "__main__":
    main()
