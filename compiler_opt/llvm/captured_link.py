"""A link that runs anywhere: the archive of inputs and options that `lld --reproduce` writes."""

from __future__ import annotations

import contextlib
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

ARGUMENTS = "@response.txt"


@contextlib.contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """Yields the folder in which to run lld on ARGUMENTS."""
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
        yield next(Path(scratch).iterdir())
