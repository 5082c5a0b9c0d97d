"""Makes the policies that ship, from the corpora of pretraining_set.py and debian_set.py.

    python tools/benchmarks/inlining_pretrain.py WORK_DIR [inlining] [debian] [inlining-standard]
    python tools/benchmarks/inlining_pretrain.py WORK_DIR debian -- --executor=dask

`inlining` takes three runs of ten minutes on the sample projects, with different seeds, and a short
one that learns from all that they measured. They go by the clock, so keep the machine idle.

`debian` goes on from that policy, on Debian's packages. Its first run labels functions, rewrites
and pins. Its second labels the last two again, each among the others that the first run's network
makes. Those two networks are then fitted anew to all the labels. It takes under an hour on two
cores, and goes on where it was if it is interrupted.

`inlining-standard` is the model to build into LLVM. It fits the flips of one run, on sample
projects and some lean corpora of other targets, all compiled with no LTO.

The runs are in WORK_DIR/runs, and a finished one is not made again. Flags after `--` go to each.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import debian_set
import pretraining_set
from pretraining_fits import fit_functions, fit_rewrites, measured
from workbench import Workbench, command

from compiler_opt.cli import configuration
from compiler_opt.core import files
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.evaluation import stored_link
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy import store
from compiler_opt.policy.policy import Policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.learner import Setting
from compiler_opt.workflows.registry import CONFIGS
from compiler_opt.workflows.settings import resolved

SEEDS = (0, 1, 2)
SEED_FLAGS = ("--time_budget=600",)
POOLED_FLAGS = (
    "--num_rounds=3",
    "--gin_bindings=Counterfactual.megabytes_per_round=0.1",
    "--gin_bindings=Counterfactual.steps_per_round=5000",
)
AGAIN_FLAGS = (
    "--gin_bindings=FunctionChoices.compiles=0",
    "--gin_bindings=RewriteChoices.compiles=44",
    "--seed=1",
)

# A more cautious policy than built_in.gin's measures the flips, and that recipe only fits them.
_MEASURING = """
    steps_per_round=1000 weight_decay=1.5 removal_credit=0.75 settled_bytes=20.0 loss_aversion=1.5
    c_loss_aversion=1.0
"""
STANDARD_FLAGS = (
    "--num_rounds=12",
    *(f"--gin_bindings=FinalReward.{setting}" for setting in _MEASURING.split()),
)
STANDARD_PROJECTS = """
    leveldb re2 zxing jsonnet kenlm cryptominisat boringssl-tls abseil sentencepiece zeromq
    thorfdbg-libjpeg cmark-gfm libuv c-ares chipmunk tree-sitter wasm3 crfsuite
"""
STANDARD_LEAN = """
    lzma-sdk@thumb upb@thumb hoedown@riscv32 libastro@aarch64 leveldb@thumb zxing@aarch64
    libsodium@riscv
