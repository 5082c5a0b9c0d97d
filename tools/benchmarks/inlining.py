"""Compares ways to inline on the ten sample projects, and prints Markdown tables.

    python tools/benchmarks/inlining.py WORK_DIR [PART ...]

Results are kept in WORK_DIR, so an interrupted run goes on where it was. Training is timed in
CPU-seconds, two to a second on two cores. pretrained.py measures the policies that ship.
"""

from __future__ import annotations

import argparse
import json
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from inlining_builds import built_in_sizes, plain_sizes, policy_sizes
from inlining_training import train_to_end, train_with_marks
from workbench import Sizes, Workbench

from compiler_opt.core import files
from compiler_opt.core.savings import mean_percent_saved, percent_saved
from compiler_opt.corpus import samples
from compiler_opt.evaluation import page
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy import store

CXX = ("fasttext", "libsass", "double-conversion", "box2d", "bullet", "highs-ipm")
C = ("lua", "zstd", "hiredis", "brotli")
HELD_OUT = ("fasttext", "bullet", "lua")
# Nothing that is scored here is trained on.
TRAINING = tuple(r.name for r in samples.load_recipes().values() if r.group == "extra")
THRESHOLDS = (15, 30, 50)
SEEDS = (0, 1, 2)
_KINDS = ("object_bytes", "linked_bytes", "code_bytes")


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, str):
            return value
        return f"{value:,}" if isinstance(value, int) else f"{value:.2f}"

    print(f"\n## {title}\n\n| {' | '.join(header)} |\n|---|{'---:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


class Benchmark:
    """Each part measures what is not in the workbench yet, and prints its table."""

    PARTS = ("plain", "thresholds", "learners", "flips", "final_reward", "built_in")

    def __init__(self, bench: Workbench, options: argparse.Namespace) -> None:
        self._bench = bench
        self._options = options

    def _saved(self, project: str, sizes: Sizes) -> float:
        baseline = plain_sizes(self._bench, project)
        return percent_saved(cost=sizes["linked_bytes"], baseline=baseline["linked_bytes"])

    def _scored(self, folder: Path, project: str) -> Sizes:
        policy = store.load_policy(folder)
        # The name of the weights tells a retrained policy from the one that was measured.
        name = f"{folder.name}-{next(folder.glob('weights-*')).stem}"
        return policy_sizes(self._bench, name, policy, project)

    def plain(self) -> None:
        rows = (
            [p, len(self._bench.corpus(p).modules), *map(plain_sizes(self._bench, p).get, _KINDS)]
            for p in CXX + C
        )
        print_table("Plain -Oz", ["Project", "Modules", "Object", "Linked", "Code only"], rows)

    def _threshold_savings(self, threshold: int, projects: Sequence[str]) -> list[float]:
        return [self._saved(p, plain_sizes(self._bench, p, threshold)) for p in projects]

    def thresholds(self) -> None:
        columns = [self._threshold_savings(threshold, CXX + C) for threshold in THRESHOLDS]
        rows = [*zip(CXX + C, *columns, strict=True), ["All", *map(mean_percent_saved, columns)]]
        print_table("-inline-threshold, % linked", ["Project", *map(str, THRESHOLDS)], rows)

    def _trained(self, learner: str, seed: int, marks: Sequence[int]) -> list[list[object]]:
        """Returns, for each mark: CPU-seconds, compiles, and the held-out projects' savings."""
        rows = []
        for folder in train_with_marks(self._bench, learner, seed, TRAINING, marks):
            spent = json.loads((folder / "spent.json").read_text())
            saved = [self._saved(p, self._scored(folder, p)) for p in HELD_OUT]
            costs = [round(spent["cpu_seconds"]), round(spent["compiles"])]
            rows.append([*costs, *saved, mean_percent_saved(saved[:2])])
        return rows

    def learners(self) -> None:
        marks = {"pretrained": self._options.marks, "ppo": self._options.ppo_marks}
        curves = {name: self._trained(name, 0, own) for name, own in marks.items()}
        # The threshold is chosen on the projects that judge it, which favours it.
        best = max(
            THRESHOLDS, key=lambda t: mean_percent_saved(self._threshold_savings(t, CXX + C))
        )
        saved = self._threshold_savings(best, HELD_OUT)
        level = mean_percent_saved(saved[:2])
        rows = [[f"{name}.gin", *row] for name, curve in curves.items() for row in curve]
        rows.append([f"-inline-threshold={best}", "", "", *saved, level])
        header = ["Policy", "CPU-seconds", "Compiles", *HELD_OUT, "Mean of fasttext and bullet"]
        print_table("Trained without these three, % linked", header, rows)

        figure, axes = page.new_plot()
        for (name, curve), colour in zip(curves.items(), (page.GOOD, page.BAD), strict=True):
            minutes = [0, *(row[0] / 60 for row in curve)]
            axes.plot(minutes, [0, *(r[-1] for r in curve)], "o-", c=colour, label=f"{name}.gin")
        axes.axhline(level, color=page.MUTED, linestyle="--", label=f"-inline-threshold={best}")
        axes.set(xlabel="CPU-minutes of training", ylabel="fasttext and bullet, % smaller linked")
        axes.legend(frameon=False)
        files.write_bytes(self._bench.root / "saving-against-cpu.svg", page.to_svg(figure))

    def flips(self) -> None:
        (folder,) = train_with_marks(self._bench, "counterfactual", 0, CXX + C, [360])
        spent = json.loads((folder / "spent.json").read_text())
        row = [round(spent[key]) for key in ("flips", "compiles", "cpu_seconds")]
        header = ["Flips", "Compiles", "CPU-seconds", "Flips per CPU-second"]
        print_table("A whole run on the ten projects", header, [[*row, row[0] / row[2]]])

    def final_reward(self) -> None:
        rounds, rows = self._options.num_rounds, []
        for seed in SEEDS:
            folder = train_to_end(self._bench, "final_reward", seed, TRAINING, rounds)
            spent = json.loads((folder / "spent.json").read_text())
            saved = [self._saved(p, self._scored(folder, p)) for p in CXX]
            costs = [round(spent["cpu_seconds"]), round(spent["compiles"])]
            rows.append([str(seed), *costs, *saved, mean_percent_saved(saved)])
        columns = list(zip(*rows, strict=True))[3:]
        rows.append(["Mean", "", "", *map(statistics.fmean, columns)])
        header = ["Seed", "CPU-seconds", "Compiles", *CXX, "All six"]
        print_table("final_reward.gin, trained without these, % linked", header, rows)

    def built_in(self) -> None:
        sizes = built_in_sizes(self._bench, self._options.policy, CXX + C)
        saved = {project: self._saved(project, own) for project, own in sizes.items()}
        rows = [[project, value] for project, value in saved.items()]
        for language, projects in (("C++", CXX), ("C", C)):
            rows.append([f"All in {language}", mean_percent_saved([saved[p] for p in projects])])
        print_table("With the model built into clang, % linked", ["Project", "Saved"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(Benchmark.PARTS)}; default: all.")
    parser.add_argument("--clang_path", default="clang-22")
    parser.add_argument("--num_workers", type=int, default=2)
    parser.add_argument("--marks", type=int, nargs="+", default=[120, 360, 600, 3600])
    parser.add_argument("--ppo_marks", type=int, nargs="+", default=[360, 1800, 3600])
    parser.add_argument("--num_rounds", type=int, help="For final_reward. Default: ten minutes.")
    parser.add_argument("--policy", type=Path, default=store.PRETRAINED, help="For built_in.")
    options = parser.parse_args()
    if unknown := set(options.parts).difference(Benchmark.PARTS):
        parser.error(f"There is no part {min(unknown)}.")
    toolchain = find_toolchain(options.clang_path)
    bench = Workbench(options.work_dir.absolute(), toolchain, options.num_workers)
    benchmark = Benchmark(bench, options)
    for part in options.parts or Benchmark.PARTS:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
