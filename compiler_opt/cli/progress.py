"""Shows how far a long command has come: a bar on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import contextlib
import logging
import math
import sys
from collections.abc import Callable, Iterator

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from compiler_opt.core.deadline import NEVER, Deadline

_LOG = logging.getLogger("compiler_opt")


class _Bar(logging.Filter):
    """The stage, the time left and the last round, whose line it keeps out of the log."""

    def __init__(self) -> None:
        super().__init__()
        self._stage, self._round = "", ""
        self._deadline, self._total = NEVER, math.inf

    def enter(self, stage: str, deadline: Deadline) -> None:
        self._stage = stage
        if deadline != self._deadline:
            self._deadline, self._total = deadline, deadline.remaining()

    def filter(self, record: logging.LogRecord) -> bool:
        if is_round := record.getMessage().startswith("Round "):
            self._round = record.getMessage()
        return not is_round

    def __rich__(self) -> RenderableType:
        row, left = Table.grid(padding=(0, 1)), self._deadline.remaining()
        bar, clock = ProgressBar(None, width=20), ""
        if math.isfinite(left):
            bar = ProgressBar(self._total, self._total - left, width=20)
            clock = f"{int(left) // 60}:{int(left) % 60:02} left"
        row.add_row(self._stage, bar, clock, Text(self._round))
        return row


@contextlib.contextmanager
def stages() -> Iterator[Callable[[str, Deadline], None]]:
    """Yields what to call at each stage. Nothing is drawn before the first."""
    console, bar = Console(stderr=True), _Bar()
    if not (sys.stderr.isatty() and console.is_interactive):
        yield lambda stage, deadline: _LOG.info("%s.", stage)
        return
    live = Live(bar, console=console, transient=True, redirect_stdout=False)
    with contextlib.ExitStack() as stack:

        def enter(stage: str, deadline: Deadline) -> None:
            bar.enter(stage, deadline)
            if not live.is_started:
                stack.enter_context(live)
                for handler in _LOG.handlers:
                    if isinstance(handler, logging.StreamHandler):
                        # What is written to this stream goes above the bar.
                        stack.callback(handler.setStream, handler.stream)
                        handler.setStream(sys.stderr)
                        handler.addFilter(bar)
                        stack.callback(handler.removeFilter, bar)

        yield enter
