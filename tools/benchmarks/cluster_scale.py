"""Compares a round's cost and the trainer's memory on the ten corpora and on ten times as much.

    python tools/benchmarks/cluster_scale.py --root_dir DIR [--minutes 20] [-- train_locally flags]

Both runs resume from a checkpoint whose store of labels is already full, as it is late in a long
run, so that they are measured at their largest and slowest. They use one worker, and each counts
whole cycles of eight rounds and a validation. Times are CPU seconds. Exits 1 if a target is missed.
"""

from __future__ import annotations

import dataclasses
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from cluster_corpora import benchmark_corpora, enlarge, open_bench, parser_for
from cluster_start_up import start_up
from workbench import command, tree_cpu_seconds

from compiler_opt.core import files
from compiler_opt.core.run_folder import RunFolder

CYCLE = 8
MOST_GROWTH = 1.2
MOST_BYTES = 2e9
# Memory has levelled off if the second half of the run raises its peak by no more than this.
MOST_CREEP = 1.05


@dataclasses.dataclass(frozen=True)
class Sample:
    """The totals at the end of a round. The trainer's own time is part of `seconds`."""

    minutes: float
    seconds: float
    trainer_seconds: float
    compiles: int
    resident: int
    peak: int


def first_round(data: Path, root: Path, flags: list[str]) -> RunFolder:
    paths = [f"--data_path={data}", f"--root_dir={root}", "--num_rounds=1"]
    small = ["Counterfactual.megabytes_per_round=0.5", "Validation.max_modules=1"]
    words = command("train_locally", *paths, *flags, *(f"--gin_bindings={b}" for b in small))
    subprocess.run(words, check=True, capture_output=True)
    return RunFolder(root)


def fill(first: RunFolder, root: Path) -> None:
    """Gives the run in `root` a checkpoint that repeats `first`'s labels up to `max_rows`."""
    identity = files.read_json(root / "run.json", "compiler-opt run", 1)["identity"]
    record, arrays = first.load()
    rows, terms = len(arrays["learner.projects"]), arrays["learner.terms"]
    copies = -(-identity["Counterfactual.max_rows"] // rows)
    for name in ("learner.observations", "learner.projects", "learner.terms"):
        arrays[name] = np.concatenate([arrays[name]] * copies)
    arrays["learner.terms"]["row"] += np.repeat(rows * np.arange(copies), len(terms))
    RunFolder(root).save(CYCLE, record | {"rounds": CYCLE}, arrays)


def rounds(data: Path, root: Path, flags: list[str]) -> Iterator[Sample]:
    paths = [f"--data_path={data}", f"--root_dir={root}", "--num_rounds=1000000"]
    words, began = command("train_locally", *paths, *flags), time.monotonic()
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as training:
        try:
            trainer = psutil.Process(training.pid)
            for line in training.stderr:
                if not (said := re.match(r"Round \d+: ([\d,]+) compiles", line)):
                    print(line, end="")
                    continue
                status = Path(f"/proc/{training.pid}/status").read_text()
                yield Sample(
                    (time.monotonic() - began) / 60,
                    tree_cpu_seconds(training.pid),
                    sum(trainer.cpu_times()[:4]),
                    int(said[1].replace(",", "")),
                    trainer.memory_info().rss,
                    1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1]),
                )
        finally:
            training.kill()
    sys.exit("Training stopped; see above.")


def measure(data: Path, first: RunFolder, flags: list[str], minutes: float) -> list[Sample]:
    root = data.with_name(f"run-{data.name}")
    start_up(data, root, flags)
    fill(first, root)
    print(f"\n{data.name} modules\n minutes  CPU s  trainer's  compiles  resident MB  peak MB")
    samples: list[Sample] = []
    for sample in rounds(data, root, flags):
        samples.append(sample)
        print(
            f"{sample.minutes:8.1f}{sample.seconds:7.0f}{sample.trainer_seconds:11.1f}"
            f"{sample.compiles:10}{sample.resident / 1e6:13.0f}{sample.peak / 1e6:9.0f}"
        )
        if len(samples) > 1 and len(samples) % CYCLE == 1 and sample.minutes >= minutes:
            break
    return samples


def per_round(samples: list[Sample], field: str) -> float:
    return (getattr(samples[-1], field) - getattr(samples[0], field)) / (len(samples) - 1)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="The larger run's least length.")
    parser.add_argument("flags", nargs="*", help="More flags for train_locally, after --.")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    bench = open_bench(options)
    corpora, flags = benchmark_corpora(bench), [*bench.flags, *options.flags]
    count = sum(len(corpus.modules) for corpus in corpora)
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = (enlarge(corpora, n, Path(scratch, str(n))) for n in (count, 10 * count))
        first = first_round(once, Path(scratch, "first"), flags)
        large = measure(tenfold, first, flags, options.minutes)
        small = measure(once, first, flags, 0)

    print(f"\n{'':24}{count:>9}{10 * count:>9}    ratio")
    growth = {}
    for name, value in {
        "CPU s a round": lambda run: per_round(run, "seconds"),
        "the trainer's share": lambda run: per_round(run, "trainer_seconds"),
        "compiles a round": lambda run: per_round(run, "compiles"),
        "peak MB": lambda run: run[-1].peak / 1e6,
    }.items():
        growth[name] = value(large) / value(small)
        print(f"{name:24}{value(small):9.1f}{value(large):9.1f}{growth[name]:9.2f}")
    creep = large[-1].peak / large[len(large) // 2].peak
    print(f"The second half of the larger run raised its peak by {creep - 1:.1%}.")
    grew = max(growth["CPU s a round"], growth["peak MB"]) > MOST_GROWTH
    sys.exit(grew or creep > MOST_CREEP or large[-1].peak > MOST_BYTES)


if __name__ == "__main__":
    main()
