"""Trains many learners side by side, so that all have had the same CPU time at any moment."""

from __future__ import annotations

import collections
import dataclasses
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ProcessError, TrainingError
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.executors.metered import MeteredExecutor
from compiler_opt.policy import store
from compiler_opt.train.learner import Learner

_LOG = logging.getLogger(__name__)
# The CPU time that a run may lose when it is killed.
_CHECKPOINT_SECONDS = 10.0
# One round compiles while another is learned from.
_ROUNDS_IN_FLIGHT = 2


@dataclasses.dataclass
class Account:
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
        self.account = Account(charge)
        if checkpoint := folder.load():
            self.account = Account(**checkpoint[0])
            self.learner.restore(checkpoint[1])
        self._saved_seconds = self.account.cpu_seconds

    @property
    def level(self) -> float:
        """A budget above this is nearer to the end of the next round than to its start."""
        return self.account.cpu_seconds + self.account.round_seconds / 2

    def save(self) -> None:
        account = self.account
        self.folder.save(account.rounds, dataclasses.asdict(account), self.learner.state())
        self._saved_seconds = account.cpu_seconds

    def start_round(self, executor: Executor, deadline: Deadline) -> _Round:
        meter, account = MeteredExecutor(executor), self.account
        with meter.counting():
            work = self.learner.propose(account.rounds, self.learner.policy())
        kept = [i for i, label in enumerate(work.labels) if label not in account.set_aside]
        outcomes = meter.map(work.fn, [work.jobs[i] for i in kept], deadline)
        return _Round(self, meter, [work.labels[i] for i in kept], outcomes)

    def finish_round(self, running: _Round) -> None:
        """A round that the deadline cut short is dropped, and costs nothing."""
        account, outcomes = self.account, list(running.outcomes)
        failures = {
            label: outcome
            for label, outcome in zip(running.labels, outcomes, strict=True)
            if isinstance(outcome, Failure)
        }
        if any(failure.out_of_time for failure in failures.values()):
            return
        for label, failure in failures.items():
            if not isinstance(failure.error, ProcessError):
                raise failure.error
            _LOG.warning("%s sets %s aside: %s", self.label, label, failure.message)
        results = [outcome for outcome in outcomes if not isinstance(outcome, Failure)]
        if failures and not results and not account.compiles:
            raise TrainingError(
                f"Every task of {self.label} failed; see above. Check the corpus, the compiler, "
                "--compilation_timeout and --compilation_memory_mb."
            )
        account.set_aside |= {label: failure.message for label, failure in failures.items()}
        account.compiles += self._learn(running.meter, results)
        account.rounds += 1
        account.round_seconds = running.meter.seconds
        account.cpu_seconds += running.meter.seconds
        if account.cpu_seconds - self._saved_seconds >= _CHECKPOINT_SECONDS:
            self.save()

    def _learn(self, meter: MeteredExecutor, results: Sequence[Any]) -> int:
        try:
            with meter.counting():
                metrics = self.learner.learn(self.account.rounds, results)
        except TrainingError as error:
            raise TrainingError(f"In {self.label}: {error}") from error
        policy = self.learner.policy()
        if policy and not all(np.isfinite(a).all() for a in store.to_arrays(policy).values()):
            raise TrainingError(f"In {self.label}: a weight became NaN. Lower the learning rate.")
        return int(metrics.get("compiles", 0))


@dataclasses.dataclass(frozen=True, eq=False)
class _Round:
    run: Run
    meter: MeteredExecutor
    labels: list[str]
    outcomes: Iterator[Any]


def race(
    runs: Sequence[Run], executor: Executor, cpu_seconds: float, pause: Deadline, stop: Deadline
) -> bool:
    """Gives a round to the run that has had least, until all have had `cpu_seconds`.

    No round starts after `pause`, and none goes on after `stop`. Returns whether all got there.
    """
    flying: collections.deque[_Round] = collections.deque()
    while True:
        busy = [running.run for running in flying]
        waiting = [run for run in runs if run.level < cpu_seconds and run not in busy]
        # Filling the idle cores must not let a run pull ahead of one whose rounds are short.
        limit = min((run.level + run.account.round_seconds for run in busy), default=math.inf)
        ready = [run for run in waiting if run.level <= limit]
        if ready and len(flying) < _ROUNDS_IN_FLIGHT and not pause.passed():
            flying.append(min(ready, key=lambda run: run.level).start_round(executor, stop))
        elif flying:
            running = flying.popleft()
            running.run.finish_round(running)
        else:
            return not waiting
