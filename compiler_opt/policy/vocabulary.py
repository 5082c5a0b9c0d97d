"""Reads and writes upstream's vocabularies: `<feature>.buckets`, one quantile a line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.core import files
from compiler_opt.core.errors import FormatError
from compiler_opt.policy.scaling import Scaling

_SUFFIX = ".buckets"


def write_vocabulary(folder: Path, features: Sequence[str], scaling: Scaling) -> None:
    for name, row in zip(features, scaling.table.tolist(), strict=True):
        if Path(name).name != name:
            raise FormatError(f"The feature name {name!r} cannot name a file. Check the trace.")
        files.write_text(folder / f"{name}{_SUFFIX}", "".join(f"{q:.9g}\n" for q in row))


def read_vocabulary(folder: Path, wanted: Sequence[str]) -> tuple[tuple[str, ...], Scaling]:
    """Returns those of the `wanted` features that have a file, and their scaling."""
    features = tuple(name for name in wanted if (folder / f"{name}{_SUFFIX}").is_file())
    if not features:
        raise FormatError(f"{folder} holds no {_SUFFIX} file for any feature. Run generate_vocab.")
    rows = [_read_quantiles(folder / f"{name}{_SUFFIX}") for name in features]
    # Upstream's files have 999 or 1,000 lines; repeating a top quantile evens them out.
    width = max(map(len, rows))
    table = np.stack([np.pad(row, (0, width - len(row)), "edge") for row in rows])
    return features, Scaling("quantile", table)


def _read_quantiles(path: Path) -> np.ndarray:
    try:
        quantiles = np.array([float(word) for word in path.read_text("utf-8-sig").split()])
        if not len(quantiles) or not np.isfinite(quantiles).all():
            raise ValueError("it is empty or not finite")
    except ValueError as error:
        raise FormatError(
            f"{path} must hold one number a line ({error}). Make it again with generate_vocab."
        ) from error
    return np.sort(quantiles).astype(np.float32)
