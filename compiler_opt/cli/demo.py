"""Trains on a few real projects, and shrinks another one with the result.

It downloads the sources with pip, extracts, trains and exports, and then builds a C++ project that
it did not train on from source, with and without the policy.
"""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.lifetime import die_with_parent
from compiler_opt.core.savings import percent_saved
from compiler_opt.corpus import samples
from compiler_opt.evaluation.from_source import rebuild
from compiler_opt.llvm.link import link_objects
from compiler_opt.llvm.size import native_size
from compiler_opt.plugin.build import training_plugin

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
    root, toolchain = common_flags.path("root_dir"), common_flags.toolchain()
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
        _command("extract_corpus", f"--input={databases[name]}", f"--output_dir={corpus}", *shared)

    def linked_size(*extra_flags: str) -> int:
        print(f"\nBuilding {_TEST_PROJECT} from source.", *extra_flags, flush=True)
        with common_flags.local_executor("The build from source") as executor:
            objects = list(rebuild(databases[_TEST_PROJECT], extra_flags, executor))
        return native_size(toolchain, link_objects(toolchain, objects))

    started = time.monotonic()
    before = linked_size()
    # Exporting and the second build take a little longer than the first build did.
    budget = max(_MIN_TRAINING_SECONDS, deadline.remaining() - 1.5 * (time.monotonic() - started))
    _command(
        "train_locally",
        "--gin_files=gin_configs/inlining/counterfactual.gin",
        f"--data_path={root / 'corpora'}",
        f"--root_dir={root / 'training'}",
        f"--time_budget={budget:.0f}",
        f"--seed={FLAGS.seed}",
        *shared,
    )
    policy = root / "training" / "saved_policy"
    _command("export_policy", f"--policy_path={policy}", f"--output_dir={root}", clang)
    flag = f"-fpass-plugin={Path(root, 'policy.so').absolute()}"
    after = linked_size(flag)

    saved = percent_saved(cost=after, baseline=before)
    print(
        f"\n{_TEST_PROJECT}, which the policy did not train on, linked at -Oz:\n"
        f"  before  {before:>9,} bytes\n"
        f"  after   {after:>9,} bytes, {abs(saved):.2f}% {'smaller' if saved >= 0 else 'larger'}\n"
        f"To try it on your own code, add this to the flags of clang {toolchain.major}:\n"
        f"  {shlex.quote(flag)}"
    )


def _command(*words: str) -> None:
    """Shows and runs a command just as a user would type it."""
    print(f"\n$ compiler-opt {shlex.join(words)}", flush=True)
    finished = subprocess.run(
        [sys.executable, "-m", "compiler_opt", *words],
        preexec_fn=functools.partial(die_with_parent, os.getpid()),
    )
    if finished.returncode:
        raise CompilerOptError(f"The demo stopped because {words[0]} failed; see above.")
