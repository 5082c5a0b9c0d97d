"""A long command's `root_dir`: who holds it, what it is for, and its checkpoints."""

from __future__ import annotations

import contextlib
import difflib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import ConfigError, FormatError

_LOG = logging.getLogger(__name__)
_FORMAT = "compiler-opt run"
# The version of run.json stands for the checkpoints beside it too. Version 2 has the state of
# each of tuning's searches.
_VERSION = 2
_KEPT_CHECKPOINTS = 2
_SHOWN_CHARACTERS, _SHOWN_CHANGES = 80, 5


class RunFolder:
    """Checkpoints are JSON values and named arrays, one file a round.

    Attributes:
      earlier: The identity with which a resumed run began, which may be an older release's.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.earlier: Mapping[str, Any] | None = None
        self._folder = root / "checkpoints"

    def predates(self, setting: str) -> bool:
        """Whether the run was begun by a release that did not have this part of its identity."""
        return self.earlier is not None and setting not in self.earlier

    def _path(self, round_index: int) -> Path:
        return self._folder / f"round-{round_index:08d}.npz"

    def _checkpoints(self) -> list[Path]:
        return sorted(self._folder.glob(f"round-{8 * '[0-9]'}.npz"))

    def save(
        self, round_index: int, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
    ) -> None:
        path = self._path(round_index)
        encoded = np.frombuffer(json.dumps(record).encode(), np.uint8)
        files.write_arrays(path, {**arrays, "record": encoded})
        # Any that are later than this one were passed over as damaged.
        kept = [p for p in self._checkpoints() if p <= path][-_KEPT_CHECKPOINTS:]
        for stale in set(self._checkpoints()).difference(kept):
            stale.unlink()

    def load(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """Returns the newest checkpoint that is whole, if there is one."""
        paths = self._checkpoints()
        for path in reversed(paths):
            try:
                arrays = files.read_arrays(path)
                return json.loads(arrays.pop("record").tobytes()), arrays
            except (FormatError, KeyError, ValueError):
                if path != paths[0]:
                    _LOG.warning("%s is damaged; going back to the checkpoint before it.", path)
        # Starting afresh would soon replace the saved policy with a beginner's.
        if paths and paths[-1] > self._path(1):
            raise FormatError(
                f"Every checkpoint in {self._folder} is damaged. To go on from the saved policy, "
                "pass it as --policy_path with another --root_dir. To start again, delete them."
            )
        if paths:
            _LOG.warning("%s is damaged; starting from the first round.", paths[0])
        return None


@contextlib.contextmanager
def open_run(root: Path, identity: Mapping[str, Any]) -> Iterator[RunFolder]:
    """Claims `root`. If it holds an earlier run, that must have had the same `identity`."""
    with files.claim(root, "run", "--root_dir", ConfigError):
        run, manifest = RunFolder(root), root / "run.json"
        if run._checkpoints():
            earlier = files.read_json(manifest, _FORMAT, _VERSION).get("identity")
            if not isinstance(earlier, dict):
                raise FormatError(f"{manifest} is damaged. Restore it, or change --root_dir.")
            _require_same(root, earlier, json.loads(json.dumps(identity)))
            run.earlier = earlier
        else:
            files.write_json(manifest, _FORMAT, _VERSION, {"identity": identity})
        # A power cut leaves these. Other folders under `root` may be another command's.
        for folder in ("", "checkpoints/", "saved_policy/**/"):
            for leftover in root.glob(f"{folder}.*{files.PARTIAL_SUFFIX}"):
                leftover.unlink(missing_ok=True)
        yield run


def _require_same(root: Path, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    # A setting that the earlier run's release did not have is no difference.
    differences = [
        f"\n  {name} {_change(value, now.get(name))}"
        for name, value in earlier.items()
        if value != now.get(name)
    ]
    if differences:
        raise ConfigError(
            f"{root} holds a different run, which this one cannot resume:{''.join(differences)}\n"
            "Run it as before, or choose another --root_dir."
        )


def _change(earlier: Any, now: Any) -> str:
    """Of two long values, such as links, it gives only the words that differ."""
    old, new = ("not set" if value is None else str(value) for value in (earlier, now))
    if None in (earlier, now) or max(len(old), len(new)) <= _SHOWN_CHARACTERS:
        return f"was {_cut(old)} and is now {_cut(new)}"
    before, after = old.split(), new.split()
    changes = []
    for kind, *span in difflib.SequenceMatcher(None, before, after).get_opcodes():
        gone, added = (
            _cut(" ".join(before[span[0] : span[1]])),
            _cut(" ".join(after[span[2] : span[3]])),
        )
        words = {
            "replace": f"has {added} in place of {gone}",
            "delete": f"lacks {gone}",
            "insert": f"adds {added}",
        }
        changes += [words[kind]] if kind in words else []
    if len(changes) > _SHOWN_CHANGES:
        changes[_SHOWN_CHANGES:] = [f"has {len(changes) - _SHOWN_CHANGES} more changes"]
    return f"now {'; '.join(changes) or 'has other spaces between its words'}"


def _cut(text: str) -> str:
    half = _SHOWN_CHARACTERS
    return text if len(text) <= 2 * half else f"{text[:half]} ... {text[-half:]}"
