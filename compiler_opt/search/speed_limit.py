"""Keeps what a profile finds hot as it was, and holds a tuning's result to --max_slowdown."""

from __future__ import annotations

import collections
import dataclasses
import functools
import hashlib
import logging
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError, OutOfTimeError
from compiler_opt.core.executor import Executor
from compiler_opt.corpus.outline import outline
from compiler_opt.evaluation.check_command import CheckCommand
from compiler_opt.evaluation.speed import wording
from compiler_opt.evaluation.speed.benchmark import Benchmark
from compiler_opt.evaluation.speed.profdata import read_profile
from compiler_opt.evaluation.speed.sampling import UnsampledError, sample
from compiler_opt.evaluation.speed.timing import MAX_TURNS, MIN_TURNS, Timing, time_in_turns
from compiler_opt.policy.policy import Policy
from compiler_opt.search.hot_functions import CallGraph, busiest
from compiler_opt.search.options import is_on, toggle
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Option, apply_changes
from compiler_opt.search.verifier import LinkVerifier

DEFAULT_MAX_SLOWDOWN = 1.02

_LOG = logging.getLogger(__name__)
# The cold functions' share of the time, over the slowdown allowed: they may take twice as long.
_COLD_SHARE, _MOST_COLD = 0.5, 0.1
# The most of the time budget that goes to a profile, and to timing.
_PROFILE_SHARE, _TIMING_SHARE = 0.1, 0.3


@dataclasses.dataclass(frozen=True)
class SpeedNote:
    """What a policy remembers. Its `keep_fast` has `hot`, so that a build needs no profile.

    Attributes:
      hot: The names that a profile added, which the next profile replaces.
      source: A digest of all that they were chosen from.
    """

    max_slowdown: float = DEFAULT_MAX_SLOWDOWN
    hot: tuple[str, ...] = ()
    source: str = ""


