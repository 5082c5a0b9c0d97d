"""Measures how long `train_locally` takes to be ready for its first compile, by corpus size.

    python tools/benchmarks/cluster_start_up.py --root_dir DIR

Times are CPU seconds, with the corpus in the page cache. Exits 1 if the target is missed.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from cluster_corpora import benchmark_corpora, enlarge, open_bench, parser_for
from workbench import command, tree_cpu_seconds

SIZES = (3_000, 30_000)
MOST_GROWTH = 10.0


def start_up(data: Path, root: Path, flags: list[str]) -> tuple[float, int]:
    """Returns the CPU time and the memory when the run has been opened. It leaves its run.json."""
    words = command("train_locally", f"--data_path={data}", f"--root_dir={root}", *flags)
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as training:
        try:
            for line in training.stderr:
                if line.startswith("Training on"):
                    memory = psutil.Process(training.pid).memory_info().rss
                    return tree_cpu_seconds(training.pid), memory
                print(line, end="")
        finally:
            training.kill()
    sys.exit("Training did not start; see above.")


def main() -> None:
    bench = open_bench(parser_for(__doc__).parse_args())
    corpora, times = benchmark_corpora(bench), []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            data = enlarge(corpora, size, Path(scratch, "data"))
            seconds, memory = start_up(data, Path(scratch, "run"), bench.flags)
        times.append(seconds)
        print(f"{size:>6,} modules: {seconds:.1f} s, {memory / 1e6:.0f} MB")
    growth = times[1] / times[0]
    print(f"Ten times the modules take {growth:.2f} times as long; at most {MOST_GROWTH:g}.")
    sys.exit(growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
