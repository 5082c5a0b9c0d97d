"""Builds Lua and brotli wholly from searched pipelines, and runs their own checks.

Each project goes through `order_passes`, and its objects are linked into its command-line tool.
The projects in `--with_inlining` are also built with the pretrained inlining policy, alone and
followed by a search, to see whether the gains add up.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import subprocess
from pathlib import Path

from self_checks import passes_own_checks
from workbench import Workbench, command

from compiler_opt.corpus.corpus import Corpus
from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import find_toolchain
from compiler_opt.problems.pass_order.program import Program

# Dropping needless passes takes minutes on brotli's largest modules, so the clock ends its search.
PROJECTS = {"lua": "--max_tries=4", "brotli": "--time_budget=150"}


def searched(bench: Workbench, corpus: Corpus, folder: Path, *flags: str) -> list[Path]:
    if not (folder / "results.json").exists():
        paths = [f"--input={corpus.root}", f"--output_dir={folder}"]
        subprocess.run(command("order_passes", *paths, *flags, *bench.flags), check=True)
    records = json.loads((folder / "results.json").read_text())["modules"]
    print(f"  {sum(r['by_opt'] for r in records)} of {len(records)} objects are from a pipeline")
    return [Path(record["folder"], "output.o") for record in records]


def compiled(bench: Workbench, corpus: Corpus, folder: Path, *flags: str) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    objects = [folder / f"{index}.o" for index in range(len(corpus.modules))]
    for module, path in zip(corpus.modules, objects, strict=True):
        process.run([*Program.of(module, bench.toolchain).baseline_command(path), *flags])
    return objects


def link(bench: Workbench, corpus: Corpus, objects: list[Path], binary: Path) -> tuple[int, int]:
    """Returns the objects' code bytes, and llvm-size's first column for the program."""
    linking = ["-fuse-ld=lld", "-Wl,-E,--gc-sections", "-lm", "-ldl", "-o", binary]
    process.run([bench.toolchain.clang, *objects, *linking])
    with contextlib.closing(Program.of(corpus.modules[0], bench.toolchain).start_worker()) as w:
        code = sum(w.measure(path.read_bytes()).code for path in objects)
        return code, w.measure(binary.read_bytes()).text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root_dir", type=Path, required=True)
    parser.add_argument("--clang_path")
    parser.add_argument("--num_workers", type=int, default=1)
    parser.add_argument("--projects", nargs="+", choices=PROJECTS, default=list(PROJECTS))
    parser.add_argument("--with_inlining", nargs="*", choices=PROJECTS, default=["lua"])
    flags = parser.parse_args()
    bench = Workbench(flags.root_dir, find_toolchain(flags.clang_path), flags.num_workers)
    for project in flags.projects:
        print(project)
        corpus, tree = bench.corpus(project), bench.root / "sources" / project / "tree"
        root = bench.root.absolute() / "runs" / f"pass-order-{project}"
        limit = PROJECTS[project]
        builds = {
            "-Oz": compiled(bench, corpus, root / "oz"),
            "search": searched(bench, corpus, root / "search", limit),
        }
        if project in flags.with_inlining:
            both = searched(
                bench, corpus, root / "both", limit, "--inlining_policy_path=pretrained"
            )
            plugin = f"-fpass-plugin={root / 'both' / 'policy.so'}"
            builds |= {"inlining": compiled(bench, corpus, root / "inlining", plugin), "both": both}
        for name, objects in builds.items():
            code, linked = link(bench, corpus, objects, root / project)
            contents = map(Path.read_bytes, objects)
            if not passes_own_checks(project, tree, contents, bench.toolchain):
                raise SystemExit(f"{project} fails its own checks when built with {name}.")
            print(f"  {name:<9}{code:>9,} code bytes{linked:>9,} linked; checks pass", flush=True)


if __name__ == "__main__":
    main()
