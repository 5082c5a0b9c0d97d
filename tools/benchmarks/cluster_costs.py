"""Measures what a task costs each single process that all tasks pass through.

    python tools/benchmarks/cluster_costs.py --root_dir DIR [--modules 13]

A process is saturated by as many workers as its cost goes into a task's own. Times are CPU time.
Real training tasks are timed first. Dask then carries the same jobs and results with no compiling,
and the learner, with a full store of labels, learns from the results and writes its checkpoint.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cluster_corpora import benchmark_corpora, open_bench, parser_for
from workbench import tree_cpu_seconds

from compiler_opt.core.executor import all_or_raise
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.executors.dask_executor import DaskConfig, DaskExecutor
from compiler_opt.policy import store
from compiler_opt.problems.inlining.runner import CompilationRunner

CARRIED_TASKS = 500
LOOPBACK = ("--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0")


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    began = sum(os.times()[:4])
    result = work(*arguments)
    return sum(os.times()[:4]) - began, result


def repeated(items: Sequence[Any], count: int) -> list[Any]:
    return list(itertools.islice(itertools.cycle(items), count))


def answer_at_once(job: tuple[Any, int]) -> bytes:
    return os.urandom(job[1])


@contextlib.contextmanager
def dask(folder: Path, role: str, *flags: str) -> Iterator[int]:
    """Starts a scheduler or a worker as a user does, and yields its process id."""
    paths = os.pathsep.join(sys.path)
    env = os.environ | {"PYTHONPATH": paths, "TMPDIR": str(folder), "COMPILER_OPT_CACHE": "cache"}
    words = [sys.executable, "-m", "dask", role, *LOOPBACK, "--scheduler-file=address", *flags]
    with subprocess.Popen(words, cwd=folder, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def carrying_costs(jobs: list[tuple[Any, int]], folder: Path) -> dict[str, float]:
    """Returns each process's seconds a task, once the worker has the modules."""
    announced, give_up = folder / "address", time.monotonic() + 120
    with dask(folder, "scheduler", "--port=0") as scheduler:
        while not (announced.exists() and announced.read_text().endswith("}")):
            if time.monotonic() > give_up:
                sys.exit("`dask scheduler` did not start.")
            time.sleep(0.1)
        config = DaskConfig(json.loads(announced.read_text())["address"])
        with (
            dask(folder, "worker", "--nthreads=4", "--no-nanny") as worker,
            contextlib.closing(DaskExecutor(config)) as executor,
        ):

            def totals_after(batch: list[Any]) -> np.ndarray:
                all_or_raise(executor.map(answer_at_once, batch))
                return np.array([*map(tree_cpu_seconds, (scheduler, worker)), time.process_time()])

            before = totals_after(jobs)
            costs = (totals_after(repeated(jobs, CARRIED_TASKS)) - before) / CARRIED_TASKS
    return dict(zip(("scheduler", "worker", "client"), costs, strict=True))


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--modules", type=int, default=13, help="How many real tasks to time.")
    options = parser.parse_args()
    bench = open_bench(options)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The Dask worker imports this module, and needs no TensorFlow.
    from compiler_opt.train.counterfactual import CounterfactualConfig
    from compiler_opt.train.learner import Setting

    modules = [module for corpus in benchmark_corpora(bench) for module in corpus.modules]
    runner, policy = CompilationRunner.create(bench.toolchain), store.load_policy(store.PRETRAINED)
    config = CounterfactualConfig()
    learner = config.create(Setting(runner, modules, 0, policy))
    work = learner.propose(0, policy)
    # A round's jobs are sorted by size, so evenly spaced ones stand for them all.
    tasks, count = len(work.jobs), min(options.modules, len(work.jobs))
    jobs = [work.jobs[(2 * index + 1) * tasks // (2 * count)] for index in range(count)]
    times, results = zip(*(timed(work.fn, job) for job in jobs), strict=True)
    sizes = [len(pickle.dumps(result)) for result in results]
    training = np.mean(times)
    compiling = np.mean([timed(runner.baseline, job.module)[0] for job in jobs])
    print(f"A training task takes {training:.2f} s, and the slowest of {count} {max(times):.2f} s.")
    print(f"Its result is {np.mean(sizes) / 1e3:.0f} kB. A plain compile takes {compiling:.2f} s.")

    with tempfile.TemporaryDirectory() as scratch:
        costs = carrying_costs(list(zip(jobs, sizes, strict=True)), Path(scratch))

        def learn(num_tasks: int) -> None:
            learner.learn(0, repeated(results, num_tasks))
            RunFolder(Path(scratch)).save(1, {}, learner.state())

        rows_a_task = np.mean([len(result.observations) for result in results])
        learn(int(config.max_rows / rows_a_task) + count)
        for size in (tasks, 20 * tasks):
            seconds = timed(learn, size)[0]
            costs[f"learner, rounds of {size}"] = seconds / size
            print(f"The learner takes {seconds:.2f} s for a round of {size} tasks.")

    print(f"Dask takes {1e3 * costs.pop('worker'):.1f} ms a task on the worker.")
    print(f"\n{'':26}ms a task  workers in training  in evaluate")
    for name, cost in costs.items():
        plain = "" if name.startswith("learner") else f"{compiling / cost:13.0f}"
        print(f"{name:26}{1e3 * cost:9.1f}{training / cost:21.0f}{plain}")


if __name__ == "__main__":
    # Under its own name, so that a worker can find `answer_at_once`.
    import cluster_costs

    cluster_costs.main()
