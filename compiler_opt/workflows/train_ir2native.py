"""Fits IR2Native to a corpus, and tests it on the held-out part."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.executor import Executor
from compiler_opt.core.run_folder import open_run
from compiler_opt.train.studies import estimator_report
from compiler_opt.train.studies.estimator_fitting import Ir2NativeConfig
from compiler_opt.train.studies.estimator_run import EstimatorRun
from compiler_opt.train.studies.ir2native import FILE_NAME, save_estimator
from compiler_opt.workflows import outputs
from compiler_opt.workflows.inlining_setup import InliningSetup
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.settings import check

_LOG = logging.getLogger(__name__)
# The share of the time left that goes to compiling the training modules.
_TRAINING_SHARE = 0.55
_CLOSING_SECONDS = 5.0


@dataclasses.dataclass(frozen=True)
class EstimatorConfig:
    project: ProjectConfig
    root_dir: Path
    held_out: Sequence[str] = ()
    setup: InliningSetup = dataclasses.field(default_factory=InliningSetup)
    ir2native: Ir2NativeConfig = dataclasses.field(default_factory=Ir2NativeConfig)
    seed: int = 0


def train_ir2native(
    config: EstimatorConfig, executor: Executor, deadline: Deadline = NEVER
) -> dict[str, Any]:
    """Writes estimator.npz, report.html and results.json, and returns the last: its errors."""
    check(config.ir2native, {"Ir2Native": Ir2NativeConfig})
    project, root = config.setup.unrewarded().load(config.project), config.root_dir
    split = project.hold_out(config.held_out)
    deadline = deadline.earlier_by(min(_CLOSING_SECONDS, deadline.remaining() / 10))
    with open_run(root, {}, outputs.ESTIMATION):
        work = EstimatorRun(project.runner, executor, split, config.ir2native, config.seed)
        count = min(len(split.training), config.ir2native.max_modules)
        _LOG.info("Compiling %d modules to learn from.", count)
        estimator = work.train(Deadline.after(_TRAINING_SHARE * deadline.remaining()))
        for stale in ("results.json", "report.html"):
            (root / stale).unlink(missing_ok=True)
        save_estimator(estimator, root)
        _LOG.info(
            "Saved %s. Testing it on %d modules.", root / FILE_NAME, len(work.tested_modules())
        )
        errors = work.test(estimator, deadline)
        files.write_json(root / "results.json", "compiler-opt estimator errors", 1, errors)
        estimator_report.write_report(errors, root)
    return errors