"""

_REUSE, _START = "Counterfactual.reuse", "train_eval.warmstart_policy_dir"
# Training writes these as it ends.
_FINISHED = ("measurements.npz", "progress.json")


def _train(
    bench: Workbench, name: str, data: Path, flags: Sequence[str], recipe: str = "pretrained"
) -> Path:
    """Returns the folder of a finished run."""
    root = bench.root / "runs" / f"pretraining-{name}"
    noted = root / "flags.json"
    if any((root / each).exists() for each in _FINISHED):
        if noted.exists() and json.loads(noted.read_text()) != list(flags):
            raise CompilerOptError(f"{root} was trained with other flags. Remove it.")
        print(f"{root} is finished, and is used as it is.", flush=True)
        return root
    # Training would go on from there, and so get more than its budget.
    if root.exists() and any(flag.startswith("--time_budget") for flag in flags):
        raise CompilerOptError(f"{root} is unfinished. If nothing is training there, remove it.")
    paths = [f"--data_path={data}", f"--root_dir={root}"]
    paths.append(f"--gin_files=gin_configs/inlining/{recipe}.gin")
    if subprocess.run(
        command("train_locally", *paths, *flags, *bench.flags, *bench.training_flags)
    ).returncode:
        raise CompilerOptError(f"Training in {root} failed; see above.")
    files.write_text(noted, json.dumps(list(flags)))
    return root


def _pooled(bench: Workbench) -> Policy:
    data = pretraining_set.build(bench)
    runs = [str(_train(bench, f"seed-{s}", data, [*SEED_FLAGS, f"--seed={s}"])) for s in SEEDS]
    flags = [f"--gin_bindings={_REUSE}={runs!r}", *POOLED_FLAGS]
    return store.load_policy(_train(bench, "pooled", _one_a_target(bench, data), flags))


def _one_a_target(bench: Workbench, data: Path) -> Path:
    """A run that only fits measures next to nothing, but needs links for its presets."""
    links = {path.name.partition("@")[2]: path for path in sorted(data.glob("*-lean"))}
    return bench.gather(f"{data.name}-few", list(links.values()))


def _debian(bench: Workbench) -> Policy:
    data = bench.gather("debian", debian_set.build(bench, debian_set.packages()))
    if not (start := bench.root / "start").exists():
        store.save_policy(store.load_policy(store.PRETRAINED).inlining_alone(), start)
    first = _train(bench, "debian", data, [f"--policy_path={start}"], "debian")
    again = _train(bench, "debian-again", data, [f"--policy_path={first}", *AGAIN_FLAGS], "debian")
    return _refitted(store.load_policy(first), first, again)


def _refitted(policy: Policy, first: Path, again: Path) -> Policy:
    assert policy.functions and policy.rewrites
    functions, rewrites = policy.functions.spec, policy.rewrites.spec
    return dataclasses.replace(
        policy,
        functions=fit_functions(functions, measured([first], functions)),
        rewrites=fit_rewrites(rewrites, measured([first, again], rewrites)),
        # Its validation was of other networks.
        metadata={name: value for name, value in policy.metadata.items() if name != "validation"},
    )


def _standard(bench: Workbench) -> Policy:
    data = pretraining_set.build(bench, lean=True)
    folder = bench.folder_of("pretraining-standard", STANDARD_PROJECTS.split())
    # With no stored link, nothing is built with LTO.
    unlinked = shutil.ignore_patterns(stored_link.FILE)
    for name in STANDARD_LEAN.split():
        shutil.copytree(data / f"{name}-lean", folder / name, ignore=unlinked)
    return _refitted_standard(
        bench, _train(bench, "standard", folder, STANDARD_FLAGS, "built_in"), folder
    )


def _refitted_standard(bench: Workbench, run: Path, data: Path) -> Policy:
    """Fits each network of built_in.gin's ensemble anew, to all that `run` measured."""
    recipe = configuration.load_recipe(["gin_configs/inlining/built_in.gin"], [])
    runner = CompilationRunner.create(bench.toolchain, features=recipe.problem.features)
    modules = [module for corpus in load_corpora(data) for module in corpus.modules]
    learner = recipe.learner.create(Setting(runner, modules, seed=0))
    checkpoint = RunFolder(run).load()
    assert checkpoint
    record, arrays = checkpoint
    learner.restore({name.removeprefix("learner."): array for name, array in arrays.items()})
    for index in range(recipe.learner.ensemble):
        learner.learn(record["rounds"] + index, [])
    measuring = store.load_policy(run)
    # Its validation was of another network.
    metadata = {name: value for name, value in measuring.metadata.items() if name != "validation"}
    metadata["gin"] = resolved(recipe, CONFIGS)
    return dataclasses.replace(measuring, network=learner.policy().network, metadata=metadata)


RECIPES = {"inlining": _pooled, "debian": _debian, "inlining-standard": _standard}


def for_shipping(policy: Policy) -> Policy:
    """Names projects as their users' corpora would be named, and reused runs without their path."""
    settings, corpora = policy.metadata["gin"], policy.metadata["projects"]
    start = {_START: Path(settings[_START]).name} if settings.get(_START) else {}
    reuse = {_REUSE: [Path(run).name for run in settings[_REUSE]]} if _REUSE in settings else {}
    machines = sorted({name.partition("@")[2].partition("-")[0] or "x86" for name in corpora})
    shipped = policy.with_metadata(
        target=", ".join(policy.presets or machines),
        projects=sorted({name.partition("@")[0] for name in corpora}),
        gin={**settings, **reuse, **start},
    )
    for word in json.dumps(store.describe(shipped)).split('"'):
        if word.startswith(("/", "~")):
            raise CompilerOptError(f"The policy names the path {word}. Train it without that.")
    return shipped


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("names", nargs="*", help="Default: all.")
    parser.add_argument("--clang_path", default="clang-22")
    parser.add_argument("--num_workers", type=int, default=2)
    words = [*sys.argv[1:], "--"]
    options, flags = (
        parser.parse_args(words[: words.index("--")]),
        words[words.index("--") + 1 : -1],
    )
    if unknown := set(options.names).difference(RECIPES):
        parser.error(f"There is no policy {min(unknown)}.")
    toolchain = find_toolchain(options.clang_path)
    bench = Workbench(options.work_dir.absolute(), toolchain, options.num_workers, tuple(flags))
    for name in options.names or RECIPES:
        policy = for_shipping(RECIPES[name](bench))
        folder = store.PRETRAINED_DIR / name.replace("debian", "inlining")
        store.save_policy(policy, folder)
        print(f"Saved {folder}.", flush=True)


if __name__ == "__main__":
    try:
        main()
    except CompilerOptError as error:
        raise SystemExit(f"error: {error}") from None
