"""Writes a policy in a form that a compiler takes, distilling it first if the form needs that."""

from __future__ import annotations

import dataclasses
import logging
import platform
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler_opt.core import files
from compiler_opt.core.deadline import NEVER, Deadline
from compiler_opt.core.errors import ConfigError, SpecMismatchError
from compiler_opt.core.executor import Executor
from compiler_opt.core.ownership import require_ours
from compiler_opt.core.savings import percent_saved
from compiler_opt.export import emitc
from compiler_opt.export.plugin import export_plugin, write_cmake_module
from compiler_opt.llvm.toolchain import Toolchain, installed_toolchains
from compiler_opt.policy import ir2vec, store
from compiler_opt.policy.built_in import why_not_built_in
from compiler_opt.policy.lite import AnyPolicy, LitePolicy, with_weights
from compiler_opt.policy.policy import MAX_EFFORT, Policy
from compiler_opt.policy.rules import CALL_KINDS, INLINE, KEEP, NONE
from compiler_opt.search.decisions import kinds
from compiler_opt.workflows import outputs, policies, replaced_policy
from compiler_opt.workflows.project import ProjectConfig

FORMATS = ("plugin", "emitc", "saved_model", "aot")

_LOG = logging.getLogger(__name__)
_LISTED_CHOICES = 8


@dataclasses.dataclass(frozen=True)
class ExportConfig:
    """`project` names the compiler, and the corpus to distil on if the format needs that.

    Attributes:
      effort: The trials that the plugin makes. With None, the policy's own number.
    """

    policy_path: Path
    output_dir: Path
    format: str = "plugin"
    target_triple: str = f"{platform.machine()}-unknown-linux-gnu"
    project: ProjectConfig = dataclasses.field(default_factory=ProjectConfig)
    seed: int = 0
    effort: int | None = None


@dataclasses.dataclass(frozen=True)
class Exported:
    """policy.so or the model's folder, and the flags that put it to use, in words.

    Attributes:
      link_flags: For a link with LTO. Empty if it was tuned for a link that cannot load it.
    """

    path: Path
    instructions: str
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()


def export(
    config: ExportConfig,
    executor: Executor,
    deadline: Deadline = NEVER,
    say: Callable[[str], object] = lambda line: None,
) -> Exported:
    """`say` is told why the policy is distilled, and what that loses."""
    if config.format not in FORMATS:
        raise ConfigError(f"The format must be one of {FORMATS}, not {config.format!r}.")
    _check_effort(config)
    if config.format != "aot" and config.target_triple != ExportConfig.target_triple:
        _LOG.warning("No effect, as the format is not aot: --target_triple")
    source = config.policy_path
    if str(source) == store.PRETRAINED and config.format != "plugin":
        source = store.PRETRAINED_DIR / "inlining-standard"
    policy, folder = policies.load(source), policies.folder_of(source)
    _check_output_dir(config, folder)
    _warn_if_useless(policy, source)
    reason = None if config.format == "plugin" else why_not_built_in(policy)
    alternative = ", or export it with --format=plugin"
    if config.format == "aot":
        from compiler_opt.export import aot

        aot.check_triple(config.target_triple)
    if config.format == "emitc":
        emitc.check_folder(config.output_dir)
    if isinstance(policy, LitePolicy):
        is_whole = (folder / policies.SAVED_MODEL).exists() and not policy.output_is_logits
        if config.format == "aot" and is_whole and not reason:
            _report_unused(config, say)
            return _write_aot(folder, config)
        reason = reason or "ml-compiler-opt saved it, so it can be run but its weights not read"
        alternative = ""
    if config.format != "plugin" and isinstance(policy, Policy):
        _say_what_is_left_behind(policy, say)
    if reason:
        if not config.project.data_path:
            raise SpecMismatchError(
                f"{source} cannot be exported as {config.format} as it is: {reason}. Pass a corpus "
                f"as --data_path to distil it to LLVM's 38 features{alternative}."
            )
        if config.output_dir.resolve() == folder.resolve():
            raise ConfigError(f"That would overwrite {source}. Choose another --output_dir.")
        say(f"Distilling the policy to LLVM's 38 features: {reason}.")
        policy = _distilled(policy, config, executor, deadline, say)
    else:
        _report_unused(config, say)
    weighted = with_weights(policy)
    if config.format == "plugin":
        toolchain = _toolchain(weighted, config.project)
        _warn_of_lacking(weighted, toolchain)
        return write_plugin(weighted, toolchain, config.output_dir, folder, config.effort)
    model = Policy(weighted.network, metadata=weighted.metadata, ir2vec=weighted.ir2vec)
    return _write_model(model, config)


def _check_effort(config: ExportConfig) -> None:
    effort = config.effort
    if effort is not None and not (type(effort) is int and 0 <= effort <= MAX_EFFORT):
        raise ConfigError(
            f"--effort is a number of trials, from 0 for none to {MAX_EFFORT}, not {effort!r}. "
            "For a longer search, use `compiler-opt tune`."
        )
    if effort and config.format != "plugin":
        raise ConfigError(
            f"A model that is exported as {config.format} cannot make trials. Leave out --effort, "
            "or use --format=plugin."
        )


