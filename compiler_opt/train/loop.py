"""The training loop that every algorithm and problem shares.

The same `--seed` and `--num_rounds` give the same weights, bit for bit, with any number of workers
on either executor, and however often the run is killed. Compiling overlaps learning by a fixed lag:
round n + 1 always runs the policy that was learned from round n - 1. Results are learned from in
the order of their jobs, and each job's seed depends only on `--seed` and its place in the run.

That does not hold when the clock decides something: `--time_budget` cuts the last round short, and
a module near `--compilation_timeout` may fail in one run only. Other processors or library versions
may round differently.

A module that fails in training is reported with a command that reproduces the failure. It is listed
under `set_aside` in `progress.json`, and the run does not try it again, even with higher limits. If
eight or more fail in a round and none succeeds, the run stops instead and sets none aside.

Validation and `evaluate` report a module that fails with no policy and leave it out of both sides.
One that fails only under the policy counts at its baseline size.
"""

from __future__ import annotations

import dataclasses
import functools
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import OutOfTimeError, TrainingError
from compiler_opt.core.executor import Executor, Failure, skip_failed
from compiler_opt.core.problem import Judge
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.policy import lite, store
from compiler_opt.policy.ir2vec import Vocabulary
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.train.learner import Learner, Work

_LOG = logging.getLogger(__name__)
_TOTALLED = ("compiles", "flips")
# When this many tasks fail in a round and none succeeds, the machine is to blame and not they.
_TOO_MANY_FAILURES = 8


@dataclasses.dataclass
class Progress:
    """How far a run has come, over all the times that it was started.

    Attributes:
      curve: One point per validation: round, seconds, saving and the totals so far.
      set_aside: The tasks that failed, and why. They are not tried again.
    """

    rounds: int = 0
    seconds: float = 0.0
    best_saving: float | None = None
    totals: dict[str, float] = dataclasses.field(default_factory=dict)
    curve: list[dict[str, float]] = dataclasses.field(default_factory=list)
    set_aside: dict[str, str] = dataclasses.field(default_factory=dict)


# Is told of each round: the progress, and the learner's metrics.
Listener = Callable[[Progress, Mapping[str, float]], None]


class Round:
    """One round of a learner, whose jobs start at once. Tasks that fail go into `set_aside`."""

    def __init__(
        self, work: Work, executor: Executor, set_aside: dict[str, str], deadline: Deadline
    ) -> None:
        kept = [i for i, label in enumerate(work.labels) if label not in set_aside]
        self._labels, self._set_aside = [work.labels[i] for i in kept], set_aside
        self._running = executor.map(work.fn, [work.jobs[i] for i in kept], deadline)

    @functools.cached_property
    def outcomes(self) -> list[Any]:
        return list(self._running)

    def results(self, has_compiled: bool, name: str = "a round") -> list[Any]:
        """Waits for the jobs. `has_compiled` says whether any earlier one succeeded."""
        results, failed = [], {}
        for label, outcome in zip(self._labels, self.outcomes, strict=True):
            if not isinstance(outcome, Failure):
                results.append(outcome)
            elif not outcome.out_of_time:
                skip_failed(f"Setting {label} aside", outcome)
                failed[label] = outcome.message
        if not results and len(failed) >= (_TOO_MANY_FAILURES if has_compiled else 1):
            raise TrainingError(
                f"Every task of {name} failed; see above. Check the corpus, the compiler, "
                "--compilation_timeout and --compilation_memory_mb."
            )
        self._set_aside.update(failed)
        return results


def learn_from(learner: Learner, index: int, results: list[Any]) -> dict[str, float]:
    """Returns the round's metrics, unless training has diverged."""
    metrics = dict(learner.learn(index, results))
    policy = learner.policy()
    weights = store.to_arrays(policy).values() if policy else ()
    numbers = [np.array(metrics.get("loss", 0.0)), *weights]
    if not all(np.isfinite(values).all() for values in numbers):
        raise TrainingError(
            f"The loss became NaN or infinite in round {index + 1}. The last good policy is "
            "kept. Train with a lower learning rate, in another --root_dir."
        )
    return metrics


