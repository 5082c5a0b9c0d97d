"""Presents an evaluation's results, on the terminal and as report.html."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from compiler_opt.evaluation import page

_LISTED_MODULES = 100
_LABEL_LENGTH = 56

Results = Mapping[str, Any]


def headline(results: Results) -> str:
    saved = results["percent_saved"]["linked"]
    before, after = (results[side]["linked_bytes"] for side in ("baseline", "policy"))
    verdict = f"{abs(saved):.2f}% {'smaller' if saved > 0 else 'larger'}" if saved else "unchanged"
    return f"Linked size is {verdict}: {before:,} to {after:,} bytes"


def notices(results: Results) -> list[str]:
    found = []
    if any(project["seen_in_training"] for project in results["projects"].values()):
        found.append(
            "* The policy trained or was tuned on this project; other code will gain less."
        )
    if results["failures"]:
        found.append(
            f"{len(results['failures'])} modules failed. Those that fail with no policy are left "
            "out, and the others count at their baseline size."
        )
    return found


def print_table(results: Results) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 1))
    table.add_column("Project", overflow="fold")
    for title in (
        "Linked\nbaseline",
        "\npolicy",
        "\nsaved",
        "Objects\nbaseline",
        "\npolicy",
        "\nsaved",
    ):
        table.add_column(title, justify="right", no_wrap=True)
    for name, row in results["projects"].items():
        cells = []
        for kind in ("linked", "object"):
            cells += [f"{row[side][f'{kind}_bytes']:,}" for side in ("baseline", "policy")]
            cells.append(f"{row['percent_saved'][kind]:.2f}%")
        table.add_row(Text(name + " *" * row["seen_in_training"]), *cells)
    Console().print(table)
    print(f"{headline(results)}.")
    if len(results["projects"]) > 1:
        print(f"Geometric mean over projects: {results['mean_linked_percent_saved']:.2f}% saved.")
    for notice in notices(results):
        print(notice)


def write_report(results: Results, folder: Path) -> None:
    modules = sorted(
        results["modules"].items(),
        key=lambda m: -abs(m[1]["policy"]["object_bytes"] - m[1]["baseline"]["object_bytes"]),
    )
    page.write_page(
        folder / "report.html",
        "evaluation.html",
        results=results,
        headline=headline(results),
        notices=notices(results),
        modules=modules[:_LISTED_MODULES],
        project_plot=_plot_projects(results["projects"]),
        module_plot=_plot_modules(list(results["modules"].values())),
        function_plots={
            k: _plot_functions(rows) for k, rows in results["functions"].items() if rows
        },
    )


def _shortened(name: str) -> str:
    return name if len(name) <= _LABEL_LENGTH else name[: _LABEL_LENGTH - 1] + "…"


def _plot_projects(projects: Mapping[str, Any]) -> Figure:
    figure, axes = page.new_plot(height=1.2 + 0.42 * len(projects))
    places = np.arange(len(projects))
    for offset, kind, colour in ((-0.2, "linked", page.GOOD), (0.2, "object", page.MUTED)):
        savings = [project["percent_saved"][kind] for project in projects.values()]
        bars = axes.barh(places + offset, savings, 0.38, color=colour, label=kind)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks(places, map(_shortened, projects))
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel("Per cent saved")
    figure.legend(frameon=False, ncols=2, loc="outside upper right")
    return figure


def _plot_modules(modules: Sequence[Any]) -> Figure:
    figure, axes = page.new_plot()
    sizes = [max(1, module["baseline"]["object_bytes"]) for module in modules]
    savings = [module["percent_saved"]["object"] for module in modules]
    colours = [page.GOOD if s > 0 else page.BAD if s < 0 else page.MUTED for s in savings]
    axes.scatter(sizes, savings, s=16, c=colours, alpha=0.7, linewidths=0)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xscale("log" if modules else "linear")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.set(xlabel="Module's object size at the baseline, bytes", ylabel="Per cent saved")
    return figure


def _plot_functions(rows: Sequence[Any]) -> Figure:
    figure, axes = page.new_plot(height=0.9 + 0.24 * len(rows))
    growth = [row["policy"] - row["baseline"] for row in rows]
    colour = page.BAD if growth[0] > 0 else page.GOOD
    bars = axes.barh(range(len(rows)), np.abs(growth), color=colour)
    axes.bar_label(bars, [f"{value:+,}" for value in growth], padding=3, fontsize=8)
    axes.set_yticks(range(len(rows)), [_shortened(row["name"]) for row in rows], fontsize=8)
    axes.invert_yaxis()
    axes.set_xlabel("Bytes")
    return figure
