"""Builds one program under some transformations, and compares each run with stock clang's."""

from __future__ import annotations

import dataclasses
import enum
import itertools
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.policy import rules
from compiler_opt.problems.inlining.runner import CompilationRunner
from conformance import transformations
from conformance.building import Build, BuildError, Outcome, Steering, Workshop
from conformance.machines import Configuration
from conformance.program import Program

STOCK = "stock"


class Verdict(enum.Enum):
    AGREES = "agree"
    LEFT_OUT = "left out, as stock clang fails them"
    STOCK_FAILS = "STOCK CLANG FAILS"
    DIFFERS = "DIFFER"
    DOES_NOT_BUILD = "DO NOT BUILD"
    INVALID = "INVALID MACHINE CODE"

    @property
    def is_fault(self) -> bool:
        return self not in (Verdict.AGREES, Verdict.LEFT_OUT)


@dataclasses.dataclass(frozen=True)
class Trial:
    """A program, and the transformations to build it under."""

    name: str
    program: Program
    configuration: Configuration
    seed: int
    transformations: tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Result:
    """The verdict on one build.

    Attributes:
      is_changed: Whether the binary is neither stock clang's nor the control's.
      is_excused: Whether the verifier stopped at an objection that is not ours.
    """

    transformation: str
    verdict: Verdict
    detail: str = ""
    is_changed: bool = False
    is_excused: bool = False


class Comparison:
    """Holds stock clang's build of a program, to judge others by."""

    def __init__(self, workshop: Workshop) -> None:
        """Raises BuildError if stock clang's build fails, or does not end as it should."""
        self._workshop, program = workshop, workshop.program
        self.stock = workshop.build(None)
        self._expected = output, status = workshop.run()
        self._outcomes = {self.stock.digest: self._expected}
        if not (output.endswith(program.ending) and (status < 0 if program.traps else status == 0)):
            raise BuildError(f"it ends with {output[-80:]!r}, and status {status}")

    def judge(self, name: str, steering: Steering) -> tuple[Result, Build]:
        try:
            build = self._workshop.build(steering)
        except BuildError as error:
            return Result(name, Verdict.DOES_NOT_BUILD, str(error)), Build()
        if build.digest not in self._outcomes:
            self._outcomes[build.digest] = self._workshop.run()
        stocks = {each.kind for each in self.stock.objections if not each.is_mistaken}
        ours = [o for o in build.objections if not o.is_mistaken and o.kind not in stocks]
        verdict, detail = Verdict.AGREES, ""
        if (outcome := self._outcomes[build.digest]) != self._expected:
            verdict, detail = Verdict.DIFFERS, _first_difference(self._expected, outcome)
        elif ours:
            verdict, detail = Verdict.INVALID, str(ours[0])
        is_changed, is_excused = (
            build.digest != self.stock.digest,
            bool(build.objections) > bool(ours),
        )
        return Result(name, verdict, detail, is_changed, is_excused), build


def _first_difference(expected: Outcome, got: Outcome) -> str:
    lines = [[*each.output.splitlines(), f"status {each.status}"] for each in (expected, got)]
    pairs = enumerate(itertools.zip_longest(*lines), 1)
    return next(
        (f"line {number} is {new!r}, not {old!r}" for number, (old, new) in pairs if old != new),
        "the lines end differently",
    )


def run_trial(runner: CompilationRunner, trial: Trial, root: Path) -> list[Result]:
    """Builds in a new folder under `root`, which is kept, with the rules, if there is a fault."""
    folder = root / f"{trial.name}/{trial.configuration}/{trial.seed}".replace("/", "_")
    folder.mkdir(parents=True)
    try:
        comparison = Comparison(
            Workshop(runner.toolchain, trial.program, trial.configuration, folder)
        )
    except BuildError as error:
        verdict = Verdict.LEFT_OUT if trial.program.is_foreign else Verdict.STOCK_FAILS
        results = [Result(STOCK, verdict, str(error))]
    else:
        results = _transform(runner, trial, comparison, folder)
    if not any(result.verdict.is_fault for result in results):
        shutil.rmtree(folder)
    return results


def _transform(
    runner: CompilationRunner, trial: Trial, comparison: Comparison, folder: Path
) -> list[Result]:
    machine = trial.configuration.machine
    offered = transformations.on_offer(runner, machine.family)

    def judge(name: str, functions: Sequence[str]) -> tuple[Result, Build]:
        rng = np.random.default_rng(zlib.crc32(folder.name.encode()))
        policy = offered[name](functions, rng)
        if not machine.has_os and not trial.program.has_placement:
            policy = transformations.with_nothing_placed(policy)
        is_control = name == transformations.CONTROL
        result, build = comparison.judge(name, transformations.steering(runner, policy, is_control))
        if result.verdict.is_fault:
            (folder / f"{name}.txt").write_text(rules.format_rules(policy.rules.named))
        return result, build

    result, control = judge(transformations.CONTROL, [])
    results = [result]
    for name in trial.transformations:
        result, build = judge(name, sorted(control.functions) or ["main"])
        is_changed = result.is_changed and build.digest != control.digest
        results.append(dataclasses.replace(result, is_changed=is_changed))
    return results
