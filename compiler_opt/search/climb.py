"""A worker's part of the search over choices that change only the function that they are about.

In each compile every function tries one move, and keeps it if its own bytes shrink. The compiles
fork when optimisation is over, and generate code only for the functions that a move changed.
"""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import time
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.compiler import wire
from compiler_opt.compiler.server import Server
from compiler_opt.core.errors import OutOfTimeError, ProcessError
from compiler_opt.evaluation.compiler import Compiler
from compiler_opt.policy.network import Network
from compiler_opt.policy.rules import NONE, name_key
from compiler_opt.search.function_network import LOG, action_of, function_spec, logged_features
from compiler_opt.search.measurements import Measurements
from compiler_opt.search.move import Edit, Move
from compiler_opt.search.probe import Code, Known, measure_code
from compiler_opt.search.snapshot import FUNCTION
from compiler_opt.search.unit import Unit

# A function's words for each kind of rule.
Choices = Mapping[str, tuple[str, ...]]

_CHANGE = np.dtype([("key", "u8"), ("watched", "u8")])
# ForkPoint::Finish, in Server.h.
FORK_AT_FINISH = wire.numbers([1])
_MAX_WORDS = 12
# What a move is still worth on a function after it has failed there.
_DECAY = {Edit.RESEED: 0.93, Edit.DROP: 0.5}
_OTHER_DECAY = 0.04
# With less of its worth left, a move is tried together with another, to leave a local minimum.
_TRIED = 0.5
# A move's prior counts for as much as trying it on this many kilobytes.
_PRIOR_KILOBYTES = 15.0
# A compile leaves out functions whose best move promises less than this share of the usual best.
_WORTH_COMPILING = 0.3
# Under this many bytes a kilobyte, a move is not worth trying at all.
_HOPELESS = 0.002
# Each function costs the code generator as much as this many more bytes would.
_OVERHEAD_BYTES = 40
# What a trial costs when the move turns out to change nothing, against one that does.
_NO_CHANGE_COST = 0.15
# What a move that the guide is sure to be bad is still worth, against one that it is sure of.
_CURIOSITY = 0.1


@dataclasses.dataclass(eq=False)
class Climber:
    """One function's search.

    Attributes:
      priority: For each move, the share of its worth that is left here.
      size: Its bytes under `choices`, when last measured.
      gains: What this job has saved, by the kind of rule.
    """

    name: str
    choices: Choices
    max_frame: int
    priority: np.ndarray
    size: int = 0
    gains: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


@dataclasses.dataclass(frozen=True, eq=False)
class ClimbJob:
    """It ends after `seconds` or, with none, after `compiles`.

    Attributes:
      record: [2, moves]: the bytes that each move has saved, and the kilobytes it was tried on.
      guide: A network for functions, whose favourites are tried first.
    """

    compiler: Compiler
    unit: Unit
    request: wire.Request
    moves: Sequence[Move]
    climbers: Sequence[Climber]
    record: np.ndarray
    seconds: float | None
    compiles: int
    seed: Sequence[int]
    guide: Network | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Climbed:
    """`record` and `trials`, by move, count this job alone."""

    climbers: Sequence[Climber]
    record: np.ndarray
    trials: np.ndarray
    compiles: int
    measurements: Measurements


def changed_by(log: wire.Message) -> list[tuple[int, int]]:
    """Returns pairs of a function's key and the index of a watched pass that changed it."""
    return log.array("changes", _CHANGE).tolist()


def climb(job: ClimbJob) -> Climbed:
    began = time.monotonic()
    first = {**job.request, "fork": FORK_AT_FINISH, "known": b""}
    with job.unit.serve(job.compiler, first) as server:
        run = _Climb(job, server)
        run.start()
        last = 0.0
        # What has been found stands, whatever ends the job.
        with contextlib.suppress(OutOfTimeError, ProcessError):
            while (
                run.compiles <= job.compiles
                if job.seconds is None
                else time.monotonic() + last / 2 < began + job.seconds
            ):
                last = time.monotonic()
                if not run.step():
                    break
                last = time.monotonic() - last
    return Climbed(
        run.climbers, run.record, run.trials, run.compiles, Measurements.of(run.spec, run.measured)
    )


