"""Measures what a policy saves under LTO, on cross targets, and once distilled.

    python tools/benchmarks/deploy_sizes.py --root WORK lto lua fasttext
    python tools/benchmarks/deploy_sizes.py --root WORK --tune_rounds 2 cross lua
    python tools/benchmarks/deploy_sizes.py --root WORK distil lua

`lto` needs projects with a `main`. `cross` needs C projects, and newlib's headers (Debian's
libnewlib-dev). Results that are in WORK already are not measured again.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import subprocess
import tempfile
from pathlib import Path

from workbench import Workbench, command

from compiler_opt.core.savings import percent_saved
from compiler_opt.corpus.corpus import Corpus, Module, load_corpora
from compiler_opt.decisions.inlining.runner import CompilationRunner
from compiler_opt.evaluation.link_command import LinkCommand
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.llvm.link import binary_sizes
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.store import PRETRAINED, PRETRAINED_DIR, load_policy

LINKS = {"no LTO": "", "full LTO": "-flto=full", "ThinLTO": "-flto=thin -Wl,--thinlto-jobs=2"}
TARGETS = {
    "thumbv7m-none-eabi": ["-mcpu=cortex-m3"],
    "aarch64-none-elf": [],
    "riscv32-unknown-elf": ["-march=rv32imac"],
}
# The C library is left out, so that the sizes are the project's own.
BARE_LINK = "-static --gc-sections --unresolved-symbols=ignore-all -e main"


@dataclasses.dataclass(frozen=True)
class RememberingRunner(CompilationRunner):
    """Every kind of link measures the same native objects, so each is compiled once."""

    outputs: dict[object, bytes] = dataclasses.field(default_factory=dict)

    def output(self, module: Module, policy: Policy | None) -> bytes:
        if (module, policy) not in self.outputs:
            self.outputs[module, policy] = super().output(module, policy)
        return self.outputs[module, policy]


def tuned(bench: Workbench, corpus: Corpus, rounds: int, *flags: str) -> Policy:
    root = bench.root / "tuned" / f"{corpus.name}-{rounds}"
    if not (root / "results.json").exists():
        paths = [f"--data_path={corpus.root}", f"--root_dir={root}", f"--num_rounds={rounds}"]
        subprocess.run(command("tune", *paths, *flags, *bench.flags), check=True)
    return load_policy(root)


def under_link(
    builder: Builder, corpus: Corpus, link: str, policies: dict[str, Policy]
) -> dict[str, int]:
    """Returns the baseline's linked size, and each policy's."""
    parsed, toolchain = LinkCommand.parse(link, Path.cwd()), builder.runner.toolchain
    builder = dataclasses.replace(builder, link_command=parsed)
    (baseline,) = builder.baselines([corpus])
    sizes = {"baseline": baseline.sizes.linked_bytes}
    for name, policy in policies.items():
        (build,) = builder.under(policy, [baseline])
        if build.failures or baseline.failures:
            raise SystemExit("A module failed; see above.")
        sizes[name] = build.sizes.linked_bytes
    if parsed.lto(None):
        with tempfile.TemporaryDirectory() as scratch:
            plugin = export_plugin(policies[PRETRAINED], toolchain, Path(scratch))
            binary, _ = parsed.link(toolchain, baseline.link_inputs, builder.runner.limits, plugin)
        sizes["pretrained in the link only"] = binary_sizes(toolchain, binary)[0]
    return sizes


def show(label: str, sizes: dict[str, int]) -> None:
    savings = [
        f"{name} {size:,} ({percent_saved(cost=size, baseline=sizes['baseline']):.2f}% saved)"
        for name, size in sizes.items()
        if name != "baseline"
    ]
    print(f"{label}: baseline {sizes['baseline']:,}; {'; '.join(savings)}", flush=True)


def lto(bench: Workbench, project: str, options: argparse.Namespace) -> None:
    corpus, policies = bench.corpus(project), {PRETRAINED: load_policy(PRETRAINED)}
    if options.tune_rounds:
        policies["tuned"] = tuned(bench, corpus, options.tune_rounds)
    driver = f"{bench.toolchain.clang} --driver-mode=g++ -Oz -fuse-ld=lld -Wl,--gc-sections"
    builder = Builder(RememberingRunner.create(bench.toolchain), InlineExecutor())
    for name, flags in LINKS.items():
        link = f"{driver} {flags} {{objects}}"
        sizes = bench.result(
            f"deploy/{project}, {name}, {options.tune_rounds} rounds",
            lambda link=link: under_link(builder, corpus, link, policies),
        )
        show(f"{project}, {name}", sizes)


def cross_corpus(bench: Workbench, project: str, target: str, headers: Path) -> Corpus:
    folder = bench.root / "cross" / f"{project}-{target}"
    if not (folder / "corpus_description.json").exists():
        entries = json.loads(bench.database(project).read_text())
        for entry in entries:
            kept = [w for w in entry["arguments"] if w != "-fPIC" and "LINUX" not in w]
            entry["arguments"] = [*kept, f"--target={target}", *TARGETS[target]]
            entry["arguments"] += ["-isystem", str(headers.absolute())]
        folder.parent.mkdir(parents=True, exist_ok=True)
        folder.with_suffix(".json").write_text(json.dumps(entries))
        paths = [f"--input={folder.with_suffix('.json')}", f"--output_dir={folder}"]
        subprocess.run(command("extract_corpus", *paths, *bench.flags), check=True)
    return load_corpora(folder)[0]


def cross(bench: Workbench, project: str, options: argparse.Namespace) -> None:
    link = f"{bench.toolchain.tool('ld.lld')} {BARE_LINK}"

    def measure(target: str) -> dict[str, int]:
        corpus = cross_corpus(bench, project, target, options.newlib)
        policies = {PRETRAINED: load_policy(PRETRAINED)}
        if options.tune_rounds:
            policies["tuned"] = tuned(bench, corpus, options.tune_rounds, f"--link_command={link}")
        with bench.builder() as builder:
            return under_link(builder, corpus, link, policies)

    for target in options.target or TARGETS:
        name = f"deploy/{project}, {target}, {options.tune_rounds} rounds"
        show(f"{project}, {target}", bench.result(name, lambda target=target: measure(target)))


def distil(bench: Workbench, project: str, options: argparse.Namespace) -> None:
    output = bench.root / "distilled" / project
    if not (output / "policy.json").exists():
        # By its path, since the name would mean the variant on LLVM's own features.
        teacher = f"--policy_path={PRETRAINED_DIR / 'inlining'}"
        paths = [teacher, f"--data_path={bench.corpus(project).root}", f"--output_dir={output}"]
        subprocess.run(command("export_policy", "--format=aot", *paths, *bench.flags), check=True)
    measured = load_policy(output).metadata["distillation"]
    show(
        project, {name: measured[f"{name}_bytes"] for name in ("baseline", "original", "distilled")}
    )


def main() -> None:
    parts = {"lto": lto, "cross": cross, "distil": distil}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("projects", nargs="+", help="Names in samples.json, or in WORK/corpora.")
    parser.add_argument("--root", type=Path, required=True, help="Keeps corpora and results.")
    parser.add_argument("--tune_rounds", type=int, default=0, help="Also tune, for so many rounds.")
    parser.add_argument("--target", action="append", choices=TARGETS, help="Default: all.")
    parser.add_argument("--newlib", type=Path, default=Path("/usr/include/newlib"))
    parser.add_argument("--clang_path")
    parser.add_argument("--num_workers", type=int, default=1)
    options = parser.parse_args()
    bench = Workbench(
        options.root.absolute(), find_toolchain(options.clang_path), options.num_workers
    )
    for project in options.projects:
        if project in load_policy(PRETRAINED).metadata["projects"]:
            print(f"The pretrained policy was trained on {project}.")
        parts[options.part](bench, project, options)


if __name__ == "__main__":
    main()
