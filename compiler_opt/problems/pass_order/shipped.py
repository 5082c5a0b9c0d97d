"""Finds the pretrained policy and starting sequences for an objective."""

from __future__ import annotations

from pathlib import Path

from compiler_opt.policy.store import PRETRAINED_DIR
from compiler_opt.problems.pass_order.features import PROBLEM
from compiler_opt.problems.pass_order.objective import BYTES


def folder(objective: str) -> Path:
    root = PRETRAINED_DIR / PROBLEM
    return root if objective == BYTES else root / objective
