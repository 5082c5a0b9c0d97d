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
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.core.savings import percent_saved
from compiler_opt.evaluation.check_command import CheckCommand
from compiler_opt.evaluation.sizes import Sizes
from compiler_opt.policy import store, upgrade
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import EVERY, LATE_INLINE, OPTION, Rule, Rules, edited
from compiler_opt.search.decisions import kinds
from compiler_opt.search.engine_search import EngineSearch
from compiler_opt.search.flip_search import FlipSearch
from compiler_opt.search.options import with_defaults
from compiler_opt.search.previous_result import KEPT, PreviousResult, salvage
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Option, SearchContext, SearchSpace
from compiler_opt.search.speed_limit import SpeedLimit, without_options
from compiler_opt.search.stack_limits import ChainLimit
from compiler_opt.search.start import Start, StartMode, link_baseline
from compiler_opt.search.tuner import Stage, Tuner
from compiler_opt.search.user_tests import UncheckedError, UserTests
from compiler_opt.search.verifier import LinkVerifier

# What the report calls the bytes that the starting policy saves.
START = "start"

_LOG = logging.getLogger(__name__)
# How many links' time a round of each search takes.
_FLIP_LINKS, _FUNCTION_LINKS = 9, 14


@dataclasses.dataclass(eq=False)
class TuningRun:
    """Call `begin`, and then `search`.

    Attributes:
      guided: Whether the pretrained networks may order the trials.
      on_baseline: Is shown the binary with no policy, and may raise.
      on_best: Is called whenever a link has confirmed a new best policy.
      is_repeatable: Whether the last checkpoint, or the start if there is none, leads here.
    """

    program: Program
    executor: Executor
    folder: RunFolder
    start: Start
    decisions: Sequence[str]
    allow_slower: bool
    guided: bool
    check: CheckCommand | None
    max_stack_growth: int | None
    seed: int
    on_baseline: Callable[[bytes], object]
    on_best: Callable[[TuningRun], object]
    is_repeatable: bool
    speed: SpeedLimit | None = None

    @property
    def rounds(self) -> int:
        return self.tuner.rounds if hasattr(self, "tuner") else 0

    @property
    def percent_saved(self) -> float:
        baseline = self.program.corpus.cost_to_beat or self.verifier.baseline.cost
        return percent_saved(cost=self.verifier.best.cost, baseline=baseline)

    def begin(self, deadline: Deadline) -> None:
        """Links the baseline, and what the search might start from."""
        was_profiled = self._has_hot_code
        if self.speed and self.speed.measures:
            self._profile(self.speed, deadline)
        is_newly_profiled = self._has_hot_code and not was_profiled
        mode, first, checkpoint = self.start.mode, self.start.policy, self.start.checkpoint
        # The trials are made here, so that the user's builds need make none.
        first = dataclasses.replace(first, effort=0)
        self.program.safety, plain = first.safety, Policy(safety=first.safety)
        if self.program.lto and not self.program.steers_link:
            _LOG.info(
                "With -flto the linker generates the code, and only lld for ELF takes a policy. So "
                "only inlining in the compiles can be tuned, which saves little."
            )
            self.decisions = [name for name in self.decisions if name == "inlining"]
            rule = Rule(EVERY, OPTION, "steer-compiles")
            plain, first = (p.with_rules(edited(p.rules.named, (), [rule])) for p in (plain, first))
        spaces, self.skipped = kinds.search_spaces(self.decisions, self._context(plain))
        self.options = options = [option for space in spaces for option in space.options]
        if self._has_hot_code:
            # One that changes a hot function would take the whole start with it.
            options = [
                dataclasses.replace(each, is_default=False) if each.is_global else each
                for each in options
            ]
        has_rules = bool(first.rules.named)
        if is_newly_profiled:
            # These were chosen with no regard to what is hot, and will be tried again.
            first = without_options(first, [each for each in options if each.is_global])
        if checkpoint:
            _LOG.info("Resuming after round %d.", checkpoint[0]["rounds"])
        elif mode.is_suggestion or any(first.presets.values()):
            first = self._with_options(plain if mode is StartMode.OPTIONS else first, options)
        has_defaults = self._link_first(plain, first, deadline) and mode.is_suggestion

        self.tuner = self._tuner(spaces, options)
        if checkpoint:
            self._restore(*checkpoint)
        elif has_defaults:
            self.tuner.note_defaults(were_kept=True)
        if is_newly_profiled:
            self.tuner.try_options_again()
        self.on_best(self)
        if not (checkpoint or has_defaults or has_rules):
            with _until_out_of_time():
                self.tuner.try_defaults(deadline)
            self.on_best(self)

    def _profile(self, speed: SpeedLimit, deadline: Deadline) -> None:
        """This takes a link of its own, since the later ones must know what is hot."""
        (baseline,) = self.program.link([None], deadline)
        assert isinstance(baseline, LinkResult)
        self.on_baseline(baseline.build.binary)
        self.on_baseline = lambda binary: None
        policy = speed.prepare(baseline, self.start.policy, deadline)
        self.start = dataclasses.replace(self.start, policy=policy)
        # The rest is known to be cold.
        self.allow_slower |= self._has_hot_code

    @property
    def _has_hot_code(self) -> bool:
        return bool(self.speed and self.speed.note.hot)

    def _with_options(self, start: Policy, options: Sequence[Option]) -> Policy:
        """Returns the start's networks, with options that the search can take back as rules."""
        return dataclasses.replace(
            start,
            rules=with_defaults(start.rules, options),
            functions=start.functions if {"passes", "registers"} <= set(self.decisions) else None,
            rewrites=start.rewrites if "passes" in self.decisions else None,
            presets=dict.fromkeys(start.presets, ()),
        )

    def _link_first(self, plain: Policy, first: Policy, deadline: Deadline) -> bool:
        """Makes the verifier. Returns whether a new run has taken `first` whole."""
        mode = self.start.mode
        # Saved rules are checked however little time there is.
        limit = NEVER if mode is StartMode.SAVED else deadline
        baseline, linked = link_baseline(self.program, first, limit, self.on_baseline)
        tests = UserTests(self.check, baseline.build.binary, deadline) if self.check else None
        growth, toolchain = self.max_stack_growth, self.program.compiler.toolchain
        chains = None if growth is None else ChainLimit(baseline, toolchain, growth)
        self.verifier = verifier = LinkVerifier(self.program, baseline, plain, tests, chains)
        self.starting = baseline.build.sizes
        if isinstance(linked, LinkResult) and not self.start.checkpoint:
            self.starting = linked.build.sizes
        if mode in (StartMode.SAVED, StartMode.CHECKPOINT):
            PreviousResult(first).reverify(verifier, linked, deadline)
            return False
        self.on_best(self)
        credit = OPTION if mode is StartMode.OPTIONS else START
        spares = mode.is_suggestion and not self._has_hot_code
        verdict = verifier.submit(linked, credit, deadline, spares)
        if verdict and mode is StartMode.GIVEN and first.rules.named:
            salvage(verifier, first, linked, verdict, deadline)
        elif verdict:
            _LOG.info(
                "Tuning starts from LLVM's own choices, as %s with the policy.", verdict.reason
            )
        return verdict is None

    def _state(self) -> tuple[dict, dict]:
        record, arrays = self.tuner.state()
        return {**record, "starting": dataclasses.asdict(self.starting)}, arrays

    def _restore(self, stored: dict, arrays: dict) -> None:
        verifier, record = self.verifier, upgrade.tuning_record(stored, self._state()[0])
        self.tuner.restore(record, arrays)
        self.starting = Sizes(**record["starting"])
        # The rules may have been edited since.
        if (total := verifier.baseline.cost - verifier.best.cost) != verifier.saved.total():
            verifier.saved = collections.Counter({KEPT: total})

    def search(self, deadline: Deadline, num_rounds: int | None) -> bool:
        """Returns whether it ended because nothing was left to try."""
        if self.speed:
            reserved = self.speed.seconds_to_confirm(self.verifier.link_seconds, deadline)
            deadline = deadline.earlier_by(reserved)
        if (previous := self.start.previous) and previous.edited is not None:
            focus = previous.focus(self.verifier.best)
            self.tuner.focus_on(focus)
            is_done = not focus or self._rounds(deadline, num_rounds)
            self.tuner.focus_on(None)
            if not (is_done and previous.spare_seconds < deadline.remaining() < math.inf):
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
                record, arrays = self._state()
                self.folder.save(
                    tuner.rounds, record, arrays | store.pack_policy("policy", verifier.policy)
                )
                self.is_repeatable = True
                _LOG.info(
                    "Round %d: %s trials, linked to %s bytes, %.2f%% saved",
                    *(tuner.rounds, f"{sum(tuner.trials.values()):,}", f"{verifier.best.cost:,}"),
                    self.percent_saved,
                )
        return False

    def _names(self) -> list[str]:
        return [name for name in kinds.KINDS if name in self.decisions]

    @functools.cached_property
    def _guides(self) -> Policy:
        return store.load_policy(store.PRETRAINED) if self.guided else Policy()

    def _context(self, policy: Policy) -> SearchContext:
        compiler = self.program.compiler
        network = dataclasses.replace(policy, rules=Rules())
        guide = None if policy.network else self._guides.network
        architecture = kinds.architecture(compiler.target(self.program.corpus.modules[0]))
        return SearchContext(
            compiler, architecture, network, guide, self.allow_slower, self._has_hot_code
        )

    def _tuner(self, spaces: Sequence[SearchSpace], options: Sequence[Option]) -> Tuner:
        program, frames, policy = self.program, self.verifier.max_frames, self.verifier.policy
        stages = []
        # Flips are made under the network that was kept, which `spaces` could not know.
        for name in self._names():
            if flips := (space := kinds.KINDS[name](self._context(policy))).flips:
                search = FlipSearch(*flips, self.executor, frames, program.collects_garbage)
                # With less, its share would not hold a round, and the engine makes more of it.
                least = _FLIP_LINKS / space.share
                stages.append(Stage(search, space.share, _FLIP_LINKS, _FLIP_LINKS, least))
        moves = [move for space in spaces for move in space.moves]
        inlines = any(LATE_INLINE in space.measured for space in spaces)
        # Only lld's link runs the plugin's last steps.
        if (moves or inlines) and (program.steers_link or not program.lto):
            engine = EngineSearch(
                program,
                self.executor,
                moves,
                inlines,
                self.allow_slower,
                frames,
                self._guides.functions,
            )
            stages.append(Stage(engine, 1.0, _FUNCTION_LINKS, 3 * _FUNCTION_LINKS))
        workers = self.executor.num_workers
        return Tuner(self.verifier, options, stages, workers, self.seed)


@contextlib.contextmanager
def _until_out_of_time() -> Iterator[None]:
    with contextlib.suppress(OutOfTimeError):
        try:
            yield
        except UncheckedError as error:
            _LOG.warning("%s", error)
