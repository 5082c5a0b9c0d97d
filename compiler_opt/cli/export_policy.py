"""Writes a policy in a form that a compiler takes.

plugin: policy.so, for a stock clang and lld. saved_model and aot: a model to build into LLVM, which
sees only LLVM's 38 features; a policy that needs more is distilled on --data_path.
"""

from __future__ import annotations

import platform
import shlex
import tempfile
from pathlib import Path

from absl import flags

from compiler_opt.cli import common_flags, inlining_setup, policies
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError, SpecMismatchError
from compiler_opt.core.savings import percent_saved
from compiler_opt.decisions.inlining.built_in import why_not_built_in
from compiler_opt.evaluation.sizes import Build
from compiler_opt.export.plugin import export_plugin
from compiler_opt.llvm.toolchain import Toolchain, installed_toolchains
from compiler_opt.policy import store
from compiler_opt.policy.lite import LitePolicy
from compiler_opt.policy.policy import Policy

common_flags.define_path("policy_path", "A saved policy, or 'pretrained'.")
common_flags.define_path("output_dir", "Where to write it.")
flags.DEFINE_enum("format", "plugin", ["plugin", "saved_model", "aot"], "What to write.")
flags.DEFINE_string(
    "target_triple",
    f"{platform.machine()}-unknown-linux-gnu",
    "For aot: the machine that the compiler will run on.",
)
inlining_setup.define_inlining_flags()
inlining_setup.define_link_flags()
flags.FLAGS["data_path"].help = "The corpus to distil on, if the format cannot hold the policy."
flags.FLAGS["clang_path"].help = "Default: the LLVM that the policy knows, else the newest."
common_flags.define_seed()
common_flags.define_time_budget(None)

FLAGS = flags.FLAGS
_STANDARD_PRETRAINED = store.PRETRAINED_DIR / "inlining-standard"


def run(arguments: list[str]) -> None:
    deadline = common_flags.deadline()
    source, output_dir = common_flags.path("policy_path"), common_flags.path("output_dir")
    if FLAGS.policy_path == store.PRETRAINED and FLAGS.format != "plugin":
        source = _STANDARD_PRETRAINED
    policy, folder = policies.load(source), policies.folder_of(source)
    reason = None if FLAGS.format == "plugin" else why_not_built_in(policy)
    if FLAGS.format == "aot":
        from compiler_opt.export import aot

        aot.check_triple(FLAGS.target_triple)
    if isinstance(policy, LitePolicy):
        is_whole = (folder / policies.SAVED_MODEL).exists() and not policy.output_is_logits
        if FLAGS.format == "aot" and is_whole and not reason:
            _write_aot(folder, output_dir)
            return
        reason = reason or "ml-compiler-opt saved it, so it can be run but its weights not read"
    if reason:
        if not FLAGS.data_path:
            other = "" if isinstance(policy, LitePolicy) else ", or export it with --format=plugin"
            raise SpecMismatchError(
                f"{source} cannot be exported as {FLAGS.format} as it is: {reason}. Pass a corpus "
                f"as --data_path to distil it to LLVM's 38 features{other}."
            )
        if output_dir.resolve() == folder.resolve():
            raise ConfigError(f"That would overwrite {source}. Choose another --output_dir.")
        print(f"Distilling the policy to LLVM's 38 features: {reason}.", flush=True)
        policy = _distilled(policy, deadline)
    elif FLAGS.data_path:
        print("The policy is exported exactly, so --data_path is not needed.")
    if FLAGS.format == "plugin":
        _write_plugin(policy, output_dir)
    else:
        _write_model(policy, output_dir)


def _toolchain(policy: Policy) -> Toolchain:
    if not FLAGS.clang_path:
        major = str(policy.metadata.get("llvm_version")).partition(".")[0]
        for installed in installed_toolchains():
            if str(installed.major) == major and installed.include_dir():
                return installed
    return common_flags.toolchain()


