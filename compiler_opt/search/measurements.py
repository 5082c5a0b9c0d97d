"""What trials measured, in the form that networks learn from, and the file that keeps it.

For each of the problems `inlining`, `functions` and `rewrites`, measurements.npz has
`PROBLEM.feature_names` and `.action_names`, and row by row `.observations`, `.actions`, `.savings`
in bytes over action 0, and `.projects`. `seen` names the projects, and `version` is the format's.
"""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import FormatError
from compiler_opt.core.spec import Spec
from compiler_opt.policy import upgrade

FILE_NAME = "measurements.npz"
_LOG = logging.getLogger(__name__)
_VERSION = 1
# Of each problem, in the file of one project.
_MAX_ROWS = 200_000
_COLUMNS = ("observations", "actions", "savings", "projects")


@dataclasses.dataclass(frozen=True, eq=False)
class Measurements:
    """Each row is a decision, one action there, and the bytes that it saves over action 0.

    Attributes:
      projects: Rows with the same number are from the same project.
    """

    spec: Spec
    observations: np.ndarray
    actions: np.ndarray
    savings: np.ndarray
    projects: np.ndarray

    @classmethod
    def of(
        cls,
        spec: Spec,
        rows: Sequence[tuple[np.ndarray, int, float]] = (),
        dtype: type = np.float32,
    ) -> Measurements:
        """Takes one project's observations, actions and savings, row by row."""
        return cls(
            spec,
            np.array([row[0] for row in rows], dtype).reshape(len(rows), len(spec.features)),
            np.array([row[1] for row in rows], np.int64),
            np.array([row[2] for row in rows], np.float32),
            np.zeros(len(rows), np.int64),
        )

    def __len__(self) -> int:
        return len(self.actions)

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}.{name}": getattr(self, name) for name in _COLUMNS}

    @classmethod
    def from_arrays(cls, spec: Spec, prefix: str, arrays: Mapping[str, np.ndarray]) -> Measurements:
        return cls(spec, *(arrays[f"{prefix}.{name}"] for name in _COLUMNS))

    def take(self, rows: slice | np.ndarray) -> Measurements:
        return Measurements(self.spec, *(getattr(self, name)[rows] for name in _COLUMNS))

    def plus(self, others: Iterable[Measurements]) -> Measurements:
        parts = [self, *others]
        columns = (np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS)
        return Measurements(self.spec, *columns)

    def in_project(self, number: int) -> Measurements:
        return dataclasses.replace(self, projects=self.projects + number)

    def fitted_to(self, spec: Spec, source: str) -> Measurements:
        """Keeps the features and the actions of `spec`."""
        features, values = upgrade.measured(self.spec.features, self.observations, spec.features)
        columns = spec.columns_in(features, source, "Measure it again, or leave it out.")
        known = [spec.actions.index(a) if a in spec.actions else -1 for a in self.spec.actions]
        actions = np.array(known, np.int64)[self.actions]
        fitted = Measurements(spec, values[:, columns], actions, self.savings, self.projects)
        return fitted.take(actions >= 0)


def write_measurements(root: Path, sets: Iterable[Measurements], projects: Iterable[str]) -> None:
    arrays = {"version": np.array(_VERSION)}
    for each in sets:
        problem = each.spec.problem
        arrays |= each.arrays(problem) | {
            f"{problem}.feature_names": np.array(each.spec.features, str),
            f"{problem}.action_names": np.array(each.spec.actions, str),
        }
    # Damage can hide the last arrays, so the last is one that every file has.
    files.write_arrays(root / FILE_NAME, arrays | {"seen": np.array(sorted(projects), str)})


def add_measurements(root: Path, sets: Iterable[Measurements], project: str) -> None:
    """Adds to those that a run on one project has, as far as they are of the same spec."""
    try:
        found = read_measurements(root)[0] if (root / FILE_NAME).exists() else {}
    except FormatError as error:
        _LOG.warning("This run's trials are not kept for training to reuse. %s", error)
        return
    for new in sets:
        old = found.get(new.spec.problem)
        rows = old.plus([new]) if old and old.spec == new.spec else new
        found[new.spec.problem] = rows.take(slice(-_MAX_ROWS, None))
    write_measurements(root, found.values(), [project])


def read_measurements(root: Path) -> tuple[dict[str, Measurements], list[str]]:
    """Returns a run's measurements by problem, and the projects that they are from."""
    path = root / FILE_NAME
    if not path.is_file():
        raise FormatError(
            f"There is no {FILE_NAME} in {root}. Name the --root_dir of a finished tune, shrink, "
            "or train_locally with a link."
        )
    arrays, found = files.read_arrays(path), {}
    try:
        files.require_version(path, int(arrays["version"]), _VERSION)
        for problem in (name.removesuffix(".savings") for name in arrays if ".savings" in name):
            names = (arrays[f"{problem}.{part}_names"].tolist() for part in ("feature", "action"))
            spec = Spec(problem, *map(tuple, names))
            found[problem] = Measurements.from_arrays(spec, problem, arrays)
        return found, arrays["seen"].tolist()
    except KeyError as error:
        raise FormatError(f"{path} is damaged: it lacks {error}. Restore or delete it.") from error
