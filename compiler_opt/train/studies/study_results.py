"""Sums up a study's runs: the arms and comparisons of results.json."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from compiler_opt.train.studies.significance import welch_p_value

DEFAULT_CPU_SECONDS = 300.0
SIGNIFICANCE = 0.05
# Arms whose CPU times differ by more than this factor did not have equal budgets.
_UNEQUAL = 1.25
WHOLE_PROGRAM = (
    "A link takes the whole program, so the arms are judged on modules that they trained on too. "
    "For a score on unseen code, train on other projects and name this one as --held_out."
)

Curve = Sequence[Mapping[str, Any]]


def sum_up_arm(name: str, curves: Mapping[int, Curve]) -> dict[str, Any]:
    """`curves` holds each seed's points, which are equal in number. The last is its result."""
    lasts = [curve[-1] for curve in curves.values()]
    savings = [point["linked_saving"] for point in lasts]
    return {
        "name": name,
        "linked_saving": statistics.fmean(savings),
        "spread": statistics.stdev(savings) if len(savings) > 1 else None,
        "cpu_seconds": statistics.fmean(point["cpu_seconds"] for point in lasts),
        "p_value_against_heuristic": welch_p_value(savings, [0.0] * len(savings)),
        "projects": {
            project: statistics.fmean(point["projects"][project] for point in lasts)
            for project in lasts[0]["projects"]
            if all(project in point["projects"] for point in lasts)
        },
        "seeds": [{"seed": seed, **curve[-1], "curve": curve} for seed, curve in curves.items()],
    }


def compare_arms(arms: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Compares each pair, with the one that saved more first."""
    comparisons = []
    for pair in itertools.combinations(ranked(arms), 2):
        p_value = welch_p_value(*([seed["linked_saving"] for seed in a["seeds"]] for a in pair))
        comparisons.append(
            {
                "arms": [arm["name"] for arm in pair],
                "difference": pair[0]["linked_saving"] - pair[1]["linked_saving"],
                "p_value": p_value,
                "distinguishable": p_value is not None and p_value < SIGNIFICANCE,
            }
        )
    return comparisons


def ranked(arms: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return sorted(arms, key=lambda arm: -arm["linked_saving"])


def against_heuristic(arm: Mapping[str, Any]) -> str:
    p_value = arm["p_value_against_heuristic"]
    if p_value is None or p_value >= SIGNIFICANCE:
        return "cannot be told apart"
    return "better" if arm["linked_saving"] > 0 else "worse"


def conclusion(results: Mapping[str, Any]) -> str:
    best = ranked(results["arms"])[0]
    name, saving = best["name"], f"{best['linked_saving']:.2f}%"
    lead = f"{name} saves most, {saving}"
    if best["linked_saving"] <= 0:
        lead = f"No arm beats LLVM's heuristic. {name} is nearest, at {saving}"
    if len(results["seeds"]) < 2:
        return f"{lead}. With one seed, arms cannot be told apart."
    pairs = [pair for pair in results["comparisons"] if pair["arms"][0] == best["name"]]
    if ties := [pair["arms"][1] for pair in pairs if not pair["distinguishable"]]:
        return f"{lead}, but cannot be told apart from {', '.join(ties)}."
    return f"{lead}, and is ahead of every other arm by more than chance." if pairs else f"{lead}."


def notices(results: Mapping[str, Any]) -> list[str]:
    found, arms = [], results["arms"]
    if not results["complete"]:
        found.append("Time ran out before the study ended. Run the same command again to go on.")
    held_out = results["held_out"]
    if not held_out["unseen"] and held_out.get("links"):
        found.append(WHOLE_PROGRAM)
    elif not held_out["unseen"]:
        found.append(
            "The corpus is too small to split: the arms are judged on what they trained on."
        )
    seconds = [arm["cpu_seconds"] for arm in arms]
    if max(seconds) > _UNEQUAL * min(seconds):
        found.append(
            f"The arms had from {min(seconds):.1f} to {max(seconds):.1f} CPU-seconds, as a budget "
            "this small cannot be shared evenly in whole rounds. Raise it for a fair comparison."
        )
    if idle := [a["name"] for a in arms if not all(seed["has_policy"] for seed in a["seeds"])]:
        found.append(f"Some runs made no policy, and count as the heuristic: {', '.join(idle)}.")
    if results["failures"]:
        found.append(f"{len(results['failures'])} training modules failed; see results.json.")
    return found
