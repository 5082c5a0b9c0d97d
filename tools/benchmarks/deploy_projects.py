"""Takes two of Debian's source packages through the manual's recipes, and runs their own tests.

    apt-get source tinyxml2 figlet
    python tools/benchmarks/deploy_projects.py --cmake tinyxml2-*/ --make figlet-*/

The sources are copied, and never edited. Exits 1 unless both programs get smaller.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from workbench import command

from compiler_opt.core.savings import percent_saved
from compiler_opt.llvm.size import native_size
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain


def run(tree: Path, *words: object) -> str:
    done = subprocess.run(list(map(str, words)), cwd=tree, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{words} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def ours(tree: Path, *words: object) -> None:
    run(tree, *command(words[0], "--num_workers=1", *words[1:]))


def tune_and_export(tree: Path, rounds: int, *linking: str) -> str:
    ours(tree, "tune", "--data_path=corpus", "--root_dir=tuned", f"--num_rounds={rounds}", *linking)
    ours(tree, "export_policy", "--policy_path=tuned", "--output_dir=policy")
    return f"-fpass-plugin={tree / 'policy/policy.so'}"


def tinyxml2(tree: Path, toolchain: Toolchain, rounds: int) -> tuple[bytes, bytes]:
    compiler = f"-DCMAKE_CXX_COMPILER={toolchain.tool('clang++')}"
    size = ["-DCMAKE_BUILD_TYPE=MinSizeRel", "-DCMAKE_CXX_FLAGS_MINSIZEREL=-Oz -DNDEBUG"]
    run(tree, "cmake", "-B", "build", compiler, *size, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON")
    run(tree, "cmake", "--build", "build")
    before = (tree / "build/xmltest").read_bytes()
    ours(tree, "extract_corpus", "--input=build", "--output_dir=corpus")
    link = (tree / "build/CMakeFiles/xmltest.dir/link.txt").read_text()
    flag = tune_and_export(tree, rounds, f"--link_command={link}", "--link_dir=build")
    run(tree, "cmake", "-B", "build", f"-DCMAKE_CXX_FLAGS={flag}")
    run(tree, "cmake", "--build", "build")
    run(tree, "ctest", "--test-dir", "build", "--no-tests=error")
    return before, (tree / "build/xmltest").read_bytes()


def figlet(tree: Path, toolchain: Toolchain, rounds: int) -> tuple[bytes, bytes]:
    make = ["make", f"CC={toolchain.clang}", "CFLAGS=-Oz"]
    ours(tree, "extract_corpus", "--output_dir=corpus", "--", *make)
    before = (tree / "figlet").read_bytes()
    run(tree, "rm", "figlet")
    link = run(tree, *make, "-n", "figlet")
    flag = tune_and_export(tree, rounds, f"--link_command={link}")
    run(tree, "make", "clean")
    run(tree, *make, f"CC={toolchain.clang} {flag}", "all", "check")
    return before, (tree / "figlet").read_bytes()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmake", type=Path, help="The unpacked sources of tinyxml2.")
    parser.add_argument("--make", type=Path, help="The unpacked sources of figlet.")
    parser.add_argument("--tune_rounds", type=int, default=3)
    parser.add_argument("--root", type=Path, help="Keeps the corpora, for deploy_sizes.py.")
    parser.add_argument("--clang_path")
    options = parser.parse_args()
    toolchain, shrank = find_toolchain(options.clang_path), []
    for recipe, sources in ((tinyxml2, options.cmake), (figlet, options.make)):
        if sources is None:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(shutil.copytree(sources, Path(scratch, "tree"), symlinks=True))
            binaries = recipe(tree, toolchain, options.tune_rounds)
            results = json.loads((tree / "tuned/results.json").read_text())
            if options.root:
                kept = options.root / "corpora" / recipe.__name__
                shutil.copytree(tree / "corpus", kept, dirs_exist_ok=True)
        before, after = (native_size(toolchain, binary) for binary in binaries)
        print(
            f"{sources.name}: {before:,} to {after:,} bytes, "
            f"{percent_saved(cost=after, baseline=before):.2f}% saved, and its tests pass. "
            f"tune reported {results['baseline']['linked_bytes']:,} to "
            f"{results['policy']['linked_bytes']:,}, and the pretrained policy gave "
            f"{results['search']['starting_linked_bytes']:,}.",
            flush=True,
        )
        shrank.append(after < before)
    return 0 if shrank and all(shrank) else 1


if __name__ == "__main__":
    raise SystemExit(main())
