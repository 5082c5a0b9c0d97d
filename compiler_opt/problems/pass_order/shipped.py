"""Finds the pretrained policy and starting sequences for an objective."""

from __future__ import annotations

from pathlib import Path

from compiler_opt.policy.policy import Policy
from compiler_opt.policy.store import PRETRAINED, PRETRAINED_DIR, load_policy
from compiler_opt.problems.pass_order import binding
from compiler_opt.problems.pass_order.features import PROBLEM
from compiler_opt.problems.pass_order.objective import BYTES


def folder(objective: str) -> Path:
    root = PRETRAINED_DIR / PROBLEM
    return root if objective == BYTES else root / objective


def load(path: str | Path, objective: str = BYTES) -> Policy:
    """Reads a pass-ordering policy. "pretrained" is the one that ships for `objective`."""
    found = folder(objective) if str(path) == PRETRAINED else Path(path).expanduser()
    policy = load_policy(found, PROBLEM)
    binding.check_policy(policy)
    return policy
