"""Searches for the order of LLVM's passes that makes a file, or each module of a corpus, smallest.

A file's compiler flags go last, after `--`:

  compiler-opt order_passes --input parser.c --output_dir out -- -Iinclude -fPIC
"""

from __future__ import annotations

import contextlib
import logging
import math
import shlex
import time
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError, CorpusError, OutOfTimeError, ProcessError
from compiler_opt.core.executor import Executor, Failure
from compiler_opt.corpus.corpus import DESCRIPTION, Module, load_corpora
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.llvm.toolchain import Toolchain
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.store import PRETRAINED, load_policy
from compiler_opt.problems.pass_order import binding, passes, shipped, worker
from compiler_opt.problems.pass_order.objective import BYTES, OBJECTIVES
from compiler_opt.problems.pass_order.program import Command, module_from_file
from compiler_opt.problems.pass_order.search import batch, results, starts, strategies
from compiler_opt.problems.pass_order.search.one_module import Outcome, Settings

TAKES_ARGUMENTS = True
_SECONDS_A_MODULE = 10
# What writing the results and shutting down take.
_CLOSING_SECONDS = 0.2

common_flags.define_path("input", "A C, C++ or bitcode file, a corpus, or a folder of corpora.")
common_flags.define_path("output_dir", "Where to write pipeline.txt, output.o and results.json.")
flags.DEFINE_enum("objective", BYTES, OBJECTIVES, "What to make smallest.")
flags.DEFINE_enum("search", strategies.DEFAULT, strategies.STRATEGIES, "How to search.")
flags.DEFINE_string("policy_path", PRETRAINED, "The pass-ordering policy that guides the search.")
flags.DEFINE_string(
    "starts_path",
    None,
    "A starts.json to begin from. Default: the shipped one, plus your own policy's best.",
)
flags.DEFINE_string(
    "inlining_policy_path", None, "Start from the output of this inlining policy, or 'pretrained'."
)
flags.DEFINE_integer("max_tries", None, "Sequences to try for each module.", lower_bound=1)
common_flags.define_time_budget(
    None,
    f"Seconds of wall time for the whole command. Default: {_SECONDS_A_MODULE} of one worker for "
    "each module, or no limit with --max_tries.",
)
common_flags.define_seed()
common_flags.define_clang_path()
common_flags.define_executor()
common_flags.define_limits()

FLAGS = flags.FLAGS
_LOG = logging.getLogger(__name__)


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    source, output_dir = common_flags.path("input"), common_flags.path("output_dir").absolute()
    is_corpus = source.is_dir() or source.name == DESCRIPTION
    _check_input(source, output_dir, is_corpus, arguments)
    corpora = load_corpora(source) if is_corpus else []
    toolchain = common_flags.toolchain(corpora)
    policy = _policy()
    masked = binding.report_missing(policy, passes.catalogue(toolchain)) if policy else []
    known = _starts(policy)
    modules = [module for corpus in corpora for module in corpus.modules]
    first: list[Command] = []
    if not is_corpus:
        module, first = module_from_file(
            source, arguments, toolchain, output_dir / results.INPUT, common_flags.limits()
        )
        modules = [module]
    output_dir.mkdir(parents=True, exist_ok=True)

    # The first run builds C++ for longer than a whole budget, so that is not charged to it.
    building = time.time()
    worker.executable(toolchain)
    inliner = _inliner(toolchain, output_dir)
    deadline = Deadline(deadline.at + time.time() - building)
    settings = Settings(
        toolchain,
        FLAGS.objective,
        FLAGS.search,
        policy,
        known,
        inliner,
        FLAGS.seed,
        FLAGS.max_tries,
        limits=common_flags.limits(),
    )

    records: list[dict[str, Any]] = []
    failures: dict[str, Failure] = {}
    with _executor(modules, is_corpus) as executor:
        if FLAGS.time_budget is None and FLAGS.max_tries is None:
            deadline = Deadline.after(
                _SECONDS_A_MODULE * math.ceil(len(modules) / executor.num_workers)
            )
        stop = deadline.earlier_by(_CLOSING_SECONDS)
        for module, outcome in batch.order_modules(modules, settings, executor, stop):
            if isinstance(outcome, Failure):
                failures[module.label] = outcome
                continue
            folder = _folder(output_dir, module) if is_corpus else output_dir
            records.append(results.write_module(outcome, folder, first))
            if is_corpus:
                line = results.headline(results.summarise(records[-1:]), FLAGS.objective)
                _LOG.info("[%d/%d] %s: %s", len(records), len(modules), module.label, line)
            else:
                _print_module(outcome, records[-1], folder)
    if records:
        failed = {label: failure.message for label, failure in failures.items()}
        results.write_results(output_dir, settings, records, failed, masked)
    if records and is_corpus:
        headline = results.headline(results.summarise(records), FLAGS.objective)
        print(f"{len(records)} modules: {headline}")
        print(
            f"Each has a folder in {output_dir}, with {results.PIPELINE}, its object, and the "
            f"commands that make it again: sh {shlex.quote(records[0]['folder'])}/{results.SCRIPT}"
        )
    if failures:
        raise _failed(failures, len(modules))


