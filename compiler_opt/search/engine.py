"""Runs the plugin's engine on one unit, and reads its log. native/engine/ is the other end."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.request import Mode, Request, SearchTask
from compiler_opt.compiler.server import Server
from compiler_opt.compiler.tables import Table
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.rules import NONE, Rule
from compiler_opt.search.function_network import PROBLEM
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.unit import Unit

_LOG = logging.getLogger(__name__)
# A crash in a trial costs the functions of this many halvings of its job.
_MAX_HALVINGS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class EngineJob:
    """`request` has the plugin follow the policy that is to be improved on."""

    compiler: Compiler
    unit: Unit
    request: Request
    effort: int
    task: SearchTask


class Step(NamedTuple):
    """Rules that were adopted together. One with an empty choice clears a function's."""

    rules: Sequence[Rule]
    saved: int


@dataclasses.dataclass(frozen=True, eq=False)
class EngineLog:
    """`trials` counts by the kind of rule."""

    steps: Sequence[Step]
    trials: collections.Counter[str]
    failed: bytes
    measurements: Measurements


def run_engine(job: EngineJob) -> EngineLog:
    policy = dataclasses.replace(job.request.policy, effort=job.effort)
    request = dataclasses.replace(job.request, mode=Mode.SEARCH, policy=policy, search=job.task)
    with job.unit.serve(job.compiler, request) as server:
        logs = list(_search(server, request, job.unit.label, 0))
    # The parts of a log are lists, and two logs' can be joined.
    names = dict.fromkeys(name for log in logs for name in log)
    log = wire.Message({name: b"".join(each.get(name, b"") for each in logs) for name in names})
    words = log.words(Table.SEARCH_RULES)
    rules = map(Rule, words[::3], words[1::3], words[2::3])
    steps = log.array(Table.SEARCH_STEPS, np.int64).reshape(-1, 2).tolist()
    return EngineLog(
        [Step(list(itertools.islice(rules, count)), saved) for count, saved in steps],
        collections.Counter(log.words(Table.SEARCH_TRIALS)),
        log.get(Table.SEARCH_FAILED, b""),
        _measurements(log),
    )


def _search(server: Server, request: Request, label: str, halvings: int) -> Iterator[wire.Message]:
    task, functions = request.search, request.search.functions
    try:
        yield server.compile(request)[1]
    except ProcessError as error:
        if not server.is_ready:
            raise
        if halvings == _MAX_HALVINGS or len(functions) == 1:
            _LOG.warning("%s: %s Those trials are lost.", label, str(error).splitlines()[0])
            return
        for half in functions[::2], functions[1::2]:
            part = dataclasses.replace(
                task, functions=half, seconds=task.seconds and task.seconds / 2
            )
            yield from _search(
                server, dataclasses.replace(request, search=part), label, halvings + 1
            )


def _measurements(log: wire.Message) -> Measurements:
    actions, rows = np.unique(np.array(log.words(Table.SEARCH_ACTIONS), str), return_inverse=True)
    features = tuple(dict.fromkeys(log.words(Table.FUNCTIONS_FEATURES)))
    return Measurements(
        Spec(PROBLEM, features, (NONE, *actions.tolist())),
        log.array(Table.SEARCH_OBSERVATIONS, np.float32).reshape(len(rows), len(features)),
        rows + 1,
        log.array(Table.SEARCH_SAVINGS, np.int64).astype(np.float32),
        np.zeros(len(rows), np.int64),
    )
