"""Runs arms at equal CPU time over several seeds, and judges them all on one held-out split.

A study goes in stages: every run trains up to the same CPU time, then every run's current policy
is judged. Nothing is chosen by those scores, and judging is charged to no arm.
"""

from __future__ import annotations

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import OutOfTimeError
from compiler_opt.core.problem import Judge, Problem, Score
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.policy import store
from compiler_opt.policy.policy import Safety
from compiler_opt.train.learner import LearnerConfig, Setting
from compiler_opt.train.studies import ir2native
from compiler_opt.train.studies.equal_cpu import Run, train_equally
from compiler_opt.train.studies.estimator_run import EstimatorRun
from compiler_opt.train.studies.ir2native import Estimator

_LOG = logging.getLogger(__name__)
DEFAULT_SEEDS = 3
# Judging a policy may take this much longer than the baseline did.
_JUDGING_MARGIN = 1.3
# About what a run takes before it has any policy, and the share of the cores that runs get.
_SETTING_UP_SECONDS, _EFFICIENCY = 2.0, 0.7
_SHORT_OF_TIME = "Run the same command again to go on, or raise --time_budget."


@dataclasses.dataclass(frozen=True)
class StudyConfig:
    """`Study` in gin.

    Attributes:
      curve_points: The most times that each run is judged.
      estimator_share: Of a run's CPU time, what compiling the estimator's examples may take.
    """

    curve_points: int = 4
    estimator_share: float = 0.25


@dataclasses.dataclass(frozen=True)
class Arm:
    """A learner and a reward. `problem` is given the estimator if the arm `uses_estimator`."""

    name: str
    learner: LearnerConfig
    problem: Callable[[Estimator | None], Problem]
    uses_estimator: bool
    settings: Mapping[str, Any]


@dataclasses.dataclass
class StudyRecord:
    """A study's plan, and how far it has come.

    Attributes:
      planned_seconds: The CPU time that each run is expected to get.
      done: The stages that are over.
      judged: The points that every run's curve has. The last may be of an unfinished stage.
      estimator: Its errors.
      audit: What the policies that it trained save, by it and in truth.
    """

    seeds: list[int]
    stages: int
    planned_seconds: float
    done: int = 0
    judged: int = 0
    estimator: dict[str, Any] | None = None
    audit: dict[str, Any] | None = None


