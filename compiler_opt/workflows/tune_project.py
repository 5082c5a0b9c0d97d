"""Runs the tuning search within a budget, and lets real links have the last word."""

from __future__ import annotations

import dataclasses
import logging
import time

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import OutOfTimeError
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.core.savings import percent_saved
from compiler_opt.corpus.corpus import Corpus
from compiler_opt.decisions.inlining.kind import Inlining
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.decisions.inlining.spec import heuristic_policy
from compiler_opt.evaluation.sizes import Build, Builder
from compiler_opt.flips.tuning import Tuner
from compiler_opt.policy import store
from compiler_opt.policy.policy import Overrides, Policy

_LOG = logging.getLogger(__name__)
_BATCHES_PER_ROUND = 8
# Confirming a round's winners takes up to this many compiles of each module.
_CONFIRMING_BATCHES = 2


@dataclasses.dataclass(frozen=True, eq=False)
class Tuned:
    """The best policy, its real build, and what it started from."""

    policy: Policy
    build: Build
    baseline: Build
    starting_linked_bytes: int
    rounds: int
    num_compiles: int
    num_flips: int


def tune_project(
    builder: Builder,
    corpus: Corpus,
    start: Policy,
    run: RunFolder,
    deadline: Deadline,
    num_rounds: int | None = None,
    seed: int = 0,
) -> Tuned:
    """Returns a policy whose linked binary is no larger than the baseline's, or than `start`'s."""
    (baseline,) = builder.baselines([corpus], deadline)
    began = time.monotonic()
    (started,) = builder.under(start, [baseline], deadline)
    build_seconds = time.monotonic() - began
    best, best_build = start, started
    if started.failures or started.sizes.linked_bytes > baseline.sizes.linked_bytes:
        _LOG.info("The starting policy does worse than the heuristic here, so tuning starts there.")
        best, best_build = heuristic_policy(), baseline

    modules = [module for module in corpus.modules if module.name in baseline.objects]
    assert isinstance(builder.runner, CompilationRunner)
    network = dataclasses.replace(best, overrides=Overrides())
    kind = Inlining(builder.runner, network)
    tuner = Tuner(kind, builder.executor, modules, best.overrides, seed)
    rounds = 0
    if checkpoint := run.load():
        record, arrays = checkpoint
        rounds, resumed = record["rounds"], store.unpack_policy("policy", arrays)
        assert resumed is not None
        tuner.restore(resumed.overrides, arrays)
        _LOG.info("Resuming after round %d.", rounds)

    searching = deadline.earlier_by(1.3 * build_seconds + 0.5)
    tuned = None
    try:
        tuner.start(searching)
        tuned = dataclasses.replace(network, overrides=tuner.rules())
        # What the model leaves out, such as data, is what it was at the start.
        unmodelled = best_build.sizes.linked_bytes - tuner.modelled_bytes
        if checkpoint:
            unmodelled = checkpoint[0]["unmodelled"]
        batch_seconds = 0.8 * build_seconds
        while num_rounds is None or rounds < num_rounds:
            affordable = searching.remaining() / (1.1 * batch_seconds) - _CONFIRMING_BATCHES
            batches = int(min(_BATCHES_PER_ROUND, affordable))
            began = time.monotonic()
            if batches < 1 or not tuner.step(rounds, batches, searching):
                break
            batch_seconds = (time.monotonic() - began) / (batches + _CONFIRMING_BATCHES)
            rounds, tuned = rounds + 1, dataclasses.replace(network, overrides=tuner.rules())
            arrays = tuner.state() | store.pack_policy("policy", tuned)
            run.save(rounds, {"rounds": rounds, "unmodelled": unmodelled}, arrays)
            estimate = percent_saved(
                cost=unmodelled + tuner.modelled_bytes, baseline=baseline.sizes.linked_bytes
            )
            _LOG.info(
                "Round %d: %s flips, about %.2f%% saved",
                rounds,
                f"{tuner.num_flips:,}",
                estimate,
            )
    except OutOfTimeError:
        pass

    if tuned is not None and rounds:
        # This link is what the result is promised on, so it runs even if it is late.
        (build,) = builder.under(tuned, [baseline])
        if not build.failures and build.sizes.linked_bytes < best_build.sizes.linked_bytes:
            best, best_build = tuned, build
    return Tuned(
        best,
        best_build,
        baseline,
        started.sizes.linked_bytes,
        rounds,
        tuner.num_compiles,
        tuner.num_flips,
    )
