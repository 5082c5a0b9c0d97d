"""Plots an evaluation's savings by project and by module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from compiler_opt.evaluation import page

_LABEL_LENGTH = 56


def _shortened(name: str) -> str:
    return name if len(name) <= _LABEL_LENGTH else name[: _LABEL_LENGTH - 1] + "…"


def plot_projects(projects: Mapping[str, Any]) -> Figure:
    figure, axes = page.new_plot(height=1.2 + 0.42 * len(projects))
    places = np.arange(len(projects))
    for offset, kind, colour in ((-0.2, "stored", page.GOOD), (0.2, "object", page.MUTED)):
        savings = [project["percent_saved"][kind] for project in projects.values()]
        bars = axes.barh(places + offset, savings, 0.38, color=colour, label=kind)
        axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks(places, map(_shortened, projects))
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel("Per cent saved")
    figure.legend(frameon=False, ncols=2, loc="outside upper right")
    return figure


def plot_modules(modules: Sequence[Any]) -> Figure:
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
