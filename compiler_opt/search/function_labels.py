"""Measures what the other answer would save, for one choice of every function in each compile."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.rules import NONE, name_key
from compiler_opt.search.climb import FORK_AT_FINISH, changed_by
from compiler_opt.search.function_network import LOG, logged_choices, logged_features
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.move import Move
from compiler_opt.search.probe import Code, Known, measure_code
from compiler_opt.search.unit import TrainingUnit

# A choice that adds more stack than this is marked down by as many bytes as it adds.
_HARMLESS_FRAME_GROWTH = 16


@dataclasses.dataclass(frozen=True, eq=False)
class FunctionLabelJob:
    """`request` has the plugin follow the current policy.

    Attributes:
      moves: Those of the spec's actions that this LLVM has, by the action's index.
      common: The choice for every function, by kind of rule, that the network adds to.
    """

    compiler: Compiler
    unit: TrainingUnit
    request: wire.Request
    spec: Spec
    moves: Mapping[int, Move]
    common: Mapping[str, str]
    compiles: int
    seed: int


def measure_choices(job: FunctionLabelJob) -> Measurements:
    request = {**job.request, "named": b"", "fork": FORK_AT_FINISH}
    watched = [move.word for move in job.moves.values() if move.is_watched]
    known: Known = {}
    rows = []
    with job.unit.unit.serve(job.compiler, {**request, "known": b""}) as server:
        first = {**request, **LOG, "watched": wire.words(watched)}
        before, log = measure_code(server, first, known)
        names, features = logged_features(log)
        columns = job.spec.columns_in(names, "the plugin", "Train a new policy.")
        queues = _queues(job, log, watched, features)
        for _ in range(job.compiles):
            trials = {name: queue.pop() for name, queue in queues.items() if queue}
            if not trials:
                break
            rules = [w for n, t in trials.items() for w in (n, job.moves[t.action].kind, t.choice)]
            only = wire.numbers(sorted(map(name_key, trials)))
            try:
                trial = {**request, "rules": wire.words(rules), "only": only}
                after = measure_code(server, trial, known)[0]
            except ProcessError:
                if server.is_ready:
                    continue
                raise
            for name, each in trials.items():
                key = name_key(name)
                on, off = (before[key], after[key]) if each.undoes else (after[key], before[key])
                rows.append((features[key][columns], each.action, _saving(on, off)))
    return Measurements.of(job.spec, rows)


@dataclasses.dataclass(frozen=True)
class _Trial:
    """`undoes` says that the network takes the action, and `choice` is without it."""

    action: int
    choice: str
    undoes: bool


def _queues(
    job: FunctionLabelJob, log: wire.Message, watched: list[str], features: Mapping[int, np.ndarray]
) -> dict[str, list[_Trial]]:
    """Returns each function's trials, with the more promising ones likelier to be last."""
    rng, chosen = np.random.default_rng(job.seed), logged_choices(log)
    changes = {(key, watched[index]) for key, index in changed_by(log)}
    queues = {}
    for name, function in job.unit.functions.items():
        if not function.size or function.is_folded or name_key(name) not in features:
            continue
        trials = []
        for action, move in job.moves.items():
            common = job.common.get(move.kind, "")
            trial = _other_answer(job, action, chosen.get(name, {}).get(move.kind, common), common)
            changes_it = not move.is_watched or (name_key(name), move.word) in changes
            if trial and (trial.undoes or changes_it):
                trials.append((-rng.exponential() / np.sqrt(move.prior), action, trial))
        queues[name] = [trial for *_, trial in sorted(trials)]
    return queues


def _other_answer(job: FunctionLabelJob, action: int, now: str, common: str) -> _Trial | None:
    move = job.moves[action]
    if f",{move.word}," in f",{common},":
        return None
    replaces = job.spec.actions[action] == f"{move.kind} ={move.word}"
    if replaces:
        if now == move.word:
            return _Trial(action, common or NONE, undoes=True)
        return _Trial(action, move.word, undoes=False)
    # The words go in the order of the actions, as they do in the plugin.
    words = [
        other.word
        for other in job.moves.values()
        if other.kind == move.kind
        and f",{other.word}," not in f",{common},"
        and (f",{other.word}," in f",{now},") != (other is move)
    ]
    choice = ",".join(filter(None, [common, *words]))
    return _Trial(action, choice or NONE, undoes=move.word not in words)


def _saving(on: Code, off: Code) -> float:
    growth = on.frame - off.frame
    return off.size - on.size - (growth if growth > _HARMLESS_FRAME_GROWTH else 0)