def _check_output_dir(config: ExportConfig, source: Path) -> None:
    written = {
        "plugin": outputs.DEPLOYMENT,
        "emitc": {**outputs.EMITC_MODEL, **store.FILES},
        "saved_model": outputs.SAVED_MODEL,
        "aot": {**outputs.COMPILED_MODEL, **store.FILES},
    }
    require_ours(config.output_dir, "--output_dir", written[config.format])
    if config.format != "plugin":
        require_ours(config.output_dir, "--output_dir", outputs.EMBEDDINGS)
        replaced_policy.check_for_export(config.output_dir, source)


def _say_what_is_left_behind(policy: Policy, say: Callable[[str], object]) -> None:
    if policy.safety:
        say(
            "The policy's limits are left behind: a built-in model may grow frames, and decides "
            "in hot functions and in those not built for size too."
        )
    if policy.effort:
        say("A built-in model makes no trials, so the policy's effort is left behind.")
    rules = [*policy.rules.named, *(rule for own in policy.presets.values() for rule in own)]
    others = {rule.kind for rule in rules} - {INLINE, KEEP}
    if policy.functions:
        others.update(action.split()[0] for action in policy.functions.spec.actions[1:])
    if policy.rewrites:
        others.add("rewrite")
    if others:
        listed = ", ".join(sorted(others))
        say(f"A built-in model only inlines, so these rules are left behind: {listed}.")


def _warn_of_lacking(policy: Policy, toolchain: Toolchain) -> None:
    choices = {
        (rule.kind, word)
        for rule in policy.rules.named
        if rule.kind not in CALL_KINDS and rule.choice != NONE
        for word in (rule.choice.split(",") if rule.kind == "skip" else [rule.choice])
    }
    if missing := choices and kinds.lacking(toolchain, sorted(choices)):
        listed = [" ".join(choice) for choice in missing]
        if len(listed) > _LISTED_CHOICES:
            listed[_LISTED_CHOICES:] = [f"and {len(listed) - _LISTED_CHOICES:,} more"]
        _LOG.warning(
            "Warning: the plugin will skip these choices, which LLVM %d lacks: %s. Correct "
            "rules.txt, or tune again with this compiler.",
            *(toolchain.major, "; ".join(listed)),
        )


def _warn_if_useless(policy: AnyPolicy, source: Path) -> None:
    """Tuning is the later word, where a trained policy was tuned."""
    found = policy.metadata.get("tuning") or policy.metadata.get("validation")
    saved = found.get("percent_saved") if isinstance(found, dict) else None
    if isinstance(found, dict) and isinstance(saved, int | float) and saved <= 0:
        _LOG.warning(
            "Warning: %s did not help when it was made: it saved %.2f%%, by the %s. Check it with "
            "`compiler-opt evaluate` before you deploy it.",
            *(source, saved, found.get("measure", "size")),
        )


def _report_unused(config: ExportConfig, say: Callable[[str], object]) -> None:
    if config.project.data_path:
        say("The policy is exported exactly, so --data_path is not needed.")
    fields = ["route", "limits", "link_command", "link_dir"]
    unused = config.project.flags_set(fields + ["clang_path"] * (config.format != "plugin"))
    if unused := unused + ["--seed"] * bool(config.seed):
        _LOG.warning("No effect, as nothing is distilled: %s", ", ".join(unused))


def _toolchain(policy: Policy, project: ProjectConfig) -> Toolchain:
    if not project.clang_path:
        major = str(policy.metadata.get("llvm_version")).partition(".")[0]
        for installed in installed_toolchains():
            if str(installed.major) == major and installed.include_dir():
                return installed
    return project.toolchain()


def write_plugin(
    policy: Policy, toolchain: Toolchain, output_dir: Path, source: Path, effort: int | None = None
) -> Exported:
    """Writes policy.so and policy.cmake. `source` is the policy's folder."""
    policy = policy if effort is None else dataclasses.replace(policy, effort=effort)
    plugin = export_plugin(policy, toolchain, output_dir)
    in_link = policy.metadata.get("tuning", {}).get("in_link")
    write_cmake_module(output_dir, source, in_link, effort)
    # ccache takes in the file that -fplugin names, and make and ninja follow the dependency file.
    noticing = [f"-fplugin={plugin}", "-Xclang", f"-fdepfile-entry={plugin}"]
    option = f"--load-pass-plugin={plugin}"
    # -Wl, would split the path at a comma.
    linking = ["-Xlinker", option] if "," in option else [f"-Wl,{option}"]
    # A link that the policy was tuned for has named its linker already.
    link_flags = {True: linking, False: [], None: ["-fuse-ld=lld", *linking]}[in_link]
    return Exported(
        plugin,
        f"Add this to the compile flags of clang {toolchain.major}:\n"
        f"  {shlex.quote(f'-fpass-plugin={plugin}')}\n"
        "With -flto or -flto=thin, add this to the link flags too:\n"
        f"  -fuse-ld=lld {shlex.join(linking)}\n"
        "So that ccache and incremental builds notice a new policy, also compile with:\n"
        f"  {shlex.join(noticing)}\n"
        f"With CMake, include {plugin.with_suffix('.cmake')} in place of all these.\n"
        "-Rpass=inline shows the policy at work. For another LLVM, export with --clang_path.",
        (f"-fpass-plugin={plugin}", *noticing),
        tuple(link_flags),
    )


