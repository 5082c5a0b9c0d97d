"""What earlier runs of `tune` and of training measured, as more data to learn from."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from compiler_opt.core.spec import Spec
from compiler_opt.search.measurements import Measurements, read_measurements

# Each run's projects are numbered from a multiple of this, clear of every other's.
_PROJECTS_PER_RUN = 10_000


class Reused:
    """`projects` names those that the runs saw."""

    def __init__(self, roots: Sequence[Path]) -> None:
        read = {root: read_measurements(root) for root in roots}
        self._runs = {root: sets for root, (sets, _) in read.items()}
        self.projects = sorted({name for _, names in read.values() for name in names})

    def fitted_to(self, spec: Spec) -> list[Measurements]:
        return [
            sets[spec.problem].fitted_to(spec, str(root)).in_project(number * _PROJECTS_PER_RUN)
            for number, (root, sets) in enumerate(self._runs.items(), 1)
            if spec.problem in sets
        ]
