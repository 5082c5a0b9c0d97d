"""Runs the plugin's engine on one unit, and reads its log. native/engine/ is the other end."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.server import Server
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ProcessError
from compiler_opt.core.spec import Spec
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.rules import NONE, Rule, name_key
from compiler_opt.search.function_network import PROBLEM
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.unit import Unit

_LOG = logging.getLogger(__name__)
# ForkPoint::Finish, in Server.h.
_FORK_AT_FINISH = wire.numbers([1])
# A crash in a trial costs the functions of this many halvings of its job.
_MAX_HALVINGS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class EngineJob:
    """It ends once it has spent its `effort` or its `seconds`, and before `deadline`.

    Attributes:
      request: Has the plugin follow the policy that is to be improved on.
      functions: Those to search. Others change only by having these inlined.
      kinds: The kinds of rule to try.
      max_frames: The most stack that a function may take, where a link has shown LLVM's own.
      failed: What earlier jobs tried in vain.
      is_labelling: Whether to adopt nothing, and try one move at a time.
    """

    compiler: Compiler
    unit: Unit
    request: wire.Request
    functions: Sequence[str]
    kinds: Sequence[str]
    effort: int
    seed: int
    seconds: float | None = None
    deadline: Deadline = NEVER
    allow_slower: bool = False
    max_frames: Mapping[str, int] = dataclasses.field(default_factory=dict)
    failed: bytes = b""
    is_labelling: bool = False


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
    request = {**job.request, "fork": _FORK_AT_FINISH, "effort": wire.numbers([job.effort])}
    with job.unit.serve(job.compiler, request) as server:
        logs = list(_search(server, job, request, job.functions, 0))
    # The parts of a log are lists, and two logs' can be joined.
    names = dict.fromkeys(name for log in logs for name in log)
    log = wire.Message({name: b"".join(each.get(name, b"") for each in logs) for name in names})
    words = log.words("search.rules")
    rules = map(Rule, words[::3], words[1::3], words[2::3])
    steps = log.array("search.steps", np.int64).reshape(-1, 2).tolist()
    return EngineLog(
        [Step(list(itertools.islice(rules, count)), saved) for count, saved in steps],
        collections.Counter(log.words("search.trials")),
        log.get("search.failed", b""),
        _measurements(log),
    )


def _search(
    server: Server, job: EngineJob, first: wire.Request, functions: Sequence[str], halvings: int
) -> Iterator[wire.Message]:
    frames = ((name_key(name), limit) for name, limit in job.max_frames.items())
    request = {
        **first,
        "named": b"",
        "search.only": wire.numbers(sorted(map(name_key, functions))),
        "search.kinds": wire.words(job.kinds),
        "search.seed": wire.numbers([job.seed]),
        "search.frames": wire.numbers(itertools.chain(*frames)),
        "search.failed": job.failed,
    }
    if job.seconds is not None:
        request["search.milliseconds"] = wire.numbers([1 + int(1000 * job.seconds / 2**halvings)])
    if job.deadline.at < math.inf:
        request["search.end"] = wire.numbers([int(1000 * job.deadline.at)])
    for name, is_on in ("search.slower", job.allow_slower), ("search.labelling", job.is_labelling):
        request |= {name: b""} if is_on else {}
    try:
        yield server.compile(request)[1]
    except ProcessError as error:
        if not server.is_ready:
            raise
        if halvings == _MAX_HALVINGS or len(functions) == 1:
            _LOG.warning(
                "%s: %s Those trials are lost.", job.unit.label, str(error).splitlines()[0]
            )
            return
        for half in functions[::2], functions[1::2]:
            yield from _search(server, job, first, half, halvings + 1)


def _measurements(log: wire.Message) -> Measurements:
    actions, rows = np.unique(np.array(log.words("search.actions"), str), return_inverse=True)
    features = tuple(dict.fromkeys(log.words("functions.features")))
    return Measurements(
        Spec(PROBLEM, features, (NONE, *actions.tolist())),
        log.array("search.observations", np.float32).reshape(len(rows), len(features)),
        rows + 1,
        log.array("search.savings", np.int64).astype(np.float32),
        np.zeros(len(rows), np.int64),
    )
