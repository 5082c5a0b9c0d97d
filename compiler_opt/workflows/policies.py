"""Reads the inlining policy at a path: one of ours, or one that ml-compiler-opt saved."""

from __future__ import annotations

import logging
from pathlib import Path

from compiler_opt.core.executor import Executor
from compiler_opt.policy import lite, store
from compiler_opt.policy.inlining import DEFAULT_FEATURE, inlining_spec
from compiler_opt.policy.policy import Policy
from compiler_opt.workflows.project import Project

SAVED_MODEL = "saved_model.pb"
HOW_TO_EXPORT = (
    "Export it: compiler-opt export_policy --policy_path {policy} --format plugin --output_dir DIR"
)

_LOG = logging.getLogger(__name__)


def folder_of(path: str | Path) -> Path:
    """Returns the policy's own folder, given that or the `root_dir` above it."""
    folder = Path(path).expanduser()
    is_policy = any((folder / name).exists() for name in (store.MANIFEST, lite.MODEL, SAVED_MODEL))
    return folder if is_policy else folder / "saved_policy"


def load(path: str | Path) -> lite.AnyPolicy:
    folder = folder_of(path)
    if str(path) != store.PRETRAINED and not (folder / store.MANIFEST).exists():
        model = None
        if (folder / lite.MODEL).is_file():
            model = (folder / lite.MODEL).read_bytes()
        elif (folder / SAVED_MODEL).is_file():
            # The released models have no TFLite form.
            from compiler_opt.export.mlgo_model import to_tflite

            model = to_tflite(folder)
        if model is not None:
            return lite.read_lite_policy(folder, model, inlining_spec([DEFAULT_FEATURE]))
    return store.load_policy(Path(path).expanduser())


def starting_policy(path: str | Path, project: Project, executor: Executor, seed: int) -> Policy:
    """Returns a policy to go on from. One of upstream's is first distilled on the corpora."""
    policy = load(path)
    project.runner.check(policy)
    if isinstance(policy, Policy):
        return policy
    from compiler_opt.train.distillation import DistillationConfig, distil

    _LOG.info("%s was saved by ml-compiler-opt, so a network is fitted to its decisions.", path)
    config = DistillationConfig(rounds=2, max_modules=100)
    student, _ = distil(policy, project.runner, executor, project.modules, config, seed)
    return student.with_metadata(projects=sorted(corpus.name for corpus in project.corpora))