@dataclasses.dataclass
class Study:
    """With no `cpu_budget`, the runs share whatever CPU time there is before the deadline.

    Attributes:
      work: Holds the runner, the executor and the split, and makes the estimator.
      metadata: Goes into every saved policy.
      safety: The limits with which policies are judged and saved.
    """

    arms: Sequence[Arm]
    work: EstimatorRun
    judge: Judge
    folder: RunFolder
    config: StudyConfig
    cpu_budget: float | None
    metadata: Mapping[str, Any]
    safety: Safety | None = None

    def run(self, deadline: Deadline, first_seed: int, num_seeds: int | None) -> StudyRecord:
        """Goes on from the last checkpoint. Then `runs` holds each arm's, one a seed."""
        started = time.monotonic()
        self.judge.prepare(deadline)
        self._judging = [time.monotonic() - started]
        if checkpoint := self.folder.load():
            self.record = record = StudyRecord(**checkpoint[0])
            _LOG.info("Resuming with %d of %d stages done.", record.done, record.stages)
        else:
            self.record = record = self._plan(deadline.remaining(), first_seed, num_seeds)
            self._save()
        estimator = self._estimator(deadline)
        self.runs = {
            arm.name: [self._open(arm, seed, estimator) for seed in record.seeds]
            for arm in self.arms
        }
        try:
            while record.done < record.stages and self._stage(deadline):
                pass
        except OutOfTimeError:
            _LOG.warning("Time ran out while the policies were being judged.")
        if not record.judged:
            raise OutOfTimeError(f"Time ran out before every arm was judged. {_SHORT_OF_TIME}")
        if estimator is not None and record.audit is None:
            firsts = {a.name: self.runs[a.name][0] for a in self.arms if a.uses_estimator}
            policies = {n: policy for n, run in firsts.items() if (policy := run.learner.policy())}
            if policies:
                record.audit = self.work.audit(estimator, policies, deadline) or None
                self._save()
        return record

    def _save(self) -> None:
        self.folder.save(0, dataclasses.asdict(self.record), {})

    def _plan(self, seconds: float, first_seed: int, num_seeds: int | None) -> StudyRecord:
        judging = _JUDGING_MARGIN * self._judging[0]
        if num_seeds is None:
            fitting = 0.6 * seconds / (len(self.arms) * (judging + _SETTING_UP_SECONDS))
            num_seeds = max(1, int(min(DEFAULT_SEEDS, fitting)))
            if num_seeds < DEFAULT_SEEDS:
                _LOG.warning("--time_budget allows only %d of %d seeds.", num_seeds, DEFAULT_SEEDS)
        count = len(self.arms) * num_seeds
        if count * judging > 0.8 * seconds:
            raise OutOfTimeError(
                f"Judging {count} policies takes about {count * judging:.0f} s, and "
                f"{seconds:.0f} s are left. Raise --time_budget, or use fewer --arms, a lower "
                "--num_seeds or smaller --held_out projects."
            )
        stages = max(1, int(min(self.config.curve_points, 0.3 * seconds / (count * judging))))
        cores = _EFFICIENCY * self.work.executor.num_workers
        planned = self.cpu_budget or (seconds - stages * count * judging) * cores / count
        _LOG.info(
            "%d arms with %d seeds, at about %.0f CPU-seconds each, judged in %d stages by %s.",
            *(len(self.arms), num_seeds, planned, stages, self.judge.description),
        )
        return StudyRecord(list(range(first_seed, first_seed + num_seeds)), stages, planned)

    def _estimator(self, deadline: Deadline) -> Estimator | None:
        if not any(arm.uses_estimator for arm in self.arms):
            return None
        root, record = self.folder.root, self.record
        if record.estimator is not None:
            return ir2native.load_estimator(root)
        _LOG.info("Training the estimator.")
        share = self.config.estimator_share
        soon = Deadline.after(share * deadline.remaining())
        estimator = self.work.train(soon, share * record.planned_seconds)
        ir2native.save_estimator(estimator, root)
        record.estimator = self.work.test(estimator, Deadline.after(deadline.remaining() / 10))
        self._save()
        return estimator

    def _open(self, arm: Arm, seed: int, estimator: Estimator | None) -> Run:
        setting = Setting(arm.problem(estimator), self.work.split.training, seed)
        # Each seed pays for the whole estimator, as a user who trains once would.
        charge = estimator.metadata["cpu_seconds"] if estimator and arm.uses_estimator else 0.0
        folder = RunFolder(self.folder.root / "runs" / arm.name / f"seed-{seed}")
        return Run(f"{arm.name} with seed {seed}", folder, arm.learner.create(setting), charge)

    def _stage(self, deadline: Deadline) -> bool:
        """Trains and judges. Returns whether the stage is over, as opposed to out of time."""
        record = self.record
        runs = [run for each in zip(*self.runs.values(), strict=True) for run in each]
        typical = _JUDGING_MARGIN * sum(self._judging) / len(self._judging)
        # The audit takes about as long as judging three policies.
        stop = pause = deadline.earlier_by((len(runs) + 3) * typical + _SETTING_UP_SECONDS)
        if stop.passed() and record.judged:
            return False
        left, mark = record.stages - record.done, math.inf
        if self.cpu_budget is None:
            pause = Deadline.after((stop.remaining() - (left - 1) * len(runs) * typical) / left)
        else:
            mark = self.cpu_budget * (record.done + 1) / record.stages
        over = train_equally(runs, self.work.executor, mark, pause, stop) or self.cpu_budget is None

        record.judged, record.audit = record.done, None
        self._save()
        for run in runs:
            run.save()
        for arm in self.arms:
            for seed, run in zip(record.seeds, self.runs[arm.name], strict=True):
                self._judge(arm, seed, run, deadline)
        record.judged, record.done = record.done + 1, record.done + over
        self._save()
        means = {
            name: sum(run.record.curve[-1]["linked_saving"] for run in own) / len(own)
            for name, own in self.runs.items()
        }
        scores = ", ".join(f"{name} {mean:.2f}%" for name, mean in means.items())
        _LOG.info("Stage %d of %d: %s", record.judged, record.stages, scores)
        return over

    def _judge(self, arm: Arm, seed: int, run: Run, deadline: Deadline) -> None:
        spent, policy = run.record, run.learner.policy()
        if spent.curve and spent.curve[-1]["rounds"] == spent.rounds:
            point = spent.curve[-1]
        else:
            # A run that has no policy yet stands where it began, at the heuristic.
            score = Score(0.0, {"projects": {c.name: 0.0 for c in self.work.split.validation}})
            if policy is not None:
                started = time.monotonic()
                policy = dataclasses.replace(policy, safety=self.safety)
                score = self.judge.score(policy, deadline)
                self._judging.append(time.monotonic() - started)
                facts = {**self.metadata, "seed": seed, "gin": arm.settings}
                policy = dataclasses.replace(policy, metadata={**facts, "rounds": spent.rounds})
                store.save_policy(policy, run.folder.root / "saved_policy")
            point = {
                "cpu_seconds": spent.cpu_seconds,
                "rounds": spent.rounds,
                "compiles": spent.compiles,
                "has_policy": policy is not None,
                "linked_saving": score.saving,
                "projects": score.details["projects"],
            }
        spent.curve[self.record.done :] = [point]
        run.save()
