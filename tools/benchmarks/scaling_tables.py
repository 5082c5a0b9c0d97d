"""Prints what links cost, as Markdown tables. The programs come smallest first."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from inlining import print_table
from scaling_links import Link, Measured
from shipped_programs import costs
from shipped_programs.costs import Cost
from shipped_programs.recipes import BENCHMARK

_MEGABYTE = 1e6


def print_all(programs: Sequence[Measured]) -> None:
    _print_stock(programs)
    ways = list(zip(*(program.links for program in programs), strict=True))
    for links in ways:
        _print_links(programs, links)
    _print_growth(programs, "stock", [program.stock_link for program in programs])
    for links in ways:
        _print_growth(programs, links[0].way, [link.cost for link in links])
    if len(ways) > len({links[0].plugin for links in ways}):
        _print_identity(programs)


def _cells(cost: Cost) -> list[str]:
    return [f"{cost['cpu_seconds']:,.2f}", f"{cost['peak_bytes'] / _MEGABYTE:,.0f}"]


def _ratios(cost: Cost, base: Cost) -> list[float]:
    return [cost["cpu_seconds"] / base["cpu_seconds"], cost["peak_bytes"] / base["peak_bytes"]]


def _print_stock(programs: Sequence[Measured]) -> None:
    header = ["Program", "Stored bytes", "Compiles, CPU-seconds", "Compiles, peak MB"]
    header += ["Link, CPU-seconds", "Link, peak MB"]
    rows = [
        [p.subject.program.name, p.stored_bytes, *_cells(p.compiles), *_cells(p.stock_link)]
        for p in programs
    ]
    print_table("The stock build", header, rows)


def _print_links(programs: Sequence[Measured], links: Sequence[Link]) -> None:
    rows, of_benchmark = [], []
    for program, link in zip(programs, links, strict=True):
        whole, stock = (costs.total([program.compiles, c]) for c in (link.cost, program.stock_link))
        size = link.stored_bytes / program.stored_bytes
        ratios = [*_ratios(whole, stock), *_ratios(link.cost, program.stock_link)]
        name = program.subject.program.name
        rows.append([name, link.stored_bytes, f"{1 - size:.2%}", *_cells(link.cost), *ratios])
        if program.subject.program in BENCHMARK:
            of_benchmark.append([size, *ratios])
    if len(of_benchmark) > 1:
        size, *ratios = map(statistics.geometric_mean, zip(*of_benchmark, strict=True))
        heading = f"Geometric mean, {len(of_benchmark)} of the eight"
        rows.append([heading, "", f"{1 - size:.2%}", "", "", *ratios])
    header = ["Program", "Stored bytes", "Saved", "Link, CPU-seconds", "Link, peak MB"]
    header += ["CPU time over the stock build's", "Memory over the stock build's"]
    header += ["CPU time over the stock link's", "Memory over the stock link's"]
    print_table(f"With the plugin: {links[0].way}", header, rows)


def _print_growth(programs: Sequence[Measured], way: str, links: Sequence[Cost]) -> None:
    rows = []
    for program, cost in zip(programs, links, strict=True):
        megabytes = program.stored_bytes / _MEGABYTE
        multiples = [program.stored_bytes / programs[0].stored_bytes, *_ratios(cost, links[0])]
        rate = cost["cpu_seconds"] / megabytes
        rows.append([program.subject.program.name, megabytes, *_cells(cost), rate, *multiples])
    smallest = programs[0].subject.program.name
    header = ["Program", "Stock size, MB", "CPU-seconds", "Peak MB", "CPU-seconds a MB"]
    header += [f"{what} over {smallest}'s" for what in ("Size", "CPU time", "Memory")]
    print_table(f"The link against size: {way}", header, rows)


def _print_identity(programs: Sequence[Measured]) -> None:
    plugins = list(dict.fromkeys(link.plugin for link in programs[0].links))
    rows = []
    for program in programs:
        binaries = [{each.sha256 for each in program.links if each.plugin == p} for p in plugins]
        rows.append(
            [program.subject.program.name, *("NO" if len(b) > 1 else "yes" for b in binaries)]
        )
    header = ["Program", *(plugin.label for plugin in plugins)]
    print_table("Every link above gives the same file", header, rows)