class _Climb:
    def __init__(self, job: ClimbJob, server: Server) -> None:
        self._job = job
        self._server = server
        self._rng = np.random.default_rng(job.seed)
        self._known: Known = {}
        self._decay = np.array([_DECAY.get(move.edit, _OTHER_DECAY) for move in job.moves])
        self._priors = np.array([move.prior for move in job.moves])
        self.climbers = [
            dataclasses.replace(each, priority=each.priority.copy(), gains=collections.Counter())
            for each in job.climbers
        ]
        self._keys = [name_key(each.name) for each in self.climbers]
        self.record = np.zeros_like(job.record)
        self.trials = np.zeros(len(job.moves), np.int64)
        self.compiles = 0
        self.measured: list[tuple[np.ndarray, int, float]] = []

    def start(self) -> None:
        """Measures the functions as they stand, and notes which passes change each."""
        moves = self._job.moves
        watched = [index for index, move in enumerate(moves) if move.is_watched]
        extra = {**LOG, "watched": wire.words(moves[index].word for index in watched)}
        codes, log = self._compile(dict(enumerate(each.choices for each in self.climbers)), extra)
        self._codes = [codes.get(key, Code(0, 0, 0)) for key in self._keys]
        names, self._features = logged_features(log)
        self.spec = function_spec(names, moves)
        self._favour = self._favour_of_guide(names)
        self._possible = np.ones((len(self.climbers), len(moves)), bool)
        self._possible[:, watched] = False
        rows = {key: row for row, key in enumerate(self._keys)}
        for key, index in changed_by(log):
            # Other functions may keep an empty body.
            if key in rows:
                self._possible[rows[key], watched[index]] = True
        for row, climber in enumerate(self.climbers):
            for index in watched:
                self._possible[row, index] |= (
                    moves[index].word in climber.choices[moves[index].kind]
                )
            self._possible[row] &= self._codes[row].size > 0
            if climber.size != self._codes[row].size:
                # Other decisions have changed it since, so what failed may now work.
                climber.priority **= 0.3
            climber.size = self._codes[row].size

    def _favour_of_guide(self, names: Sequence[str]) -> np.ndarray:
        """Returns how much likelier each move is to pay in each function than in the others."""
        guide, moves = self._job.guide, self._job.moves
        favour = np.ones((len(self.climbers), len(moves)))
        rows = [row for row, key in enumerate(self._keys) if key in self._features]
        if guide is None or not rows:
            return favour
        columns = guide.spec.columns_in(names, "the plugin", "Upgrade compiler-opt.")
        logits = guide.logits(np.stack([self._features[self._keys[row]][columns] for row in rows]))
        for index, move in enumerate(moves):
            if (action := action_of(move)) in guide.spec.actions:
                margins = logits[:, guide.spec.actions.index(action)] - logits[:, 0]
                is_on = np.array([move.word in self.climbers[r].choices[move.kind] for r in rows])
                odds = _CURIOSITY + 1 / (1 + np.exp(np.where(is_on, margins, -margins).clip(-9, 9)))
                favour[rows, index] = odds / odds.mean()
        return favour

    def step(self) -> bool:
        """Has each function try a move. Returns false if none is left that is worth trying."""
        gained, tried = self._job.record + self.record
        rates = (gained + self._priors * _PRIOR_KILOBYTES) / (tried + _PRIOR_KILOBYTES)
        worth = np.stack([each.priority for each in self.climbers]) * self._possible * rates
        worth *= self._favour
        best = worth.max(axis=1)
        sizes = np.array([each.size + 1 for each in self.climbers])
        usual = (best * sizes).sum() / sizes.sum()
        picks = (worth * self._rng.lognormal(0, 0.5, worth.shape)).argmax(axis=1).tolist()
        rows = np.flatnonzero(best > max(_WORTH_COMPILING * usual, _HOPELESS)).tolist()
        trials = {}
        for row in rows:
            choices = self._moved(self.climbers[row].choices, self._job.moves[picks[row]])
            if choices is not None and self.climbers[row].priority[picks[row]] < _TRIED:
                odds = np.sqrt(rates) * self._possible[row]
                second = self._job.moves[self._rng.choice(len(odds), p=odds / odds.sum())]
                choices = self._moved(choices, second)
            if choices is None:
                self.climbers[row].priority[picks[row]] *= _OTHER_DECAY
            else:
                trials[row] = choices
        self._try(trials, picks)
        return bool(rows)

    def _moved(self, choices: Choices, move: Move) -> Choices | None:
        words = list(choices[move.kind])
        if move.edit is Edit.TOGGLE:
            words = sorted(set(words) ^ {move.word})
        elif move.edit is Edit.RESTART:
            words = [move.word]
        elif move.edit is Edit.DROP:
            words and words.pop(self._rng.integers(len(words)))
        elif len(words) < _MAX_WORDS:
            seed = f":{self._rng.integers(1000)}" if move.edit is Edit.RESEED else ""
            words.append(move.word + seed)
        return None if tuple(words) == choices[move.kind] else {**choices, move.kind: tuple(words)}

    def _try(self, trials: Mapping[int, Choices], picks: Sequence[int]) -> None:
        if not trials:
            return
        seen = len(self._known)
        try:
            codes, log = self._compile(trials)
        except ProcessError:
            if not self._server.is_ready:
                raise
            # Halving finds the move on which the compiler crashed, and spares the others.
            rows = list(trials)
            if len(rows) == 1:
                self._possible[rows[0], picks[rows[0]]] = False
                self.climbers[rows[0]].priority[picks[rows[0]]] = 0
            for half in (rows[::2], rows[1::2]) if len(rows) > 1 else ():
                self._try({row: trials[row] for row in half}, picks)
            return
        new = set(list(self._known)[seen:])
        generated = {row[0] for row in log.array("functions", FUNCTION).tolist() if row[1] in new}
        for row, choices in trials.items():
            key = self._keys[row]
            self._judge(row, picks[row], choices, codes[key], key in generated)

    def _judge(self, row: int, pick: int, choices: Choices, code: Code, was_new: bool) -> None:
        climber, move, old = self.climbers[row], self._job.moves[pick], self._codes[row]
        is_safe = code.frame <= max(climber.max_frame, old.frame) and code[2] >= old.tail_calls
        gain = old.size - code.size if is_safe else -1
        cost = (old.size + _OVERHEAD_BYTES) / 1000 * (1 if was_new else _NO_CHANGE_COST)
        # One lucky function says little about the next.
        self.record[:, pick] += min(max(gain, 0), 10 + old.size / 50), cost * climber.priority[pick]
        self.trials[pick] += 1
        self._note(row, move, choices, gain)
        is_simpler = sum(map(len, choices.values())) < sum(map(len, climber.choices.values()))
        if gain > 0 or (gain == 0 and is_simpler):
            climber.choices, climber.size, self._codes[row] = choices, code.size, code
            climber.gains[move.kind] += gain
            if gain:
                climber.priority **= 0.8
            if move.edit is not Edit.RESEED:
                climber.priority[pick] *= self._decay[pick]
        else:
            # A function that random priorities do not move has few ranges that compete.
            climber.priority[pick] *= self._decay[pick] ** (1 if gain else 3)

    def _note(self, row: int, move: Move, choices: Choices, gain: int) -> None:
        """Keeps the trial as a label, if it made that move alone."""
        old, action = self.climbers[row].choices, action_of(move)
        features = self._features.get(self._keys[row])
        if action and features is not None and choices == self._moved(old, move):
            saving = gain if move.word in choices[move.kind] else -gain
            self.measured.append((features, self.spec.actions.index(action), saving))

    def _compile(
        self, trials: Mapping[int, Choices], extra: wire.Request | None = None
    ) -> tuple[dict[int, Code], wire.Message]:
        rules = [
            word
            for row, choices in trials.items()
            for kind, words in choices.items()
            for word in (self.climbers[row].name, kind, ",".join(words) or NONE)
        ]
        request = {
            **{n: v for n, v in self._job.request.items() if n.startswith(("safety.", "named"))},
            **(extra or {}),
            "rules": wire.words(rules),
            "only": wire.numbers(sorted(self._keys[row] for row in trials)),
        }
        self.compiles += 1
        return measure_code(self._server, request, self._known)
