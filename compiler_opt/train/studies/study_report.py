"""Presents a study's results, on the terminal and as report.html."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from compiler_opt.core import files
from compiler_opt.core.savings import percent_saved
from compiler_opt.evaluation import page
from compiler_opt.train.studies import estimator_report, study_results

Results = Mapping[str, Any]
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#d55e00", "#e69f00", "#0072b2", "#56b4e9", "#cc79a7", "#009e73", "#000000")
_MARKERS = "osD^v"


def print_table(results: Results) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 0, 0, 2))
    table.add_column("Arm", overflow="fold")
    for title in ("Linked saving", "Spread", "CPU-seconds", "Against LLVM"):
        table.add_column(title, justify="right", no_wrap=True)
    for arm in study_results.ranked(results["arms"]):
        table.add_row(
            Text(arm["name"]),
            f"{arm['linked_saving']:.2f}%",
            "n/a" if arm["spread"] is None else f"{arm['spread']:.2f}",
            f"{arm['cpu_seconds']:.0f}",
            study_results.against_heuristic(arm),
        )
    Console().print(table)
    estimator = estimator_report.summary(results["estimator"]) if results["estimator"] else []
    print(study_results.conclusion(results), *estimator, *study_results.notices(results), sep="\n")


def write_report(results: Results, folder: Path) -> None:
    """Writes report.html, and its learning curves as curves.svg."""
    arms, audit = results["arms"], results["audit"]
    looks = zip(itertools.cycle(_COLOURS), itertools.cycle(_MARKERS))
    styles = {
        arm["name"]: {"color": c, "marker": m} for arm, (c, m) in zip(arms, looks, strict=False)
    }
    curves = _plot_curves(arms, styles)
    files.write_bytes(folder / "curves.svg", page.to_svg(curves))
    page.write_page(
        folder / "report.html",
        "study.html",
        results=results,
        arms=study_results.ranked(arms),
        conclusion=study_results.conclusion(results),
        notices=study_results.notices(results),
        against_heuristic=study_results.against_heuristic,
        pairs={tuple(pair["arms"]): pair for pair in results["comparisons"]},
        curves=curves,
        estimator=results["estimator"] and estimator_report.section(results["estimator"]),
        audit={name: _totals(rows) for name, rows in audit.items()},
        audit_plot=audit and _plot_audit(audit, styles),
    )


def _plot_curves(arms: Sequence[Results], styles: Mapping[str, Any]) -> Figure:
    figure, axes = page.new_plot(height=4.6)
    for arm in arms:
        seconds, savings = (
            np.array([[0, *(point[key] for point in seed["curve"])] for seed in arm["seeds"]])
            for key in ("cpu_seconds", "linked_saving")
        )
        style, times = styles[arm["name"]], seconds.mean(axis=0)
        axes.plot(times, savings.mean(axis=0), label=arm["name"], markersize=4, **style)
        low, high = savings.min(axis=0), savings.max(axis=0)
        axes.fill_between(times, low, high, color=style["color"], alpha=0.12, linewidth=0)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="CPU-seconds of training", ylabel="Linked size saved, per cent")
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    return figure


def _totals(rows: Sequence[Results]) -> dict[str, float]:
    size = sum(row["bytes"] for row in rows)
    return {
        key: percent_saved(cost=size - sum(row[key] for row in rows), baseline=size)
        for key in ("estimated", "true")
    } | {"modules": len(rows)}


def _plot_audit(audit: Mapping[str, Sequence[Results]], styles: Mapping[str, Any]) -> Figure:
    figure, axes = page.new_plot(height=4.2)
    for name, rows in audit.items():
        true, estimated = ([_totals([row])[key] for row in rows] for key in ("true", "estimated"))
        axes.scatter(true, estimated, s=18, alpha=0.7, linewidths=0, label=name, **styles[name])
    axes.axline((0, 0), slope=1, color=page.MUTED, linewidth=0.8)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set(xlabel="Module's true saving, per cent", ylabel="Estimated saving, per cent")
    figure.legend(frameon=False, ncols=3, loc="outside upper center")
    return figure
