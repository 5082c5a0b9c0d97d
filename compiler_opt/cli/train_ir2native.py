"""Fits IR2Native, which estimates a function's native size from its IR.

It writes estimator.npz, for --estimator_path, and its errors on held-out projects as results.json
and report.html.
"""

from __future__ import annotations

import shlex

from compiler_opt.cli import common_flags, configuration
from compiler_opt.workflows.inlining_setup import InliningSetup

common_flags.define_path("root_dir", "Where to write estimator.npz, results.json and report.html.")
common_flags.define_project()
common_flags.define_held_out()
configuration.define_gin_flags("gin_configs/inlining/ir2native.gin")
common_flags.define_seed()
common_flags.define_time_budget(None)


def run(arguments: list[str]) -> None:
    deadline, root = common_flags.deadline(), common_flags.path("root_dir")
    from compiler_opt.train.studies import estimator_report
    from compiler_opt.train.studies.estimator_fitting import Ir2NativeConfig
    from compiler_opt.workflows.train_ir2native import EstimatorConfig, train_ir2native

    classes = {"Inlining": InliningSetup, "Ir2Native": Ir2NativeConfig}
    setup, ir2native = configuration.load(classes, list(classes))
    config = common_flags.read(EstimatorConfig, setup=setup, ir2native=ir2native)
    with common_flags.executor() as executor:
        errors = train_ir2native(config, executor, deadline)
    print(*estimator_report.summary(errors), f"Details: {root / 'report.html'}", sep="\n")
    print(
        "Train on it: compiler-opt train_locally --gin_files=gin_configs/inlining/dqn.gin "
        f"--estimator_path={shlex.quote(str(root))} --data_path CORPUS --root_dir DIR"
    )