class SpeedLimit:
    """Call `prepare` before the search, and `confirm` after it.

    With no command and no profile, it only carries the note of an earlier run.
    """

    def __init__(
        self,
        note: SpeedNote,
        command: CheckCommand | None,
        profile: Path | None,
        program: Program,
        executor: Executor,
    ) -> None:
        self.note = note
        self._command, self._profile = command, profile
        self._program, self._executor = program, executor
        self._toolchain = program.compiler.toolchain
        self._given = read_profile(profile, self._toolchain) if profile else None
        self._benchmark: Benchmark | None = None
        self._weights: collections.Counter[str] | None = None
        self._not_profiled: str | None = None
        self._verdict = wording.UNTIMED
        self._timing: Timing | None = None
        self._retreats: list[str] = []

    @property
    def measures(self) -> bool:
        return bool(self._command or self._profile)

    def prepare(self, baseline: LinkResult, start: Policy, deadline: Deadline) -> Policy:
        """Returns `start` with what is hot kept fast."""
        self._baseline, binary = baseline, baseline.build.binary
        if self._command:
            try:
                with deadline.applied():
                    self._benchmark = Benchmark(self._command, binary)
            except OutOfTimeError:
                pass
            seconds = self._benchmark.seconds if self._benchmark else None
            if seconds is None or 2 * MIN_TURNS * seconds > deadline.remaining() / 2:
                raise ConfigError(
                    f"Half of the time that is left must hold {2 * MIN_TURNS} runs of "
                    "--benchmark_command. Raise --time_budget, or shorten the benchmark."
                )
        facts = self._command and self._command.words, self._given, self.note.max_slowdown
        source = hashlib.sha256(binary + ascii(facts).encode()).hexdigest()[:12]
        # Samples differ from run to run, and timing may have added to the names since.
        if source == self.note.source and self.note.hot:
            return start
        hot = self._hot(self._cold_share, deadline)
        if self._not_profiled:
            _LOG.warning("The binary will be timed but not profiled, as %s.", self._not_profiled)
            return start
        policy, note = self._keeping(start, hot)
        self.note = dataclasses.replace(note, source=source)
        _LOG.info("The profile has %d functions to keep fast.", len(hot))
        return policy

    def seconds_to_confirm(self, link_seconds: float, deadline: Deadline) -> float:
        if not self._benchmark:
            return 0.0
        turn = 2 * self._benchmark.seconds
        wanted = min(2 * (MAX_TURNS * turn + link_seconds), _TIMING_SHARE * deadline.remaining())
        return max(wanted, MIN_TURNS * turn)

    def confirm(self, verifier: LinkVerifier, options: Sequence[Option], end: Deadline) -> bool:
        """Times the best link, and gives up bytes for as long as it may be too slow.

        Least times that are within the limit cost no bytes, however noisy. Those that only seem
        to be beyond it add to what is kept fast, while there is time and if that measures faster.
        A link that is known to be too slow is never left as the best, however late it is. Returns
        false if no smaller one was fast enough, for the caller to give up.
        """
        if not self._benchmark:
            return True
        limit, self._verdict = self.note.max_slowdown, wording.CONFIRMED
        if verifier.best.build.binary == verifier.baseline.build.binary:
            return True
        needed = verifier.link_seconds + 2 * MIN_TURNS * self._benchmark.seconds
        # A first try that seems too slow leaves half of the time, if that would hold a second.
        half = end.remaining() / 2
        timing = self._time(verifier.best, end, Deadline.after(half) if half > needed else end)
        steps = self._steps(verifier, options, end)
        while timing.is_beyond(limit) or (timing.ratio > limit and end.remaining() > needed):
            step, policy, note = next(steps, ("", None, self.note))
            if policy is None or not (timing.is_beyond(limit) or note != self.note):
                break
            if (policy.rules, policy.safety) == (verifier.policy.rules, verifier.policy.safety):
                continue
            _LOG.info("Linking again, to see whether it is faster if it %s.", step)
            (linked,) = self._program.link([policy], NEVER)
            if not verifier.may_retreat_to(linked):
                continue
            assert isinstance(linked, LinkResult)
            retimed = self._time(linked, end, end)
            if retimed.replaces(timing, limit):
                verifier.retreat_to(linked)
                self.note, timing = note, retimed
                self._retreats.append(step)
        self._timing = timing
        if not timing.is_within(limit):
            self._verdict = wording.TOO_SLOW if timing.is_beyond(limit) else wording.UNSURE
        return self._verdict != wording.TOO_SLOW

    def results(self) -> dict[str, Any]:
        return {
            "max_slowdown": self.note.max_slowdown,
            "verdict": self._verdict,
            "measure": self._benchmark and self._benchmark.measure,
            "timing": self._timing and dataclasses.asdict(self._timing),
            "hot": list(self.note.hot),
            "not_profiled": self._not_profiled,
            "retreats": self._retreats,
        }

    def _time(self, tuned: LinkResult, end: Deadline, end_if_slow: Deadline) -> Timing:
        assert self._benchmark is not None
        turn, limit = 2 * self._benchmark.seconds, self.note.max_slowdown
        timing = time_in_turns(
            self._benchmark.cost,
            self._baseline.build.binary,
            tuned.build.binary,
            limit,
            lambda so_far: (end_if_slow if so_far.ratio > limit else end).remaining() > turn,
        )
        _LOG.info(
            "At %s bytes, it takes %.3f times as long (%.3f to %.3f).",
            *(f"{tuned.cost:,}", timing.ratio, timing.low, timing.high),
        )
        return timing

    def _steps(
        self, verifier: LinkVerifier, options: Sequence[Option], end: Deadline
    ) -> Iterator[tuple[str, Policy, SpeedNote]]:
        """Yields what to try, each on top of the best by then, from the fewest bytes lost."""
        # What has become slow shows in the tuned binary's own profile.
        slowed = self._graph.own(self._sample(verifier.best, end))
        hot = {*self._hot(self._cold_share / 10, end), *busiest(slowed, self._cold_share)}
        for step, names in (
            ("keeps less busy functions fast too", hot),
            ("keeps all that hot functions call fast too", self._graph.with_callees(hot)),
        ):
            wider = {*self.note.hot, *self._graph.with_inlined(names)}
            if (kept := self._keeping(verifier.policy, wider))[1] != self.note:
                yield step, *kept
        for step, is_global in (
            ("does without LLVM's options, which reach every function", True),
            ("does without the other options for the whole program", False),
        ):
            gone = [o for o in options if o.is_global == is_global and not o.is_for_speed]
            yield step, without_options(verifier.policy, gone), self.note

    def _keeping(self, policy: Policy, hot: Collection[str]) -> tuple[Policy, SpeedNote]:
        """Puts `hot` in place of the note's names, after the user's own patterns."""
        assert policy.safety is not None
        own = [each for each in policy.safety.keep_fast if each not in self.note.hot]
        added = tuple(sorted(set(hot).difference(own)))
        safety = dataclasses.replace(policy.safety, keep_fast=(*own, *added))
        return dataclasses.replace(policy, safety=safety), dataclasses.replace(self.note, hot=added)

    @property
    def _cold_share(self) -> float:
        return min(_COLD_SHARE * (self.note.max_slowdown - 1), _MOST_COLD)

    @functools.cached_property
    def _graph(self) -> CallGraph:
        functions = outline(self._program.corpus, self._toolchain, self._executor)
        linked = (name for name, each in self._baseline.functions.items() if each.size)
        return CallGraph(functions.digests, functions.callers, linked)

    def _hot(self, cold_share: float, deadline: Deadline) -> set[str]:
        if self._given is None:
            self._weights = self._weights or self._sample(self._baseline, deadline)
            return self._graph.with_inlined(busiest(self._graph.own(self._weights), cold_share))
        weights = self._graph.own(self._given)
        if not any(weights.values()):
            raise ConfigError(
                f"No function of this program ran in {self._profile}. Pass as --profile one that "
                "was made from this source."
            )
        # Its names are the source's, or those of a build that inlined other calls.
        idle = {name for name, weight in weights.items() if not weight}
        return self._graph.with_inlined(self._graph.hosts(busiest(weights, cold_share), idle))

    def _sample(self, linked: LinkResult, deadline: Deadline) -> collections.Counter[str]:
        if self._benchmark and not self._not_profiled:
            until = Deadline.after(_PROFILE_SHARE * deadline.remaining())
            try:
                return sample(self._benchmark, linked.build.binary, self._toolchain, until)
            except UnsampledError as error:
                if linked is self._baseline and not self._profile:
                    self._not_profiled = str(error)
        return collections.Counter()


def without_options(policy: Policy, options: Sequence[Option]) -> Policy:
    rules = policy.rules
    for option in options:
        if is_on(rules, option):
            rules = apply_changes(rules, [toggle(rules, option)])
    return dataclasses.replace(policy, rules=rules)
