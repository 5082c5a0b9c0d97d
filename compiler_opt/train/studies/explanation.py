"""Works out what a policy has learned: the content of explain's results.json."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from compiler_opt.evaluation.results import demangled
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.inlining import DEFAULT_FEATURE
from compiler_opt.policy.policy import Policy
from compiler_opt.train.studies.disagreements import Disagreements

_MAX_SHUFFLED_ROWS = 20_000
_LISTED_CALLEES = 10
# In the target's estimate of code size, which is about instructions.
_TINY, _SMALL = 10, 50


def feature_importances(
    policy: Policy, observations: np.ndarray, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Shuffles each feature among the rows, and counts the network's answers that change.

    `direction` is 1 if raising the feature always favours inlining, and -1 if it never does.
    """
    rows = observations[rng.permutation(len(observations))[:_MAX_SHUFFLED_ROWS]]

    def margins(values: np.ndarray) -> np.ndarray:
        logits = policy.logits(values)
        return logits[:, 1] - logits[:, 0]

    usual, shuffled, found = margins(rows), rows.copy(), []
    for column, name in enumerate(policy.spec.features):
        shuffled[:, column] = rng.permutation(rows[:, column])
        changed = margins(shuffled)
        pull = (changed - usual) * np.sign(shuffled[:, column] - rows[:, column])
        shuffled[:, column] = rows[:, column]
        found.append(
            {
                "name": name,
                "changed_percent": float(100 * np.mean((changed > 0) != (usual > 0))),
                "direction": float(pull.sum() / np.abs(pull).sum()) if pull.any() else 0.0,
            }
        )
    return sorted(found, key=lambda row: -row["changed_percent"])


def _kind(inlines: bool, size: int, uses: int, is_local: bool, is_shared: bool) -> str:
    length = "tiny" if size <= _TINY else "small" if size <= _SMALL else "large"
    linkage = "static" if is_local else "inline or template" if is_shared else "external"
    calls = "one call" if uses <= 1 else "2 or 3 calls" if uses <= 3 else "4 or more calls"
    return f"{'Inlines' if inlines else 'Keeps'} a {length} {linkage} function with {calls} left"


def explain(
    policy: Policy, modules: Sequence[Disagreements], toolchain: Toolchain, seed: int
) -> dict[str, Any]:
    """At least one of `modules` must have decisions."""
    modules = [module for module in modules if len(module.actions)]
    names = modules[0].names
    observations = np.concatenate([module.observations for module in modules])
    actions = np.concatenate([module.actions for module in modules])
    savings = np.concatenate([module.savings for module in modules])
    departs = np.flatnonzero(actions != observations[:, names.index(DEFAULT_FEATURE)])

    def tally(rows: Sequence[int] | np.ndarray) -> dict[str, int]:
        known = savings[rows][~np.isnan(savings[rows])]
        return {"calls": len(rows), "measured": len(known), "bytes_saved": round(known.sum())}

    traits = ("callee_code_size", "uses", "callee_is_local", "callee_is_shared")
    facts = observations[:, [names.index(name) for name in traits]]
    kinds = collections.defaultdict(list)
    for row in departs.tolist():
        kinds[_kind(actions[row], *facts[row])].append(row)
    by_kind: list[dict[str, Any]] = [{"kind": kind, **tally(rows)} for kind, rows in kinds.items()]
    own = observations[:, [names.index(name) for name in policy.spec.features]]
    return {
        "modules": len(modules),
        "decisions": len(actions),
        "tuned_rules": len(policy.rules),
        "features": feature_importances(policy, own, np.random.default_rng(seed)),
        "departures": {
            **tally(departs),
            "inlines": tally(departs[actions[departs] == 1]),
            "keeps": tally(departs[actions[departs] == 0]),
            "kinds": sorted(by_kind, key=lambda row: (-abs(row["bytes_saved"]), -row["calls"])),
        },
        "callees": {side: demangled(rows, toolchain) for side, rows in _callees(modules).items()},
    }


def _callees(modules: Sequence[Disagreements]) -> dict[str, list[dict[str, Any]]]:
    savings = collections.defaultdict(list)
    for module in modules:
        for row, name in module.callees.items():
            if name:
                savings[module.module, name, bool(module.actions[row])].append(module.savings[row])
    rows: list[dict[str, Any]] = [
        {"module": m, "name": n, "inlines": i, "calls": len(each), "bytes_saved": round(sum(each))}
        for (m, n, i), each in savings.items()
    ]
    rows.sort(key=lambda row: -row["bytes_saved"])
    return {
        "best": [row for row in rows[:_LISTED_CALLEES] if row["bytes_saved"] > 0],
        "worst": [row for row in rows[::-1][:_LISTED_CALLEES] if row["bytes_saved"] < 0],
    }
