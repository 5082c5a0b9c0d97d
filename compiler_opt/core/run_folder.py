"""A long command's `root_dir`: who holds it, what it is for, and its checkpoints."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError, FormatError

_LOG = logging.getLogger(__name__)
_FORMAT = "compiler-opt run"
# The version of run.json stands for the checkpoints beside it too.
_VERSION = 1
_KEPT_CHECKPOINTS = 2


class RunFolder:
    """Checkpoints are JSON values and named arrays, one file a round."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folder = root / "checkpoints"

    def _checkpoints(self) -> list[Path]:
        return sorted(self._folder.glob("round-*.npz"))

    def save(
        self, round_index: int, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> None:
        path = self._folder / f"round-{round_index:08d}.npz"
        encoded = np.frombuffer(json.dumps(record).encode(), np.uint8)
        files.write_arrays(path, {**arrays, "record": encoded})
        for stale in [p for p in self._checkpoints() if p <= path][:-_KEPT_CHECKPOINTS]:
            stale.unlink()

    def load(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """Returns the newest checkpoint that is whole, if there is one."""
        for path in reversed(self._checkpoints()):
            try:
                arrays = files.read_arrays(path)
                return json.loads(arrays.pop("record").tobytes()), arrays
            except (FormatError, KeyError, ValueError):
                _LOG.warning("%s is damaged; going back to the checkpoint before it.", path)
        return None


@contextlib.contextmanager
def open_run(root: Path, identity: Mapping[str, Any]) -> Iterator[RunFolder]:
    """Claims `root`. If it holds an earlier run, that must have had the same `identity`."""
    root.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(root / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ConfigError(
            f"Another run is using {root}. Wait for it, or choose another --root_dir."
        ) from None
    try:
        run, manifest = RunFolder(root), root / "run.json"
        if manifest.exists() and run._checkpoints():
            earlier = files.read_json(manifest, _FORMAT, _VERSION).get("identity", {})
            _require_same(root, earlier, json.loads(json.dumps(identity)))
        else:
            files.write_json(manifest, _FORMAT, _VERSION, {"identity": identity})
        for leftover in root.rglob(f".*{files.PARTIAL_SUFFIX}"):
            leftover.unlink()
        yield run
    finally:
        lock.release()


def _require_same(root: Path, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    # A setting that the earlier run's release did not have is no difference.
    differences = [
        f"\n  {name} was {value} and is now {now.get(name)}"
        for name, value in earlier.items()
        if value != now.get(name)
    ]
    if differences:
        raise ConfigError(
            f"{root} holds a different run, which this one cannot resume:{''.join(differences)}\n"
            "Run it as before, or choose another --root_dir."
        )
