"""Measures inlining policies on programs that they have not seen, and prints Markdown tables.

    python tools/benchmarks/pretrained.py WORK_DIR PART [NAMES] [--policy PATH ...]

Parts:
  sizes   The stored bytes that each policy saves on shipped.py's programs, and how far any frame
          grows. Run shipped.py's prepare step first, with the same --build and WORK_DIR as --root.
  plain   The same for the ten sample projects: x86-64, no LTO and the default link.
  builds  Rebuilds the programs from source with and without policy.so, in turns. Gives the ratios
          of CPU time and of the largest process's peak memory, checks the sizes against those of
          `sizes`, and runs each program's tests.
  time    Runs the binaries of `builds` and the baselines in turns. It needs an idle machine.

Each measurement is kept in WORK_DIR under a hash of the policy and the plugin, and is made once.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from inlining import CXX, C, print_table
from pretrained_builds import STEP, rebuild, under
from pretrained_sizes import Candidate, Case, largest_frame_growth, weigh
from shipped_programs.recipes import BENCHMARK, PROGRAMS
from shipped_programs.steps import Record, Subject, median_ratio
from shipped_programs.targets import BUILDS
from workbench import Workbench

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.savings import mean_percent_saved, percent_saved
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy import store
from compiler_opt.problems.inlining.runner import CompilationRunner

PARTS = ("sizes", "plain", "builds", "time")
_MEAN = "Geometric mean"


class Benchmark:
    """Each part prints its tables, and adds to `faults` whatever makes them unsound."""

    def __init__(self, bench: Workbench, options: argparse.Namespace) -> None:
        self._bench, self._options = bench, options
        self._candidates = _candidates(bench, options.policy, options.built_in)
        self.faults: list[str] = []

    def sizes(self) -> None:
        subjects = self._subjects()
        links = self._weigh_shipped(subjects)
        fixed = {s.program.name: s.record("prepare").get("fixed_options_bytes") for s in subjects}
        extra = {"The fixed options": fixed} if all(fixed.values()) else {}
        self._print_sizes(self._options.build, links, {_MEAN: list(links)}, extra)

    def plain(self) -> None:
        names = self._options.names
        links = self._weigh({name: Case(name, self._bench.corpus(name)) for name in names})
        groups = {f"{_MEAN}, C++": CXX, f"{_MEAN}, C": C}
        self._print_sizes("sample projects", links, groups, {})

    def builds(self) -> None:
        subjects = self._subjects()
        links = self._weigh_shipped(subjects)
        self._forget(STEP, subjects)
        rebuild(self._bench, subjects, self._candidates)
        for column, candidate in enumerate(self._candidates, 1):
            rows, ratios = [], []
            for subject in subjects:
                name, record = subject.program.name, under(subject, candidate).record(STEP)
                if not record or name not in links:
                    self.faults.append(f"{name} does not build under {candidate.label}.")
                    continue
                before, after = (record["costs"][side] for side in ("baseline", "policy"))
                ratios.append([after[key] / before[key] for key in ("cpu_seconds", "peak_bytes")])
                built = [record["baseline_bytes"], record["stored_bytes"]]
                expected = [links[name][side]["stored_bytes"] for side in (0, column)]
                if built != expected:
                    self.faults.append(
                        f"{name} has {built} bytes from source, without and with "
                        f"{candidate.label}, but {expected} from its corpus."
                    )
                if record["tests"] == "FAILED":
                    self.faults.append(f"{name} fails its tests under {candidate.label}.")
                spent = [before["cpu_seconds"], round(before["peak_bytes"] / 1e6)]
                spent += [f"{ratio:.3f}" for ratio in ratios[-1]]
                same = "yes" if built == expected else "NO"
                rows.append([name, *spent, built[1], same, record["tests"]])
            if len(rows) == len(subjects):
                means = map(statistics.geometric_mean, zip(*ratios, strict=True))
                rows.append([_MEAN, "", "", *(f"{mean:.3f}" for mean in means), "", "", ""])
            header = ["Program", "CPU-seconds, no policy", "Peak MB, no policy", "CPU time ratio"]
            header += ["Peak memory ratio", "Stored bytes", "As from the corpus", "Own tests"]
            print_table(f"From source, {self._options.build}: {candidate.label}", header, rows)

    def time(self) -> None:
        subjects = [subject for subject in self._subjects() if subject.program.workload]
        if not subjects:
            raise CompilerOptError("These programs only link. Time one of the benchmark's.")
        for run in (under(s, candidate) for s in subjects for candidate in self._candidates):
            if run.record(STEP).get("tests") != "pass":
                raise CompilerOptError(
                    f"{run.run_folder} has no binary that passes its tests. Run `builds` first."
                )
        self._forget("time", subjects)
        for candidate in self._candidates:
            timings = [under(s, candidate).timing(self._options.repeats) for s in subjects]
            names = [
                s.program.name + " (emulated)" * bool(s.program.target.emulator) for s in subjects
            ]
            columns = [[timing["ratio"] for timing in timings], list(map(median_ratio, timings))]
            cells = [
                [f"{x:.3f}" for x in (*own, statistics.geometric_mean(own))] for own in columns
            ]
            print_table(
                f"Run time over the baseline's, {self._options.build}: {candidate.label}",
                ["Program", "Ratio of the least times", "Median of the turns' ratios"],
                zip([*names, _MEAN], *cells, strict=True),
            )

    def _subjects(self) -> list[Subject]:
        build = self._options.build
        return [Subject.prepared(self._bench, PROGRAMS[n], build) for n in self._options.names]

    def _forget(self, step: str, subjects: Sequence[Subject]) -> None:
        for subject in subjects if self._options.again else ():
            for candidate in self._candidates:
                under(subject, candidate).forget(step)

    def _weigh(self, cases: Mapping[str, Case]) -> dict[str, list[Record]]:
        """Returns the links of those cases of which none failed."""
        found = weigh(self._bench, list(cases.values()), self._candidates)
        links = {name: own for name, own in zip(cases, found, strict=True) if all(own)}
        self.faults += [f"{name} does not link; see above." for name in cases if name not in links]
        return links

    def _weigh_shipped(self, subjects: Sequence[Subject]) -> dict[str, list[Record]]:
        links = self._weigh({subject.program.name: Case.of(subject) for subject in subjects})
        for subject in subjects:
            name, built = subject.program.name, subject.record("prepare")["stored_bytes"]
            if name in links and (linked := links[name][0]["stored_bytes"]) != built:
                self.faults.append(
                    f"{name}'s baseline has {linked:,} bytes from its corpus, but {built:,} from "
                    "source. Prepare it again with this compiler."
                )
        return links

    def _print_sizes(
        self,
        title: str,
        links: Mapping[str, Sequence[Record]],
        groups: Mapping[str, Sequence[str]],
        extra: Mapping[str, Mapping[str, int]],
    ) -> None:
        """`extra` has more columns of stored bytes, and each of `groups` gets a row of means."""
        labels = [candidate.label for candidate in self._candidates]

        def cells(savings: Sequence[float]) -> list[str]:
            own = savings[: len(labels)]
            spread = [f"{max(own) - min(own):.2f}"] * (len(own) > 1)
            return [*(f"{saving:.2f}%" for saving in savings), *spread]

        saved, rows, frames = {}, [], []
        for name, (baseline, *own) in links.items():
            sizes = [*(each["stored_bytes"] for each in own), *(e[name] for e in extra.values())]
            saved[name] = [percent_saved(cost=s, baseline=baseline["stored_bytes"]) for s in sizes]
            rows.append([name, baseline["stored_bytes"], *cells(saved[name])])
            growths = [largest_frame_growth(baseline, each) for each in own]
            frames.append([name, *(f"{n:,} (`{f}`)" if n > 0 else "0" for n, f in growths)])
        for heading, group in groups.items():
            if members := [saved[name] for name in group if name in saved]:
                means = [mean_percent_saved(column) for column in zip(*members, strict=True)]
                rows.append([f"{heading} ({len(members)})", "", *cells(means)])
        spread = ["Spread, in points"] * (len(labels) > 1)
        header = ["Program", "Baseline", *labels, *extra, *spread]
        print_table(f"Stored bytes saved, {title}", header, rows)
        print_table(f"Largest growth of a frame, in bytes, {title}", ["Program", *labels], frames)


def _candidates(bench: Workbench, paths: Sequence[str], built_in: bool) -> list[Candidate]:
    """Labels each by its folder's name, or by its path where the names are alike."""
    runner, candidates = CompilationRunner.create(bench.toolchain, "plugin"), []
    names = collections.Counter(Path(path).name for path in paths)
    for path in paths:
        policy, name = store.load_policy(path), Path(path).name
        if built_in:
            policy = dataclasses.replace(policy.inlining_alone(), safety=None, presets={})
        label = (name if names[name] == 1 else path) + ", built in" * built_in
        candidates.append(Candidate.create(label, policy, runner))
    return candidates


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("work_dir", type=Path)
    add("part", choices=PARTS)
    add("names", nargs="*", help="Default: the eight programs; for plain, the ten projects.")
    add("--policy", nargs="+", action="extend", metavar="PATH", help="Default: pretrained.")
    add("--build", choices=BUILDS, default="lean", help="Full LTO (default), ThinLTO or no LTO.")
    add(
        "--built_in", action="store_true", help="Keep only the network that inlines, as LLVM would."
    )
    add("--repeats", type=int, default=15, help="Timed runs of each binary. Default: 15.")
    add("--again", action="store_true", help="Replace what builds or time has recorded.")
    add("--clang_path", default="clang-22")
    add("--num_workers", type=int, default=2)
    options = parser.parse_intermixed_args()
    is_plain = options.part == "plain"
    known = CXX + C if is_plain else PROGRAMS
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no program is called {unknown[0]}. Choose from {', '.join(known)}.")
    if min(options.repeats, options.num_workers) <= 0:
        parser.error("--repeats and --num_workers must be positive.")
    usual = known if is_plain else [program.name for program in BENCHMARK]
    options.names = list(dict.fromkeys(options.names or usual))
    options.policy = options.policy or [store.PRETRAINED]
    return options


def main() -> int:
    options = parse()
    toolchain = find_toolchain(options.clang_path)
    bench = Workbench(options.work_dir.resolve(), toolchain, options.num_workers)
    benchmark = Benchmark(bench, options)
    getattr(benchmark, options.part)()
    for fault in benchmark.faults:
        print(f"error: {fault}", file=sys.stderr)
    return int(bool(benchmark.faults))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CompilerOptError, OSError) as error:
        sys.exit(f"error: {error}")
