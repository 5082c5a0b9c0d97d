"""Trains on a few real projects, and shrinks another one with the result.

It downloads the sources with pip, extracts, trains and exports, and then builds a C++ project that
it did not train on from source, with and without the policy.
"""

from __future__ import annotations

import shlex
import time

from absl import flags

from compiler_opt.cli import common_flags, configuration
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.savings import percent_saved
from compiler_opt.corpus import samples
from compiler_opt.evaluation.from_source import rebuild
from compiler_opt.llvm.link import link_objects
from compiler_opt.llvm.size import native_size
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.plugin.build import training_plugin
from compiler_opt.workflows.export import ExportConfig, export
from compiler_opt.workflows.extract import ExtractConfig, extract
from compiler_opt.workflows.problem_setup import TrainConfig
from compiler_opt.workflows.project import ProjectConfig

flags.DEFINE_string("root_dir", "demo-output", "Where to put the sources, corpora and policy.")
common_flags.define_clang_path()
common_flags.define_executor()
common_flags.define_seed()
common_flags.define_time_budget(300, "Seconds to aim for, not counting downloads.")

FLAGS = flags.FLAGS
_TRAINING_PROJECTS = ("leveldb", "marisa-trie", "opencc", "double-conversion", "hiredis")
_TEST_PROJECT = "fasttext"
_MIN_TRAINING_SECONDS = 45


def run(arguments: list[str]) -> None:
    root, toolchain = common_flags.path("root_dir"), find_toolchain(FLAGS.clang_path)
    toolchain.tool("ld.lld")
    training_plugin(toolchain)
    recipes, databases = samples.load_recipes(), {}
    for name in (*_TRAINING_PROJECTS, _TEST_PROJECT):
        print(f"Fetching {name}.", flush=True)
        databases[name] = samples.fetch(recipes[name], root / "sources", toolchain.clang)

    deadline = common_flags.deadline()
    clang = f"--clang_path={toolchain.clang}"
    shared = [clang, *common_flags.executor_flags()]
    for name in _TRAINING_PROJECTS:
        corpus = root / "corpora" / name
        _show("extract_corpus", f"--input={databases[name]}", f"--output_dir={corpus}", *shared)
        extraction = ExtractConfig(corpus, databases[name], clang_path=toolchain.clang)
        with common_flags.local_executor("Extraction") as executor:
            print(extract(extraction, executor).text())

    def linked_size(*extra_flags: str) -> int:
        print(f"\nBuilding {_TEST_PROJECT} from source.", *extra_flags, flush=True)
        with common_flags.local_executor("The build from source") as executor:
            objects = list(rebuild(databases[_TEST_PROJECT], extra_flags, executor))
        return native_size(toolchain, link_objects(toolchain, objects))

    started = time.monotonic()
    before = linked_size()
    # Exporting and the second build take a little longer than the first build did.
    budget = max(_MIN_TRAINING_SECONDS, deadline.remaining() - 1.5 * (time.monotonic() - started))
    project, training = ProjectConfig(root / "corpora", toolchain.clang), root / "training"
    paths = f"--data_path={project.data_path}", f"--root_dir={training}"
    _show("train_locally", *paths, f"--time_budget={budget:.0f}", f"--seed={FLAGS.seed}", *shared)
    deadline, policy = Deadline.after(budget), training / "saved_policy"
    from compiler_opt.workflows.train import train

    with common_flags.executor() as executor:
        config = TrainConfig(project, training, configuration.load_recipe(), seed=FLAGS.seed)
        print(train(config, executor, deadline).summary)
        _show("export_policy", f"--policy_path={policy}", f"--output_dir={root}", clang)
        exported = export(
            ExportConfig(policy, root, project=ProjectConfig(None, toolchain.clang)), executor
        )
    print(exported.instructions)
    flag = f"-fpass-plugin={exported.path}"
    after = linked_size(flag)

    saved = percent_saved(cost=after, baseline=before)
    print(
        f"\n{_TEST_PROJECT}, which the policy did not train on, linked at -Oz:\n"
        f"  before  {before:>9,} bytes\n"
        f"  after   {after:>9,} bytes, {abs(saved):.2f}% {'smaller' if saved >= 0 else 'larger'}\n"
        f"To try it on your own code, add this to the flags of clang {toolchain.major}:\n"
        f"  {shlex.quote(flag)}"
    )


def _show(*words: str) -> None:
    """Shows the command that does what the next step does."""
    print(f"\n$ compiler-opt {shlex.join(words)}", flush=True)