@dataclasses.dataclass
class Trainer:
    """Runs rounds, validates, and keeps the best policy in the run's `saved_policy/`.

    The next round compiles while this one is learned from, always exactly one round ahead. So the
    same seed and number of rounds give the same policy with any number of workers, resumed or not.

    Attributes:
      validate_every: Rounds between validations; until then, each power of two is validated.
      metadata: Goes into every saved policy.
      keep_last: Whether the newest policy counts as the best, whatever it scores.
      safety: The limits with which policies are validated and saved. The learner explores freely.
      ir2vec: The vocabulary that they are saved with.
    """

    learner: Learner
    judge: Judge
    executor: Executor
    run: RunFolder
    listener: Listener
    validate_every: int = 8
    metadata: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    keep_last: bool = False
    safety: Safety | None = None
    ir2vec: Vocabulary | None = None

    def __post_init__(self) -> None:
        self.progress = Progress()
        self.best: Policy | None = None
        self._learn_seconds = self._judge_seconds = 0.0

    def train(self, deadline: Deadline, num_rounds: int | None = None) -> Policy:
        """Trains until `deadline`, or until `num_rounds` are done in all. Returns the best."""
        behaviour = self._resume()
        started = time.monotonic()
        self._clock_origin = started - self.progress.seconds
        self.judge.prepare(deadline)
        self._judge_seconds = time.monotonic() - started

        def wanted(index: int) -> bool:
            in_time = not self._compile_deadline(deadline).passed()
            return in_time and (num_rounds is None or index < num_rounds)

        index = self.progress.rounds
        running = self._start(index, behaviour, deadline) if wanted(index) else None
        if running is None and index and index not in [p["round"] for p in self.progress.curve]:
            self._validate(deadline)
        while running is not None:
            results = running.results(bool(self.progress.totals.get("compiles")))
            behaviour = self.learner.policy()
            running = self._start(index + 1, behaviour, deadline) if wanted(index + 1) else None
            metrics = self._learn(index, results)
            index = self.progress.rounds
            early = index < self.validate_every and index & (index - 1) == 0
            due = early or index % self.validate_every == 0
            if due or (running is None and index != num_rounds):
                metrics |= self._validate(deadline)
            self._checkpoint(behaviour)
            if index == num_rounds and not due:
                # A longer run does not validate here, so one that goes on must not recall it.
                metrics |= self._validate(deadline)
            self.listener(self.progress, metrics)
        if self.best is None:
            raise TrainingError(
                "Training ended with no policy: "
                + (
                    "no task offered a decision that matters. Use an optimised build with calls."
                    if self.progress.rounds and not self._compile_deadline(deadline).passed()
                    else "time ran out first. Run it again with a larger --time_budget."
                )
            )
        store.save_policy(self.best, self.run.root / "saved_policy")
        return self.best

    def _compile_deadline(self, deadline: Deadline) -> Deadline:
        """Leaves the time to learn from the last round, and to validate."""
        return deadline.earlier_by(1.3 * (self._learn_seconds + self._judge_seconds))

    def _start(self, index: int, policy: Policy | None, deadline: Deadline) -> Round:
        work = self.learner.propose(index, policy)
        return Round(work, self.executor, self.progress.set_aside, self._compile_deadline(deadline))

    def _learn(self, index: int, results: list[Any]) -> dict[str, float]:
        started = time.monotonic()
        metrics = learn_from(self.learner, index, results)
        self._learn_seconds = time.monotonic() - started
        self.progress.rounds = index + 1
        for name in sorted(metrics.keys() & _TOTALLED):
            self.progress.totals[name] = self.progress.totals.get(name, 0) + metrics[name]
        return metrics

    def _validate(self, deadline: Deadline) -> dict[str, float]:
        policy, progress = self.learner.policy(), self.progress
        if policy is None:
            return {}
        policy = dataclasses.replace(policy, safety=self.safety, ir2vec=self.ir2vec)
        try:
            score = self.judge.score(policy, deadline)
        except OutOfTimeError:
            return {}
        seconds = time.monotonic() - self._clock_origin
        point = {"round": progress.rounds, "seconds": seconds, "saving": score.saving}
        progress.curve.append({**point, **progress.totals})
        if self.keep_last or progress.best_saving is None or score.saving >= progress.best_saving:
            progress.best_saving = score.saving
            validation = {"measure": self.judge.description, "percent_saved": score.saving}
            self.best = dataclasses.replace(policy, metadata=self.metadata).with_metadata(
                rounds=progress.rounds, validation={**validation, **score.details}
            )
            # These are written when a run ends, so they hold an older network.
            for stale in ("saved_model.pb", lite.MODEL):
                (self.run.root / "saved_policy" / stale).unlink(missing_ok=True)
            store.save_policy(self.best, self.run.root / "saved_policy")
        return {"validation_saving": score.saving}

    def _checkpoint(self, behaviour: Policy | None) -> None:
        self.progress.seconds = time.monotonic() - self._clock_origin
        arrays = {f"learner.{name}": array for name, array in self.learner.state().items()}
        arrays |= store.pack_policy("behaviour", behaviour) | store.pack_policy("best", self.best)
        self.run.save(self.progress.rounds, dataclasses.asdict(self.progress), arrays)

    def _resume(self) -> Policy | None:
        """Restores the newest checkpoint, and returns the policy that the next round runs."""
        checkpoint = self.run.load()
        if checkpoint is None:
            return self.learner.policy()
        record, arrays = checkpoint
        self.progress = Progress(**record)
        self.best = store.unpack_policy("best", arrays)
        self.learner.restore(
            {n.removeprefix("learner."): a for n, a in arrays.items() if n.startswith("learner.")}
        )
        _LOG.info("Resuming after round %d.", self.progress.rounds)
        return store.unpack_policy("behaviour", arrays)
