"""Searches one project's own inlining decisions against its linked size.

The result is an ordinary policy: the starting network, and rules for the call sites where another
answer was smaller. It is never larger than the baseline. Run it again to resume, or to go on.
"""

from __future__ import annotations

import hashlib
import shlex

from absl import flags

from compiler_opt.cli import common_flags, inlining_setup, policies
from compiler_opt.cli.problem_setup import corpus_identity
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.core.run_folder import open_run
from compiler_opt.core.savings import percent_saved
from compiler_opt.evaluation.results import compare, write_results
from compiler_opt.policy import store
from compiler_opt.policy.lite import LitePolicy
from compiler_opt.workflows.tune_project import tune_project

_DEFAULT_SECONDS = 600

common_flags.define_path("root_dir", "Where to write saved_policy/ and results.json.")
flags.DEFINE_string("policy_path", store.PRETRAINED, "The policy to start from.")
inlining_setup.define_inlining_flags()
inlining_setup.define_link_flags()
common_flags.define_seed()
common_flags.define_time_budget(
    None, f"Seconds of wall time. Default: {_DEFAULT_SECONDS}, or no limit with --num_rounds."
)
flags.DEFINE_integer("num_rounds", None, "Stop when this many rounds are done.", lower_bound=1)

FLAGS = flags.FLAGS


def run(arguments: list[str]) -> None:
    bounded = FLAGS.time_budget or FLAGS.num_rounds
    deadline = common_flags.deadline() if bounded else Deadline.after(_DEFAULT_SECONDS)
    root = common_flags.path("root_dir")
    start = policies.load(FLAGS.policy_path)
    corpora, runner = inlining_setup.InliningSetup().load()
    if len(corpora) != 1:
        raise ConfigError(
            f"tune takes one project, and {FLAGS.data_path} holds {len(corpora)}. "
            f"Pass one of them, such as {corpora[0].root}."
        )
    runner.require_plugin("Tuning")
    runner.check(start)
    if isinstance(start, LitePolicy):
        with common_flags.executor() as executor:
            start = policies.starting_policy(
                FLAGS.policy_path, corpora, runner, executor, FLAGS.seed
            )
    weights = b"".join(array.tobytes() for array in store.to_arrays(start).values())
    identity = {
        "the command": "tune",
        "the compiler": runner.toolchain.version,
        "the corpus": corpus_identity(corpora),
        "the starting policy": hashlib.sha256(weights).hexdigest()[:12],
        "--seed": FLAGS.seed,
        "--link_command": FLAGS.link_command,
    }
    with open_run(root, identity) as folder, common_flags.executor() as executor:
        builder = inlining_setup.builder(runner, executor)
        tuned = tune_project(
            builder, corpora[0], start, folder, deadline, FLAGS.num_rounds, FLAGS.seed
        )
        before, after = tuned.baseline.sizes.linked_bytes, tuned.build.sizes.linked_bytes
        saved = percent_saved(cost=after, baseline=before)
        policy = tuned.policy.with_metadata(
            llvm_version=runner.toolchain.version,
            target=runner.target(corpora[0].modules[0]),
            tuned_on=[corpora[0].name],
            tuning={
                "measure": "linked size of the project it was tuned on",
                "percent_saved": saved,
            },
        )
        store.save_policy(policy, root / "saved_policy")
        search = {
            "starting_linked_bytes": tuned.starting_linked_bytes,
            "rounds": tuned.rounds,
            "compiles": tuned.num_compiles,
            "flips": tuned.num_flips,
        }
        results = compare([tuned.baseline], [tuned.build], policy, runner.toolchain)
        write_results({**results, "search": search}, root)

    at_start = percent_saved(cost=tuned.starting_linked_bytes, baseline=before)
    print(
        f"Linked size: {before:,} to {after:,} bytes, {saved:.2f}% smaller, confirmed by a link. "
        f"The starting policy saved {at_start:.2f}%."
    )
    if after == before:
        print("Nothing beat LLVM's heuristic, so the saved policy is not worth deploying.")
    else:
        print(
            "Export it: compiler-opt export_policy --policy_path "
            f"{shlex.quote(str(root / 'saved_policy'))} --format plugin --output_dir DIR"
        )
