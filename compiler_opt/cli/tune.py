"""Searches one project's own inlining decisions against its linked size.

The result is an ordinary policy: the starting network, and rules for the call sites where another
answer was smaller. It is never larger than the baseline. Run it again to resume, or to go on.
"""

from __future__ import annotations

import shlex

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.savings import percent_saved
from compiler_opt.policy import store
from compiler_opt.workflows.policies import HOW_TO_EXPORT
from compiler_opt.workflows.tune import DEFAULT_SECONDS, TuneConfig, tune

common_flags.define_path("root_dir", "Where to write saved_policy/ and results.json.")
flags.DEFINE_string("policy_path", store.PRETRAINED, "The policy to start from.")
common_flags.define_project(link=True)
common_flags.define_seed()
common_flags.define_rounds(DEFAULT_SECONDS)


def run(arguments: list[str]) -> None:
    deadline, config = common_flags.deadline(), common_flags.read(TuneConfig)
    with common_flags.executor() as executor:
        tuned = tune(config, executor, deadline)
    before, after = tuned.baseline.sizes.linked_bytes, tuned.build.sizes.linked_bytes
    saved = percent_saved(cost=after, baseline=before)
    at_start = percent_saved(cost=tuned.starting_linked_bytes, baseline=before)
    print(
        f"Linked size: {before:,} to {after:,} bytes, {saved:.2f}% smaller, confirmed by a link. "
        f"The starting policy saved {at_start:.2f}%."
    )
    if after == before:
        print("Nothing beat LLVM's heuristic, so the saved policy is not worth deploying.")
    else:
        print(HOW_TO_EXPORT.format(policy=shlex.quote(str(config.root_dir / "saved_policy"))))
