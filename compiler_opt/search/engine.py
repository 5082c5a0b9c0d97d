"""Runs the plugin's engine on one unit, and reads its log. native/engine/ is the other end.

A trial of late inlining inlines one callee's calls, in one caller or in all, and simplifies the
callers. It counts those, and the functions that nothing then uses; in a compile, one that other
files may define too counts for 60%. A trial of moves changes one function's choices. Most moves
change nothing in most functions, so it makes several.

Late inlining goes first, with up to half of the budget. Each trial goes where the network for
functions forecasts the most bytes for the instructions that it compiles. With no such network,
fixed priors stand in. `--policy_path presets` is `pretrained` with its networks taken out, to show
what they add.

A trial copies its functions into a module of their own, so it costs what they do, whatever the size
of the program. Its size is that of the code, the jump tables, the exception tables and the
`.eh_frame` entry, less what RISC-V's linker takes off calls. A variant is refused if it breaks a
limit, or names a symbol that the program may not link.

Some effects reach across functions, and are estimated. So the sum of the trials is not exactly the
link's saving, and only `tune` guarantees that a binary is no larger.

- Outlining: It is off. On Arm, AArch64 and RISC-V, a variant is credited with its sequences that
  the module repeats.
- Identical code folding: Functions with the same code are not searched.
- Computed `goto`: Functions that take the address of a label are not searched.
- Merged globals, and data that a variant no longer uses: Not counted.
"""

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
from compiler_opt.search.function_network import PROBLEM, REWRITES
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
        _rewrites(log) if job.task.labels_rewrites else _moves(log),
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


def _moves(log: wire.Message) -> Measurements:
    tables = Table.SEARCH_ACTIONS, Table.SEARCH_OBSERVATIONS, Table.SEARCH_SAVINGS
    return _measurements(log, PROBLEM, Table.FUNCTIONS_FEATURES, *tables)


def _rewrites(log: wire.Message) -> Measurements:
    tables = Table.REWRITES_ACTIONS, Table.REWRITES_OBSERVATIONS, Table.REWRITES_SAVINGS
    rows = _measurements(log, REWRITES, Table.REWRITES_FEATURES, *tables)
    # They are many, and all small whole numbers.
    return dataclasses.replace(rows, observations=rows.observations.astype(np.int16))


def _measurements(
    log: wire.Message, problem: str, names: Table, made: Table, observations: Table, savings: Table
) -> Measurements:
    actions, rows = np.unique(np.array(log.words(made), str), return_inverse=True)
    features = tuple(dict.fromkeys(log.words(names)))
    return Measurements(
        Spec(problem, features, (NONE, *actions.tolist())),
        log.array(observations, np.float32).reshape(len(rows), len(features)),
        rows + 1,
        log.array(savings, np.int64).astype(np.float32),
        np.zeros(len(rows), np.int64),
    )