def _write_plugin(policy: Policy, output_dir: Path) -> None:
    toolchain = _toolchain(policy)
    plugin = export_plugin(policy, toolchain, output_dir)
    option = f"--load-pass-plugin={plugin}"
    # -Wl, would split the path at a comma.
    linking = ["-Xlinker", option] if "," in option else [f"-Wl,{option}"]
    print(
        f"Add this to the compile flags of clang {toolchain.major}:\n"
        f"  {shlex.quote(f'-fpass-plugin={plugin}')}\n"
        "With -flto or -flto=thin, add this to the link flags too:\n"
        f"  -fuse-ld=lld {shlex.join(linking)}\n"
        "-Rpass=inline shows the policy at work. For another LLVM, export with --clang_path."
    )


def _write_model(policy: Policy, output_dir: Path) -> None:
    from compiler_opt.export import mlgo_model, saved_model

    if FLAGS.format == "saved_model":
        mlgo_model.write_mlgo_model(policy, output_dir)
        print(f"Wrote a SavedModel and model.tflite to {output_dir}.")
        _print_cmake_options(output_dir)
        return
    with tempfile.TemporaryDirectory() as scratch:
        saved_model.write_saved_model(policy, Path(scratch))
        _write_aot(Path(scratch), output_dir)
    # So that `evaluate` can measure just what was compiled.
    store.save_policy(policy, output_dir)


def _write_aot(model: Path, output_dir: Path) -> None:
    from compiler_opt.export import aot

    aot.compile_ahead_of_time(model, output_dir, FLAGS.target_triple)
    print(f"Wrote {aot.NAME}.h and {aot.NAME}.o, for {FLAGS.target_triple}, to {output_dir}.")
    _print_cmake_options(output_dir)


def _print_cmake_options(output_dir: Path) -> None:
    from compiler_opt.export import aot

    options = aot.cmake_options(output_dir, compiled=FLAGS.format == "aot")
    print("Configure LLVM with:\n  " + " \\\n  ".join(map(shlex.quote, options)))
    print("Then compile with that clang and:\n  -mllvm -enable-ml-inliner=release")


def _distilled(teacher: Policy, deadline: Deadline) -> Policy:
    from compiler_opt.train.distillation import DistillationConfig, distil

    corpora, runner = inlining_setup.InliningSetup().load()
    modules = [module for corpus in corpora for module in corpus.modules]
    with common_flags.executor() as executor:
        # A bad link command should not come to light only after the training.
        builder = inlining_setup.builder(runner, executor)
        baselines = builder.baselines(corpora, deadline)
        student, agreement = distil(
            teacher, runner, executor, modules, DistillationConfig(), FLAGS.seed, deadline
        )
        baseline = _linked_bytes(baselines)
        before, after = (
            _linked_bytes(builder.under(policy, baselines, deadline))
            for policy in (teacher, student)
        )
    saved = [percent_saved(cost=size, baseline=baseline) for size in (before, after)]
    loss = saved[0] - saved[1]
    print(
        "Linked size of the corpus that it was distilled on; other code may lose more:\n"
        f"  baseline   {baseline:>11,} bytes\n"
        f"  original   {before:>11,} bytes, {saved[0]:.2f}% saved\n"
        f"  distilled  {after:>11,} bytes, {saved[1]:.2f}% saved\n"
        f"The loss is {loss:.2f} points, and {agreement:.1%} of the decisions are the same."
    )
    if after >= baseline:
        print("The distilled policy does not beat LLVM's heuristic, so it is not worth deploying.")
    seen = [*teacher.metadata.get("projects", ()), *teacher.metadata.get("tuned_on", ())]
    return student.with_metadata(
        llvm_version=runner.toolchain.version,
        target=runner.target(modules[0]),
        projects=sorted({*seen, *(corpus.name for corpus in corpora)}),
        seed=FLAGS.seed,
        distillation={
            "measure": "linked size of the corpus that it was distilled on",
            "baseline_bytes": baseline,
            "original_bytes": before,
            "distilled_bytes": after,
            "loss_in_points": loss,
            "agreement": agreement,
        },
    )


def _linked_bytes(builds: list[Build]) -> int:
    return sum(build.sizes.linked_bytes for build in builds)
