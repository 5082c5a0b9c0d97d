"""Shows a run's progress: a line on the terminal, and TensorBoard events."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import tensorflow as tf

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import NO_ROOM
from compiler_opt.train.loop import Progress

_LOG = logging.getLogger(__name__)


class Monitor:
    """A Listener for the training loop."""

    def __init__(self, root: Path, deadline: Deadline, num_rounds: int | None) -> None:
        self._folder = root / "tensorboard"
        with self._writing():
            self._writer = tf.summary.create_file_writer(str(self._folder))
        self._deadline = deadline
        self._num_rounds = num_rounds
        self._started = time.monotonic()
        self._rounds_seen = 0

    def __call__(self, progress: Progress, metrics: Mapping[str, float]) -> None:
        with self._writing(), self._writer.as_default(step=progress.rounds):
            for name, value in metrics.items():
                tf.summary.scalar(name, value)
            self._writer.flush()

        self._rounds_seen += 1
        left = self._deadline.remaining()
        if self._num_rounds is not None:
            pace = (time.monotonic() - self._started) / self._rounds_seen
            left = min(left, pace * (self._num_rounds - progress.rounds))
        parts = [f"{count:,.0f} {name}" for name, count in sorted(progress.totals.items())]
        if "validation_saving" in metrics:
            parts.append(f"this policy saves {metrics['validation_saving']:.2f}%")
        if progress.best_saving is not None:
            parts.append(f"best so far {progress.best_saving:.2f}%")
        if math.isfinite(left):
            parts.append(f"{int(left) // 60}:{int(left) % 60:02d} left")
        _LOG.info("Round %d: %s", progress.rounds, ", ".join(parts))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            for code in NO_ROOM:
                if os.strerror(code) in error.message:
                    raise OSError(code, os.strerror(code), str(self._folder)) from error
            raise OSError(f"Cannot write to {self._folder}: {error.message}") from error
