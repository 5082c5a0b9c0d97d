"""Logs the inliner's decisions on a corpus, as a TFRecord file of SequenceExamples."""

from __future__ import annotations

import csv
import io
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import flags

from compiler_opt.cli import common_flags, configuration, inlining_setup
from compiler_opt.core import files
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import ConfigError, ProcessError
from compiler_opt.core.executor import Failure
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.policy import lite
from compiler_opt.rollout import Rollout, roll_out
from compiler_opt.workflows import policies

common_flags.define_project()
flags.DEFINE_string("output_path", None, "The trace file to write.")
flags.DEFINE_string("output_performance_path", None, "A CSV file of each module's sizes.")
flags.DEFINE_string("policy_path", None, "The policy to follow. Default: LLVM's heuristic.")
flags.DEFINE_float("sampling_rate", 1, "The share of modules to use.", lower_bound=0, upper_bound=1)
flags.DEFINE_string("module_filter", None, "Use only modules whose names start with this regex.")
flags.DEFINE_string("key_filter", None, "Keep only episodes whose key starts with this regex.")
flags.DEFINE_string("keys_file", None, "A file to list the episodes' keys in.")
configuration.define_gin_flags()
common_flags.define_seed()
common_flags.define_time_budget(None)

FLAGS = flags.FLAGS
_LOG = logging.getLogger(__name__)
# Upstream keys episodes within a module. For inlining there is one, with this name.
_KEY = "default"


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    if not FLAGS.output_path and not FLAGS.output_performance_path:
        raise ConfigError("Pass --output_path, --output_performance_path or both.")
    bindings = ["Inlining.features='standard'", *FLAGS.gin_bindings]
    classes = {"Inlining": inlining_setup.InliningSetup}
    (setup,) = configuration.load(classes, ["Inlining"], gin_bindings=bindings)
    if FLAGS.output_performance_path and setup.reward != "final":
        raise ConfigError(
            "--output_performance_path lists llvm-size's sizes, which this reward does not "
            "measure. Leave out one of the two."
        )
    corpora, runner = setup.load()
    policy = policies.load(FLAGS.policy_path) if FLAGS.policy_path else None
    runner.check(policy)
    samples = Path(FLAGS.policy_path or "").name == lite.COLLECT_POLICY
    modules = _choose(corpora)
    if not _matches("key_filter", _KEY):
        raise ConfigError(f"--key_filter leaves nothing: every inlining episode's key is {_KEY!r}.")

    rows: list[tuple[str, str, int, int]] = []
    with common_flags.executor() as executor:
        jobs = [
            Rollout(runner, module, policy, FLAGS.seed + index if samples else None)
            for index, module in enumerate(modules)
        ]
        episodes = _succeeded(modules, executor.map(roll_out, jobs, deadline), rows)
        if FLAGS.output_path:
            from compiler_opt import traces

            traces.write_trace(common_flags.path("output_path"), episodes)
        else:
            list(episodes)
    if FLAGS.output_performance_path:
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows((_as_text(r[0]), *r[1:]) for r in rows)
        files.write_text(common_flags.path("output_performance_path"), table.getvalue())
    if FLAGS.keys_file:
        files.write_text(common_flags.path("keys_file"), f"{_KEY}\n" * len(rows))
    print(f"Compiled {len(rows)} of {len(modules)} modules.")


def _matches(flag: str, text: str) -> bool:
    try:
        return re.match(FLAGS[flag].value or "", text) is not None
    except re.error as error:
        raise ConfigError(f"--{flag} is not a regular expression: {error}.") from error


def _choose(corpora: Sequence[Corpus]) -> list[Module]:
    modules = [m for corpus in corpora for m in corpus.modules if _matches("module_filter", m.name)]
    count = math.ceil(FLAGS.sampling_rate * len(modules))
    if not count:
        raise ConfigError("No module is left. Loosen --module_filter or raise --sampling_rate.")
    chosen = np.random.default_rng(FLAGS.seed).permutation(len(modules))[:count]
    return [modules[index] for index in sorted(chosen)]


def _succeeded(
    modules: Sequence[Module],
    outcomes: Iterable[list[Episode] | Failure],
    rows: list[tuple[str, str, int, int]],
) -> Iterator[Episode]:
    """Yields the episodes that have decisions, and adds every module's sizes to `rows`."""
    for module, outcome in zip(modules, outcomes, strict=True):
        if isinstance(outcome, Failure):
            if isinstance(outcome.error, ProcessError):
                _LOG.warning("%s: %s", module.label, outcome.message)
            elif not outcome.out_of_time:
                raise outcome.error
            continue
        (episode,) = outcome
        baseline = episode.baseline_cost or episode.cost
        rows.append((module.name, _KEY, int(baseline), int(episode.cost)))
        if len(episode):
            yield episode
    if not rows:
        raise ProcessError("No module compiled. Check the corpus, --clang_path and --time_budget.")


def _as_text(name: str) -> str:
    """Keeps a spreadsheet from running a module's name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
