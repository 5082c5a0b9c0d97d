"""Presents IR2Native's errors, on the terminal and as a report."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from compiler_opt.evaluation import page

Errors = Mapping[str, Any]


def summary(errors: Errors) -> list[str]:
    functions, decisions, tested = errors["functions"], errors["decisions"], errors["tested_on"]
    if functions is None:
        return ["The estimator is untested: no held-out function was compiled in time."]
    lines = [
        f"On {tested['modules']} {tested['relation']}, the estimator's median error for a "
        f"function's size is {functions['median_error_percent']:.1f}%, against "
        f"{functions['instruction_count_median_error_percent']:.1f}% from instruction count alone."
    ]
    if decisions and decisions["count_with_effect"]:
        lines.append(
            "It has the sign of a decision's effect right at "
            f"{decisions['right_sign_percent']:.0f}% of "
            f"{decisions['count_with_effect']:,} calls, and LLVM's heuristic at "
            f"{decisions['heuristic_right_sign_percent']:.0f}%. Its median error there is "
            f"{decisions['median_error_bytes']:.0f} bytes, on a median effect of "
            f"{decisions['median_effect_bytes']:.0f}."
        )
    return lines


def section(errors: Errors) -> dict[str, Any]:
    """Returns what the template estimator_section.html needs."""
    functions, decisions = errors["functions"], errors["decisions"]
    return {
        **errors,
        "summary": summary(errors),
        "function_plot": functions and _plot_functions(functions["points"]),
        "decision_plot": decisions and _plot_decisions(decisions["points"]),
    }


def write_report(errors: Errors, folder: Path) -> None:
    page.write_page(folder / "report.html", "estimator.html", estimator=section(errors))


def _plot_functions(points: Mapping[str, Any]) -> Figure:
    figure, axes = page.new_plot()
    true = np.array(points["true"])
    errors = np.clip(100 * (np.array(points["estimated"]) / true - 1), -100, 100)
    axes.axhspan(-10, 10, color=page.MUTED, alpha=0.25, linewidth=0)
    axes.scatter(true, errors, s=9, color=page.GOOD, alpha=0.5, linewidths=0)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter("")
    axes.set(xlabel="Function's true size, bytes", ylabel="Estimate's error, per cent")
    return figure


def _plot_decisions(points: Mapping[str, Any]) -> Figure:
    figure, axes = page.new_plot(height=4.8)
    true, estimated = np.array(points["true"]), np.array(points["estimated"])
    wrong = ((estimated > 0) != (true > 0)) & (true != 0)
    for rows, colour, label in (
        (~wrong, page.GOOD, "right sign, or no effect"),
        (wrong, page.BAD, "wrong sign"),
    ):
        axes.scatter(true[rows], estimated[rows], s=10, c=colour, alpha=0.55, lw=0, label=label)
    reach = 1.3 * max(np.abs(true).max(), np.abs(estimated).max(), 10)
    axes.plot([-reach, reach], [-reach, reach], color=page.MUTED, linewidth=0.8)
    axes.set_xscale("symlog", linthresh=10)
    axes.set_yscale("symlog", linthresh=10)
    for axis, line in ((axes.xaxis, axes.axvline), (axes.yaxis, axes.axhline)):
        axis.set_major_formatter("{x:,.0f}")
        line(0, color="black", linewidth=0.8)
    axes.set(xlabel="Bytes that inlining saves, measured", ylabel="Estimated reward, bytes")
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    figure.legend(frameon=False, ncols=2, loc="outside upper right", markerscale=2)
    return figure
