"""One run of the tuning search: its first links, its rounds and its checkpoints."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator, Sequence

from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import OutOfTimeError
from compiler_opt.core.executor import Executor
from compiler_opt.core.run_folder import Checkpoint, RunFolder
from compiler_opt.core.savings import percent_saved
from compiler_opt.evaluation.check_command import CheckCommand
from compiler_opt.evaluation.sizes import Sizes
from compiler_opt.policy import store
from compiler_opt.policy.inlining import heuristic_policy
from compiler_opt.policy.policy import Overrides, Policy
from compiler_opt.policy.rules import EVERY, OPTION, Rule, edited
from compiler_opt.search.flip_search import FlipSearch
from compiler_opt.search.function_search import FunctionSearch
from compiler_opt.search.options import with_defaults
from compiler_opt.search.previous_result import KEPT, PreviousResult, salvage
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Option, SearchContext, SearchSpace
from compiler_opt.search.tuner import Stage, Tuner
from compiler_opt.search.user_tests import UncheckedError, UserTests
from compiler_opt.search.verifier import LinkVerifier
from compiler_opt.workflows import kinds

# What the report calls the bytes that the starting policy saves.
START = "start"

_LOG = logging.getLogger(__name__)
# How many links' time a round of each search takes.
_FLIP_LINKS, _FUNCTION_LINKS = 9, 14


@dataclasses.dataclass(eq=False)
class TuningRun:
    """Call `begin`, and then `search`.

    Attributes:
      start: Has the limits that the result must keep.
      start_is_default: Whether the start is only a suggestion, which a short budget may skip.
      guided: Whether the pretrained networks may make the first choices, and order the trials.
      on_best: Is called whenever a link has confirmed a new best policy.
      checkpoint: The one to resume from.
      is_repeatable: Whether the last checkpoint, or the start if there is none, leads here.
    """

    program: Program
    executor: Executor
    folder: RunFolder
    start: Policy
    start_is_default: bool
    decisions: Sequence[str]
    allow_slower: bool
    check: CheckCommand | None
    seed: int
    on_best: Callable[[TuningRun], object]
    previous: PreviousResult | None = None
    guided: bool = True
    checkpoint: Checkpoint | None = None
    is_repeatable: bool = True

    @property
    def rounds(self) -> int:
        return self.tuner.rounds if hasattr(self, "tuner") else 0

    def begin(self, deadline: Deadline) -> None:
        """Links the baseline, and what the search might start from."""
        self.program.safety = self.start.safety
        plain = dataclasses.replace(heuristic_policy(), safety=self.start.safety)
        if self.program.lto and not self.program.steers_link:
            _LOG.info("This linker is not lld, so only inlining in the compiles can be tuned.")
            self.decisions = [name for name in self.decisions if name == "inlining"]
            rule = Rule(EVERY, OPTION, "steer-compiles")
            plain, self.start = _with_rule(plain, rule), _with_rule(self.start, rule)
        spaces, self.skipped = kinds.search_spaces(self.decisions, self._context(plain))
        options = [option for space in spaces for option in space.options]

        checkpoint = self.checkpoint
        is_suggested = not checkpoint and (
            self.start_is_default or any(self.start.presets.values())
        )
        first = self.start
        if checkpoint:
            first = self.start if self.previous else self._resumed(checkpoint[1])
            _LOG.info("Resuming after round %d.", checkpoint[0]["rounds"])
        elif is_suggested:
            first = self._suggested(plain, options)
        is_kept = self._link_first(plain, first, is_suggested, checkpoint, deadline)

        self.tuner = self._tuner(spaces, options)
        if checkpoint:
            self._restore(*checkpoint)
        elif is_suggested and is_kept:
            self.tuner.note_defaults(were_kept=True)
        self.on_best(self)
        if not (checkpoint or (is_suggested and is_kept) or self.start.overrides.rules):
            with _until_out_of_time():
                self.tuner.try_defaults(deadline)
            self.on_best(self)

    def _suggested(self, plain: Policy, options: Sequence[Option]) -> Policy:
        """Returns the start's networks, with options that the search can take back as rules."""
        start = self.start if self.guided or not self.start_is_default else plain
        functions = start.functions if {"passes", "registers"} <= set(self.decisions) else None
        return dataclasses.replace(
            start,
            overrides=with_defaults(self.start.overrides, options),
            functions=functions,
            presets=dict.fromkeys(start.presets, ()),
        )

    def _link_first(
        self, plain: Policy, first: Policy, is_suggested: bool, resumes: object, deadline: Deadline
    ) -> bool:
        """Makes the verifier. Returns whether `first` is now its best."""
        # Rules that are carried over are checked however little time there is.
        baseline, linked = self.program.link_baseline(first, NEVER if self.previous else deadline)
        tests = UserTests(self.check, baseline.build.binary, deadline) if self.check else None
        self.verifier = verifier = LinkVerifier(self.program, baseline, plain, tests)
        self.starting = baseline.build.sizes
        if isinstance(linked, LinkResult) and not resumes:
            self.starting = linked.build.sizes
        if self.previous or resumes:
            PreviousResult(first).reverify(verifier, linked, deadline)
            return False
        self.on_best(self)
        is_options = is_suggested and self.start_is_default and not self.guided
        verdict = verifier.submit(linked, OPTION if is_options else START, deadline, is_suggested)
        if verdict and not is_suggested and first.overrides.rules:
            salvage(verifier, first, linked, verdict, deadline)
        elif verdict and not self.start_is_default:
            _LOG.info(
                "Tuning starts from LLVM's own choices, as %s with the policy.", verdict.reason
            )
        return verdict is None

    def _restore(self, record: dict, arrays: dict) -> None:
        verifier = self.verifier
        self.tuner.restore(record, arrays)
        if "searches" in record:
            self.starting = Sizes(**record["starting"])
        # The rules may have been edited since.
        if (total := verifier.baseline.cost - verifier.best.cost) != verifier.saved.total():
            verifier.saved = collections.Counter({KEPT: total})

    def search(self, deadline: Deadline, num_rounds: int | None) -> bool:
        """Returns whether it ended because nothing was left to try."""
        if self.previous and self.previous.edited is not None:
            focus = self.previous.focus(self.verifier.best)
            self.tuner.focus_on(focus)
            is_done = not focus or self._rounds(deadline, num_rounds)
            self.tuner.focus_on(None)
            if not (is_done and self.previous.spare_seconds < deadline.remaining() < math.inf):
                _LOG.info("Only what changed was searched. Run this again to search the rest.")
                return is_done
        return self._rounds(deadline, num_rounds)

    def _rounds(self, deadline: Deadline, num_rounds: int | None) -> bool:
        tuner, verifier = self.tuner, self.verifier
        step = tuner.fixed_round if num_rounds else tuner.timed_round
        with _until_out_of_time():
            while num_rounds is None or tuner.rounds < num_rounds:
                if not step(deadline):
                    return deadline.remaining() > 3 * verifier.link_seconds
                self.on_best(self)
                record, arrays = tuner.state()
                record["starting"] = dataclasses.asdict(self.starting)
                self.folder.save(
                    tuner.rounds, record, arrays | store.pack_policy("policy", verifier.policy)
                )
                self.is_repeatable = True
                saved = percent_saved(cost=verifier.best.cost, baseline=verifier.baseline.cost)
                _LOG.info(
                    "Round %d: %s trials, linked to %s bytes, %.2f%% saved",
                    *(tuner.rounds, f"{sum(tuner.trials.values()):,}", f"{verifier.best.cost:,}"),
                    saved,
                )
        return False

    def _names(self) -> list[str]:
        return [name for name in kinds.KINDS if name in self.decisions]

    def _resumed(self, arrays: dict) -> Policy:
        resumed = store.unpack_policy("policy", arrays)
        assert resumed is not None
        return dataclasses.replace(resumed, safety=self.start.safety)

    @functools.cached_property
    def _pretrained(self) -> Policy | None:
        return store.load_policy(store.PRETRAINED) if self.guided else None

    def _context(self, policy: Policy) -> SearchContext:
        compiler = self.program.compiler
        network = dataclasses.replace(policy, overrides=Overrides())
        guide = None if compiler.has_network(policy) else self._pretrained
        architecture = kinds.architecture(compiler.target(self.program.corpus.modules[0]))
        return SearchContext(compiler, architecture, network, guide, self.allow_slower)

    def _tuner(self, spaces: Sequence[SearchSpace], options: Sequence[Option]) -> Tuner:
        program, frames, policy = self.program, self.verifier.max_frames, self.verifier.policy
        stages = []
        # Flips are made under the network that was kept, which `spaces` could not know.
        for name in self._names():
            if flips := (space := kinds.KINDS[name](self._context(policy))).flips:
                search = FlipSearch(*flips, self.executor, frames, program.collects_garbage)
                stages.append(Stage(search, space.share, _FLIP_LINKS, _FLIP_LINKS))
        if moves := [move for space in spaces for move in space.moves]:
            guide = policy.functions or (self._pretrained and self._pretrained.functions)
            functions = FunctionSearch(moves, program, self.executor, frames, guide)
            stages.append(Stage(functions, 1.0, _FUNCTION_LINKS, 3 * _FUNCTION_LINKS))
        workers = self.executor.num_workers
        return Tuner(self.verifier, options, stages, workers, self.seed)


@contextlib.contextmanager
def _until_out_of_time() -> Iterator[None]:
    with contextlib.suppress(OutOfTimeError):
        try:
            yield
        except UncheckedError as error:
            _LOG.warning("%s", error)


def _with_rule(policy: Policy, rule: Rule) -> Policy:
    rules = edited(policy.overrides.rules, (), [rule])
    return dataclasses.replace(policy, overrides=dataclasses.replace(policy.overrides, rules=rules))
