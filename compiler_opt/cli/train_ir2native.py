"""Fits IR2Native, which estimates a function's native size from its IR.

It writes estimator.npz, for --estimator_path, and its errors on held-out projects as results.json
and report.html.
"""

from __future__ import annotations

import logging
import shlex

from absl import flags

from compiler_opt.cli import common_flags, configuration, inlining_setup
from compiler_opt.core import files
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.run_folder import open_run
from compiler_opt.decisions.inlining.ir2native import FILE_NAME, save_estimator

common_flags.define_path("root_dir", "Where to write estimator.npz, results.json and report.html.")
common_flags.define_project()
inlining_setup.define_held_out()
configuration.define_gin_flags("gin_configs/inlining/ir2native.gin")
common_flags.define_seed()
common_flags.define_time_budget(None)

_LOG = logging.getLogger(__name__)
# The share of the time left that goes to compiling the training modules.
_TRAINING_SHARE = 0.55
_CLOSING_SECONDS = 5.0


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    root = common_flags.path("root_dir")
    from compiler_opt.studies import estimator_report
    from compiler_opt.studies.estimator_run import EstimatorRun
    from compiler_opt.train.ir2native import Ir2NativeConfig

    classes = {"Inlining": inlining_setup.InliningSetup, "Ir2Native": Ir2NativeConfig}
    setup, config = configuration.load(classes, list(classes))
    corpora, runner = setup.unrewarded().load()
    split = inlining_setup.hold_out(corpora)
    deadline = deadline.earlier_by(min(_CLOSING_SECONDS, deadline.remaining() / 10))
    with open_run(root, {}), common_flags.executor() as executor:
        work = EstimatorRun(runner, executor, split, config, flags.FLAGS.seed)
        _LOG.info(
            "Compiling %d modules to learn from.", min(len(split.training), config.max_modules)
        )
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
    print(*estimator_report.summary(errors), f"Details: {root / 'report.html'}", sep="\n")
    print(
        "Train on it: compiler-opt train_locally --gin_files=gin_configs/inlining/dqn.gin "
        f"--estimator_path={shlex.quote(str(root))} --data_path CORPUS --root_dir DIR"
    )
