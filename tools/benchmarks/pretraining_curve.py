"""Shows what the networks for functions and rewrites save, against the projects they learn from.

    python tools/benchmarks/pretraining_curve.py PRETRAINING_DIR SHIPPED_DIR [PROGRAM ...]

It fits both to the labels of the first so many of Debian's packages, in a fixed random order, and
links shipped.py's programs with each pair. Run inlining_pretrain.py's `debian` in the first folder,
and shipped.py's `prepare` in the second.
"""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

import numpy as np
from inlining import print_table
from pretrained_sizes import Candidate, Case, weigh
from pretraining_fits import REWRITES, fit_functions, fit_rewrites, measured
from shipped_programs.recipes import DEVELOPMENT, PROGRAMS
from shipped_programs.steps import Subject
from workbench import Workbench

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.savings import mean_percent_saved, percent_saved
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy import store
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner


def policies(runs: list[Path], counts: list[int]) -> dict[int, Policy]:
    """Those for no project and for all are the shipped policy's, with and without the two."""
    whole = store.load_policy(store.PRETRAINED)
    assert whole.functions and whole.rewrites
    functions, rewrites = whole.functions.spec, whole.rewrites.spec
    moves, sites = measured(runs[:1], functions), measured(runs, rewrites)
    order = np.random.default_rng(0).permutation(np.union1d(*(each.projects for each in sites)))
    found = {0: dataclasses.replace(whole, functions=None, rewrites=None)}
    for count in counts:
        own = [
            [r.take(np.isin(r.projects, order[:count])) for r in rows] for rows in (moves, sites)
        ]
        # So that each goes over its labels as often.
        steps = REWRITES.steps_per_round * count // len(order)
        found[count] = dataclasses.replace(
            whole,
            functions=fit_functions(functions, own[0]),
            rewrites=fit_rewrites(rewrites, own[1], steps),
        )
    return found | {len(order): whole}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pretraining_dir", type=Path)
    parser.add_argument("shipped_dir", type=Path)
    parser.add_argument("names", nargs="*", help="Default: the programs to develop on.")
    parser.add_argument("--projects", type=int, nargs="+", default=[10, 35])
    parser.add_argument("--num_workers", type=int, default=2)
    options = parser.parse_args()
    names = options.names or [program.name for program in DEVELOPMENT]
    if unknown := set(names).difference(PROGRAMS):
        parser.error(f"There is no program {min(unknown)}.")
    bench = Workbench(options.shipped_dir.resolve(), find_toolchain(None), options.num_workers)
    cases = [Case.of(Subject.prepared(bench, PROGRAMS[name], "lean")) for name in names]
    runs = [options.pretraining_dir / f"runs/pretraining-debian{end}" for end in ("", "-again")]
    fitted, runner = policies(runs, options.projects), CompilationRunner.create(bench.toolchain)
    links = weigh(bench, cases, [Candidate.create(str(n), p, runner) for n, p in fitted.items()])
    if not all(map(all, links)):
        raise CompilerOptError("A link failed; see above.")
    rows = []
    for column, count in enumerate(fitted, 1):
        saved = [
            percent_saved(cost=own[column]["stored_bytes"], baseline=own[0]["stored_bytes"])
            for own in links
        ]
        rows.append([str(count), *saved, mean_percent_saved(saved)])
    print_table("Stored bytes saved, %", ["Projects", *names, "Mean"], rows)


if __name__ == "__main__":
    try:
        main()
    except CompilerOptError as error:
        raise SystemExit(f"error: {error}") from None
