"""Keeps training and export from replacing a policy that some other work made.

What happens depends on the policy that is there:

- Tuned: `tune` and `shrink` go on from it. Training and `export_policy` refuse to replace it.
- Trained: The same `train_locally` run resumes, unless you have added rules. All else refuses.
- Cloned, or exported as a model: `train_bc` replaces a clone, and `export_policy` an export.
"""

from __future__ import annotations

from pathlib import Path

from compiler_opt.core.errors import ConfigError, FormatError, LaterFormatError
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.policy import rules, store
from compiler_opt.policy.lite import AnyPolicy
from compiler_opt.policy.policy import Policy
from compiler_opt.workflows.outputs import SAVED_POLICY


def check_for_training(run: RunFolder, start: AnyPolicy | None) -> None:
    """A run replaces only what it saved itself, and no rule that a person has added since."""
    folder = run.root / SAVED_POLICY
    if not (folder / store.MANIFEST).exists():
        return
    policy = _readable(folder)
    inherited = start.rules.named if isinstance(start, Policy) else ()
    is_tuned = policy is not None and "tuning" in policy.metadata
    if not run.was_begun or is_tuned or not set(_rules(folder)) <= set(inherited):
        raise _refusal(folder, "--root_dir", " To start from it, pass it as --policy_path too.")


def check_for_cloning(root: Path) -> None:
    """A clone replaces only another clone."""
    folder = root / SAVED_POLICY
    if not (folder / store.MANIFEST).exists():
        return
    policy = _readable(folder)
    noted = policy.metadata if policy else {}
    if "agreement_with_training_trace" not in noted or "tuning" in noted or _rules(folder):
        raise _refusal(folder, "--root_dir")


def check_for_export(folder: Path, source: Path) -> None:
    """An exported model has no rules, limits or presets, so it replaces no policy that has."""
    if not (folder / store.MANIFEST).exists():
        return
    policy = _readable(folder)
    is_another_run = folder.resolve().name == SAVED_POLICY and folder.resolve() != source.resolve()
    has_more = policy and any(
        (
            policy.rules,
            policy.safety,
            policy.functions,
            policy.rewrites,
            policy.presets,
            policy.effort,
        )
    )
    if is_another_run or has_more or _rules(folder):
        raise _refusal(folder, "--output_dir")


def _readable(folder: Path) -> Policy | None:
    try:
        return store.load_policy(folder, None)
    except LaterFormatError:
        raise
    except FormatError:
        return None


def _rules(folder: Path) -> tuple[rules.Rule, ...]:
    listing = folder / rules.FILE_NAME
    return rules.read_rules(listing) if listing.exists() else ()


def _refusal(folder: Path, flag: str, advice: str = "") -> ConfigError:
    return ConfigError(
        f"This would overwrite the policy or the rules in {folder}, which it did not make. Move "
        f"that folder away, or choose another {flag}.{advice}"
    )
