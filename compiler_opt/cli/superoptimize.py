"""Finds a shorter or faster version of a loop-free x86-64 function, and proves it equal.

Writes rewrite.s, which is the input's assembly with that function replaced, and results.json.
"""

from __future__ import annotations

import logging
import math
import shlex
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.errors import ConfigError
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.superopt import registers
from compiler_opt.problems.superopt.cost import DEFAULT_COST, TERMS, parse_cost
from compiler_opt.problems.superopt.job import InputFile, Job, Parts
from compiler_opt.problems.superopt.rewrite import superoptimize
from compiler_opt.problems.superopt.search import SearchConfig, Steering, uniform
from compiler_opt.problems.superopt.steering import PROBLEM, PolicySteering
from compiler_opt.problems.superopt.target import DEFAULT_CPU

_LOG = logging.getLogger(__name__)
FLAGS = flags.FLAGS
# For assembling and writing the result.
_CLOSING_SECONDS = 0.5

common_flags.define_path("input", "AT&T assembly (.s), or C (.c).")
common_flags.define_path("output_dir", "Where to write rewrite.s and results.json.")
flags.DEFINE_string("function", None, "The function to rewrite, if the input has several.")
flags.DEFINE_string(
    "def_in", None, "The inputs, as '{ %rdi %esi }'. Default: from the C signature, or the ABI."
)
flags.DEFINE_string(
    "live_out", None, "The results, as '{ %eax }'. Default: from the C signature, or the ABI."
)
flags.DEFINE_string("cost", DEFAULT_COST, f"What to minimise, in terms of {', '.join(TERMS)}.")
flags.DEFINE_multi_string("non_goal", [], "Assembly for which the nongoal term is 1.")
flags.DEFINE_string("cpu", DEFAULT_CPU, "A -march name. Only its instructions are proposed.")
flags.DEFINE_string("cflags", "-O2", "How to compile a C input.")
flags.DEFINE_string(
    "policy_path", None, "A policy to pick the transforms, or 'pretrained'. Default: uniform."
)
flags.DEFINE_bool("accept_tested", False, "Use a cheaper rewrite even if z3 cannot prove it.")
flags.DEFINE_float(
    "patience", SearchConfig.patience, "Stop after so many proposals with no gain.", lower_bound=1
)
flags.DEFINE_float("max_proposals", None, "Stop after so many proposals in all.", lower_bound=1)
flags.DEFINE_integer("num_workers", 1, "Chains to run at once.", lower_bound=1, upper_bound=256)
common_flags.define_clang_path()
common_flags.define_seed()
common_flags.define_time_budget(SearchConfig.seconds)


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    path, output_dir = common_flags.path("input"), common_flags.path("output_dir")
    if (output_dir / "rewrite.s").resolve() == path.resolve():
        raise ConfigError(f"{path} would be overwritten. Choose another --output_dir.")
    cost = parse_cost(FLAGS.cost)
    if FLAGS.non_goal and "nongoal" not in cost.postfix:
        raise ConfigError("--non_goal needs the nongoal term: add `+ 1000*nongoal` to --cost.")
    steering: Steering = uniform
    if FLAGS.policy_path:
        steering = PolicySteering(load_policy(FLAGS.policy_path, PROBLEM))
    toolchain = common_flags.toolchain()
    job = InputFile(toolchain, path, FLAGS.cpu, _cflags()).job(
        FLAGS.function,
        _register_set("def_in"),
        _register_set("live_out"),
        [Path(name).expanduser() for name in FLAGS.non_goal],
    )
    output_dir.mkdir(parents=True, exist_ok=True)
    _announce(job, guessed=FLAGS.live_out is None and path.suffix.lower() not in (".c", ".i"))
    config = SearchConfig(
        seconds=max(deadline.remaining() - _CLOSING_SECONDS, 0.2),
        max_proposals=FLAGS.max_proposals or math.inf,
        patience=FLAGS.patience,
        seed=FLAGS.seed,
        num_workers=FLAGS.num_workers,
        steering=steering,
    )
    rewrite = superoptimize(toolchain, job, cost, config, FLAGS.accept_tested)
    rewrite.save(output_dir)
    print(f"{rewrite.summary()}\nWrote {output_dir / 'rewrite.s'} and results.json.")
    if rewrite.search.stopped_by == "interrupt":
        raise KeyboardInterrupt


def _cflags() -> list[str]:
    try:
        return shlex.split(FLAGS.cflags)
    except ValueError as error:
        raise ConfigError(
            f"Cannot split --cflags into words: {error}. Check its quotes."
        ) from error


def _register_set(name: str) -> Parts | None:
    text = FLAGS[name].value
    return None if text is None else registers.parse_set(text, f"--{name}")


def _announce(job: Job, guessed: bool) -> None:
    inputs, outputs = map(registers.format_set, (job.target.def_in, job.target.live_out))
    _LOG.info("Searching %s for %s: %s -> %s.", job.target.name, job.cpu, inputs, outputs)
    if guessed:
        _LOG.info("Any register that can hold a result is kept. --live_out leaves more room.")
