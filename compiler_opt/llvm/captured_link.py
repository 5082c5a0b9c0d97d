"""A link that runs anywhere: the archive of inputs and options that `lld --reproduce` writes."""

from __future__ import annotations

import contextlib
import re
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

ARGUMENTS = "@response.txt"


@contextlib.contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """Yields the folder in which to run lld on ARGUMENTS, which load no plugin."""
    with tempfile.TemporaryDirectory() as scratch:
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
        folder = next(Path(scratch).iterdir())
        # lld would run a plugin's passes once for each time that it is named.
        listing = folder / ARGUMENTS.removeprefix("@")
        listing.write_bytes(re.sub(rb"(?m)^--load-pass-plugin[ =].*\n", b"", listing.read_bytes()))
        yield folder
