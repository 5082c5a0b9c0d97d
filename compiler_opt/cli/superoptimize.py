"""Finds a shorter or faster version of a loop-free x86-64 function, and proves it equal.

Writes rewrite.s, which is the input's assembly with that function replaced, and results.json.
"""

from __future__ import annotations

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.problems.superopt.cost import DEFAULT_COST, TERMS
from compiler_opt.problems.superopt.search import SearchConfig
from compiler_opt.problems.superopt.target import DEFAULT_CPU
from compiler_opt.workflows.superoptimize import SuperoptimizeConfig, superoptimize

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
    deadline, config = common_flags.deadline(), common_flags.read(SuperoptimizeConfig)
    rewrite = superoptimize(config, deadline)
    print(f"{rewrite.summary()}\nWrote {config.output_dir / 'rewrite.s'} and results.json.")
    if rewrite.search.stopped_by == "interrupt":
        raise KeyboardInterrupt
