"""Presents an explanation, on the terminal and as report.html."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from compiler_opt.evaluation import page

Results = Mapping[str, Any]
_PLOTTED_FEATURES, _PRINTED_ROWS = 20, 6
_COLOURS = {
    "more favours inlining": "#0072b2",
    "more favours keeping": "#e69f00",
    "mixed": page.MUTED,
}


def _lean(feature: Results) -> str:
    inlining, keeping, mixed = _COLOURS
    return (
        inlining
        if feature["direction"] > 0.5
        else keeping
        if feature["direction"] < -0.5
        else mixed
    )


def _that_matter(results: Results) -> list[Results]:
    return [feature for feature in results["features"] if feature["changed_percent"]]


def summary(results: Results) -> list[str]:
    departures, saved = results["departures"], results["percent_saved"]
    lines = [
        f"The policy departs from LLVM's heuristic at {departures['calls']:,} of "
        f"{results['decisions']:,} calls: it inlines {departures['inlines']['calls']:,} and keeps "
        f"{departures['keeps']['calls']:,}.",
        f"In all it saves {saved['object']:.2f}% of the objects and {saved['linked']:.2f}% linked.",
    ]
    if results["seen_in_training"]:
        lines.append(f"It trained or was tuned on {', '.join(results['seen_in_training'])}.")
    if results["tuned_rules"]:
        lines.append(
            f"Its {results['tuned_rules']:,} tuned rules count among the departures. The features "
            "describe its network alone."
        )
    if results["skipped_modules"]:
        lines.append(
            f"{results['skipped_modules']:,} modules failed or ran out of time, and their calls "
            "are left out."
        )
    return lines


def print_summary(results: Results) -> None:
    print(*summary(results), sep="\n")
    if features := _that_matter(results)[:_PRINTED_ROWS]:
        print("\nAnswers that change when a feature is shuffled:")
        for feature in features:
            print(f"{feature['changed_percent']:8.1f}%  {feature['name']} ({_lean(feature)})")
    if kinds := results["departures"]["kinds"][:_PRINTED_ROWS]:
        print("\nObject bytes that its departures save:")
        for row in kinds:
            counts = f"{row['measured']:,} of {row['calls']:,} measured"
            print(f"{row['bytes_saved']:9,}  {row['kind']} ({counts})")


def write_report(results: Results, folder: Path) -> None:
    features = _that_matter(results)[:_PLOTTED_FEATURES]
    page.write_page(
        folder / "report.html",
        "explanation.html",
        results=results,
        summary=summary(results),
        feature_plot=features and _plot_features(features),
    )


def _plot_features(features: Sequence[Results]) -> Figure:
    figure, axes = page.new_plot(height=1.2 + 0.24 * len(features))
    shares = [feature["changed_percent"] for feature in features]
    bars = axes.barh(range(len(features)), shares, color=[_COLOURS[_lean(f)] for f in features])
    axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.set_yticks(range(len(features)), [feature["name"] for feature in features], fontsize=9)
    axes.invert_yaxis()
    axes.set_xlabel("Answers that change, per cent")
    handles = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    figure.legend(handles=handles, frameon=False, ncols=3, loc="outside upper right")
    return figure