def _check_input(source: Path, output_dir: Path, is_corpus: bool, arguments: Sequence[str]) -> None:
    if is_corpus and arguments:
        raise ConfigError(f"A corpus has its own compiler flags. Leave out {arguments[0]!r}.")
    if not source.exists():
        raise CorpusError(f"{source} does not exist. Pass a C, C++ or bitcode file, or a corpus.")
    if source.resolve() in [(output_dir / name).resolve() for name in results.WRITTEN]:
        raise ConfigError(f"The results would overwrite {source}. Choose another --output_dir.")


def _executor(
    modules: Sequence[Module], is_corpus: bool
) -> contextlib.AbstractContextManager[Executor]:
    if not is_corpus:
        if given := common_flags.executor_flags():
            _LOG.warning("One file is searched on one core here, so %s has no effect.", given[0])
        return contextlib.closing(InlineExecutor())
    if any(module.side_files for module in modules):
        # The commands that we print would name a worker's copy of the profile.
        return common_flags.local_executor("Ordering passes with a profile")
    return common_flags.executor()


def _policy() -> Policy | None:
    if FLAGS.search != strategies.GUIDED:
        if FLAGS["policy_path"].present:
            raise ConfigError(
                f"--search={FLAGS.search} uses no policy. Pass --search={strategies.GUIDED}, or "
                "leave out --policy_path."
            )
        return None
    policy = shipped.load(FLAGS.policy_path, FLAGS.objective)
    if (trained_for := binding.Rules.of(policy).objective) != FLAGS.objective:
        _LOG.warning("The policy was trained for %s, and not %s.", trained_for, FLAGS.objective)
    if unsafe := [name for name in policy.spec.actions if not passes.is_safe(name)]:
        _LOG.warning("A search does not use these passes of the policy: %s.", ", ".join(unsafe))
    return policy


def _starts(policy: Policy | None) -> starts.Starts:
    if FLAGS.starts_path:
        return starts.read_starts(Path(FLAGS.starts_path).expanduser())
    known = starts.read_starts(shipped.folder(FLAGS.objective) / starts.FILE)
    if policy is None or FLAGS.policy_path == PRETRAINED:
        return known
    return known.including(binding.best_sequences(policy))


def _inliner(toolchain: Toolchain, output_dir: Path) -> Path | None:
    if not FLAGS.inlining_policy_path:
        return None
    policy = load_policy(Path(FLAGS.inlining_policy_path).expanduser())
    return export_plugin(policy, toolchain, output_dir)


def _folder(output_dir: Path, module: Module) -> Path:
    """Stays inside `output_dir`, whatever a corpus calls its modules."""
    parts = PurePosixPath(module.label).parts
    return output_dir.joinpath(*(part if part.strip("./") else "__" for part in parts))


def _print_module(outcome: Outcome, record: dict[str, Any], folder: Path) -> None:
    print(results.headline(results.summarise([record]), FLAGS.objective))
    if outcome.cost == outcome.baseline.cost:
        print(f"None of {outcome.tries:,} tries beat -Oz. A larger --time_budget may find one.")
    else:
        print(
            f"The best of {outcome.tries:,} tries: {' '.join(outcome.passes) or 'no more passes'}"
        )
        if not outcome.pruned:
            print("There was no time to check that it needs every pass. Raise --time_budget.")
    print(f"To make {folder / 'output.o'} again:")
    for line in results.script(record["commands"], outcome.pipeline, folder).splitlines():
        print(f"  {line}")


def _failed(failures: dict[str, Failure], count: int) -> Exception:
    label, failure = next(iter(failures.items()))
    if failure.out_of_time:
        return OutOfTimeError(
            f"Time ran out before {len(failures)} of {count} modules were even compiled at -Oz. "
            "Raise --time_budget."
        )
    if count == 1:
        return failure.error
    return ProcessError(
        f"{len(failures)} of {count} modules have no object. The first is {label}: "
        + failure.message
    )
