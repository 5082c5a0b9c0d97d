"""Trains many learners side by side, so that all have had the same CPU time at any moment."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import TrainingError
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.executors.metered import MeteredExecutor
from compiler_opt.train.learner import Learner
from compiler_opt.train.loop import Round, learn_from

# The CPU time that a run may lose when it is killed.
_CHECKPOINT_SECONDS = 10.0
# One round compiles while another is learned from.
_ROUNDS_IN_FLIGHT = 2


@dataclasses.dataclass
class RunRecord:
    """What a run has done and spent.

    Attributes:
      cpu_seconds: Of its compiles and its learning, and whatever it was charged at the start.
      round_seconds: The CPU time of its last round.
      curve: One JSON point for each time that it was judged.
      set_aside: The tasks that failed, and why. They are not tried again.
    """

    cpu_seconds: float = 0.0
    round_seconds: float = 0.0
    rounds: int = 0
    compiles: int = 0
    curve: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    set_aside: dict[str, str] = dataclasses.field(default_factory=dict)


class Run:
    """One learner with one seed, which resumes from its folder."""

    def __init__(self, label: str, folder: RunFolder, learner: Learner, charge: float) -> None:
        self.label = label
        self.folder = folder
        self.learner = learner
        self.record = RunRecord(charge)
        if checkpoint := folder.load():
            self.record = RunRecord(**checkpoint[0])
            self.learner.restore(checkpoint[1])
        self._saved_seconds = self.record.cpu_seconds

    @property
    def level(self) -> float:
        """A budget above this is nearer to the end of the next round than to its start."""
        return self.record.cpu_seconds + self.record.round_seconds / 2

    def save(self) -> None:
        record = self.record
        self.folder.save(record.rounds, dataclasses.asdict(record), self.learner.state())
        self._saved_seconds = record.cpu_seconds

    def start_round(self, executor: Executor, deadline: Deadline) -> None:
        self._meter = MeteredExecutor(executor)
        with self._meter.counting():
            work = self.learner.propose(self.record.rounds, self.learner.policy())
        self._round = Round(work, self._meter, self.record.set_aside, deadline)

    def finish_round(self) -> None:
        """A round that the deadline cut short is dropped, and costs nothing."""
        record, running = self.record, self._round
        del self._round
        if any(isinstance(each, Failure) and each.out_of_time for each in running.outcomes):
            return
        results = running.results(record.compiles > 0, self.label)
        try:
            with self._meter.counting():
                metrics = learn_from(self.learner, record.rounds, results)
        except TrainingError as error:
            raise TrainingError(f"In {self.label}: {error}") from error
        record.compiles += int(metrics.get("compiles", 0))
        record.rounds += 1
        record.round_seconds = self._meter.seconds
        record.cpu_seconds += self._meter.seconds
        if record.cpu_seconds - self._saved_seconds >= _CHECKPOINT_SECONDS:
            self.save()


def train_equally(
    runs: Sequence[Run], executor: Executor, cpu_seconds: float, pause: Deadline, stop: Deadline
) -> bool:
    """Gives a round to the run that has had least, until all have had `cpu_seconds`.

    No round starts after `pause`, and none goes on after `stop`. Returns whether all got there.
    """
    busy: list[Run] = []
    while True:
        waiting = [run for run in runs if run.level < cpu_seconds and run not in busy]
        # Filling the idle cores must not let a run pull ahead of one whose rounds are short.
        limit = min((run.level + run.record.round_seconds for run in busy), default=math.inf)
        ready = [run for run in waiting if run.level <= limit]
        if ready and len(busy) < _ROUNDS_IN_FLIGHT and not pause.passed():
            busy.append(min(ready, key=lambda run: run.level))
            busy[-1].start_round(executor, stop)
        elif busy:
            busy.pop(0).finish_round()
        else:
            return not waiting
