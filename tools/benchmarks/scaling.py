"""Measures what the plugin costs a lean link, against the program's size. Prints Markdown tables.

    python tools/benchmarks/scaling.py WORK_DIR [NAMES] [--effort N ...] [--warm] [--identical]

Run shipped.py's prepare step first, with WORK_DIR as --root. Under full LTO the plugin works in the
link, so only links are made here, from the prepared objects. A whole build is the stock compiles
and that link. Peak memory is that of the largest process.

Each link is kept in WORK_DIR/NAME/lean/scaling under a hash of the plugin, and is made once.
"""

from __future__ import annotations

import argparse
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import scaling_links
import scaling_tables
from scaling_links import Measured, Plugin
from shipped_programs import costs
from shipped_programs.commands import run
from shipped_programs.fetching import require_packages
from shipped_programs.recipes import BENCHMARK, LARGE, PROGRAMS
from shipped_programs.steps import Subject, check
from workbench import Workbench, command

from compiler_opt.core.errors import CompilerOptError
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy import store

_IDENTICAL_THREADS = (1, 4)


def _export(bench: Workbench, policy: str, effort: int | None) -> Plugin:
    label = "default effort" if effort is None else f"effort {effort}"
    folder = bench.root / "plugins" / label.replace(" ", "-")
    flags = [f"--policy_path={policy}", f"--output_dir={folder}", *bench.flags]
    run(
        Path.cwd(),
        *command("export_policy", *flags, *[f"--effort={effort}"] * (effort is not None)),
    )
    path = folder / "policy.so"
    return Plugin(label, path, hashlib.sha256(path.read_bytes()).hexdigest()[:12])


def _measure(subject: Subject, plugins: Sequence[Plugin], options: argparse.Namespace) -> Measured:
    counts = _IDENTICAL_THREADS if options.identical else [options.threads]
    warm = options.warm or options.identical
    compiles, stock = scaling_links.stock_costs(subject, options.again)
    links = [
        link
        for plugin in plugins
        for threads in counts
        for link in scaling_links.link(subject, plugin, threads, warm, options.again)
    ]
    print(f"{subject.program.name}: done.", file=sys.stderr)
    return Measured(subject, compiles, stock, links)


def _faults(measured: Measured, tests: bool) -> list[str]:
    """Every link with one plugin must give the same file, which must pass the program's tests."""
    subject, faults = measured.subject, []
    for plugin in dict.fromkeys(link.plugin for link in measured.links):
        first, *others = (link for link in measured.links if link.plugin == plugin)
        faults += [
            f"{subject.program.name}: {other.binary} differs from {first.binary}."
            for other in others
            if other.sha256 != first.sha256
        ]
        if tests and subject.program.check:
            try:
                check(subject.program, first.binary, subject.bench.root)
            except CompilerOptError as error:
                faults.append(f"{first.binary} fails its tests: {error}")
    return faults


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("work_dir", type=Path)
    add("names", nargs="*", help="Default: the eight programs and the large ones.")
    add("--policy", default=store.PRETRAINED, metavar="PATH", help="Default: pretrained.")
    add("--effort", type=int, nargs="+", default=[None], help="Default: the policy's own.")
    add("--warm", action="store_true", help="Link into an empty cache of trials, then link again.")
    threads = parser.add_mutually_exclusive_group().add_argument
    threads("--threads", type=int, help="For the links with the plugin. Default: lld's own.")
    threads("--identical", action="store_true", help="Compare 1 and 4 threads, cold and warm.")
    add("--tests", action="store_true", help="Run each program's own tests on what is linked.")
    add("--again", action="store_true", help="Make the links again, the stock ones too.")
    add("--clang_path", default="clang-22")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in PROGRAMS]:
        parser.error(f"no program is called {unknown[0]}. Choose from {', '.join(PROGRAMS)}.")
    if options.threads is not None and options.threads <= 0:
        parser.error("--threads must be positive.")
    options.names = options.names or [program.name for program in (*BENCHMARK, *LARGE)]
    return options


def main() -> int:
    options = parse()
    require_packages([costs.PACKAGE])
    bench = Workbench(options.work_dir.resolve(), find_toolchain(options.clang_path), workers=1)
    subjects = [Subject.prepared(bench, PROGRAMS[n], "lean") for n in dict.fromkeys(options.names)]
    subjects.sort(key=lambda subject: subject.record("prepare")["stored_bytes"])
    plugins = [_export(bench, options.policy, effort) for effort in dict.fromkeys(options.effort)]
    programs, faults = [], []
    for subject in subjects:
        try:
            programs.append(_measure(subject, plugins, options))
            faults += _faults(programs[-1], options.tests)
        except CompilerOptError as error:
            # One program's failure does not cost the others their links.
            faults.append(f"{subject.program.name}: {error}")
    if programs:
        scaling_tables.print_all(programs)
    if options.tests and not faults:
        print("\nEach program that has tests passes them.")
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (CompilerOptError, OSError) as error:
        sys.exit(f"error: {error}")