def _write_model(policy: Policy, config: ExportConfig) -> Exported:
    embedding: Sequence[str] = ()
    if policy.ir2vec:
        path = config.output_dir.absolute() / ir2vec.FILE_NAME
        files.write_text(path, policy.ir2vec.text)
        embedding = ir2vec.llvm_options(path)
    if config.format == "emitc":
        emitc.write_emitc_model(policy, config.output_dir)
        store.save_policy(policy, config.output_dir)
        options = [emitc.cmake_option(config.output_dir)]
        selection = f"-mlgo-model={emitc.MODEL_NAME}"
        return _built_in(emitc.FILE_NAME, config, options, selection, *embedding)

    from compiler_opt.export import aot, mlgo_model, saved_model

    if config.format == "saved_model":
        mlgo_model.write_mlgo_model(policy, config.output_dir)
        options = aot.cmake_options(config.output_dir, compiled=False)
        return _built_in("a SavedModel and model.tflite", config, options, *embedding)
    with tempfile.TemporaryDirectory() as scratch:
        saved_model.write_saved_model(policy, Path(scratch))
        exported = _write_aot(Path(scratch), config, *embedding)
    # So that `evaluate` can measure just what was compiled.
    store.save_policy(policy, config.output_dir)
    return exported


def _write_aot(model: Path, config: ExportConfig, *options: str) -> Exported:
    from compiler_opt.export import aot

    aot.compile_ahead_of_time(model, config.output_dir, config.target_triple)
    written = f"{aot.NAME}.h and {aot.NAME}.o, for {config.target_triple},"
    return _built_in(written, config, aot.cmake_options(config.output_dir, compiled=True), *options)


def _built_in(written: str, config: ExportConfig, cmake: list[str], *selection: str) -> Exported:
    options = ("-enable-ml-inliner=release", *selection)
    compile_flags = tuple(word for option in options for word in ("-mllvm", option))
    link_flags = tuple(f"-Wl,-mllvm,{option}" for option in options)
    lines = " \\\n  ".join(map(shlex.quote, cmake))
    return Exported(
        config.output_dir,
        f"Wrote {written} to {config.output_dir}.\nConfigure LLVM with:\n  {lines}\n"
        f"Then compile with that clang and:\n  {shlex.join(compile_flags)}\n"
        f"With -flto=thin, link with that LLVM's lld and:\n  {shlex.join(link_flags)}",
        compile_flags,
        link_flags,
    )


def _distilled(
    teacher: AnyPolicy,
    config: ExportConfig,
    executor: Executor,
    deadline: Deadline,
    say: Callable[[str], object],
) -> Policy:
    from compiler_opt.train.distillation import DistillationConfig, distil

    project = config.project.load()
    # A bad link command should not come to light only after the training.
    builder = project.builder(executor)
    baselines = builder.baselines(project.corpora, deadline)
    student, agreement = distil(
        teacher,
        project.runner,
        executor,
        project.modules,
        DistillationConfig(),
        config.seed,
        deadline,
    )
    baseline, before, after = (
        sum(build.sizes.linked_bytes for build in builds)
        for builds in (
            baselines,
            *(builder.under(p, baselines, deadline) for p in (teacher, student)),
        )
    )
    saved = [percent_saved(cost=size, baseline=baseline) for size in (before, after)]
    loss = saved[0] - saved[1]
    say(
        "Linked size of the corpus that it was distilled on; other code may lose more:\n"
        f"  baseline   {baseline:>11,} bytes\n"
        f"  original   {before:>11,} bytes, {saved[0]:.2f}% saved\n"
        f"  distilled  {after:>11,} bytes, {saved[1]:.2f}% saved\n"
        f"The loss is {loss:.2f} points, and {agreement:.1%} of the decisions are the same."
    )
    if after >= baseline:
        say("The distilled policy does not beat LLVM's heuristic, so it is not worth deploying.")
    seen = [*teacher.metadata.get("projects", ()), *teacher.metadata.get("tuned_on", ())]
    return student.with_metadata(
        **project.provenance(),
        projects=sorted({*seen, *(corpus.name for corpus in project.corpora)}),
        seed=config.seed,
        distillation={
            "measure": "linked size of the corpus that it was distilled on",
            "baseline_bytes": baseline,
            "original_bytes": before,
            "distilled_bytes": after,
            "loss_in_points": loss,
            "agreement": agreement,
        },
    )
