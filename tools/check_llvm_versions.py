"""Runs each command once, on a tiny project, with each clang that is given.

    micromamba create -p llvm-21 -c conda-forge clangxx=21 lld=21 llvmdev=21 llvm-tools=21
    python tools/check_llvm_versions.py --root_dir smoke clang-19 llvm-21/bin/clang

It prints a line for each command, and exits with 1 if any failed. One whose LLVM lacks a tool or
the headers that it needs is not run, and says so. `demo` downloads projects and trains for minutes,
and `serve_superopt` uses no compiler, so those two are left out.
"""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compiler_opt.cli.main import COMMANDS
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.policy.store import PRETRAINED_DIR

_ALL = "ld.lld headers"
_ON = "--clang_path={clang} --num_workers=1 --data_path=corpora"
_ONE = f"{_ON}/a"
_EXTRACT = "--clang_path={clang} --num_workers=1 --input="
_STUDY = "--arms=counterfactual --num_seeds=1 --cpu_budget=1"
_BIT = "--input=a.c --function=bit --cflags=-O0 --max_proposals=2e4"
# What each step needs beyond clang, and its command. It may use what an earlier one wrote.
_STEPS = (
    ("ld.lld", "doctor --clang_path={clang}"),
    ("", f"extract_corpus {_EXTRACT}a.json --output_dir=corpora/a"),
    ("", f"extract_ir {_EXTRACT}b.json --output_dir=corpora/b"),
    ("llvm-dis", "make_corpus --clang_path={clang} --input_dir=corpora/a --output_dir=made/a"),
    ("llvm-dis", "combine_training_corpus --root_dir=made"),
    ("", f"generate_default_trace {_ONE} --output_path=trace"),
    ("", "generate_vocab --input=trace --output_dir=vocab"),
    ("", "train_bc --data_path=trace --root_dir=cloned --gin_bindings=Cloning.steps=20"),
    (_ALL, f"train_locally {_ON} --num_rounds=1 --root_dir=trained"),
    (_ALL, f"tune {_ONE} --num_rounds=1 --root_dir=tuned"),
    (f"{_ALL} llvm-dis", "shrink --num_rounds=1 --root_dir=shrunk -- {clang} -Oz a.c -o built"),
    (f"{_ALL} llvm-dis", "run a.c -Oz -fpass-plugin=shrunk/policy.so"),
    (_ALL, f"evaluate {_ONE} --policy_path=tuned --output_dir=evaluated"),
    ("ld.lld", f"evaluate --route=channel {_ONE} --policy_path={{standard}} --output_dir=channel"),
    (_ALL, "export_policy --clang_path={clang} --policy_path=tuned --output_dir=exported"),
    (_ALL, "run a.c -Oz -fpass-plugin=exported/policy.so"),
    (_ALL, f"explain {_ONE} --policy_path=pretrained --output_dir=explained"),
    ("headers", f"train_ir2native {_ON} --root_dir=estimator --gin_bindings=Ir2Native.steps=20"),
    (_ALL, f"compare_rewards {_ON} --root_dir=study {_STUDY}"),
    ("opt headers", "order_passes --clang_path={clang} --input=a.c --output_dir=o --max_tries=12"),
    ("opt headers", "run o/output.o"),
    ("", f"superoptimize --clang_path={{clang}} {_BIT} --output_dir=s"),
    ("", "run s/rewrite.s"),
)
# LLVM's heuristic keeps each helper, though inlining both of its calls is smaller.
_HELPER = """
static int helper_N(int *p) { return ((p[0] + N) ^ p[1]) + (p[2] & p[3]) - p[4]; }
int first_N(int *p) { return helper_N(p) + 1; }
int second_N(int *p) { return helper_N(p) ^ 5; }
"""
_MAIN = """
unsigned bit(unsigned x) { unsigned below = x - 1; return x & ~below; }
int main(int one, char **words) {
  int p[] = {one, 2, 7, 5, 3};
  return first_3(p) != 9 || second_4(p) != 12 || bit(40 * one) != 8;
}
"""


def write_projects(folder: Path, toolchain: Toolchain) -> None:
    for name, numbers in (("a", range(3, 9)), ("b", range(3, 12))):
        helpers = "".join(_HELPER.replace("N", str(number)) for number in numbers)
        (folder / f"{name}.c").write_text(helpers + _MAIN)
        command = [toolchain.clang, "-Oz", "-fPIC", "-ffunction-sections", "-c", f"{name}.c"]
        entry = {"directory": str(folder), "file": f"{name}.c", "arguments": command}
        (folder / f"{name}.json").write_text(json.dumps([entry]))


def failure_of(words: list[str], toolchain: Toolchain, folder: Path) -> str | None:
    """`run` builds a program from its arguments, and runs it. Anything else is our command."""
    commands = [[sys.executable, "-m", "compiler_opt", *words]]
    if words[0] == "run":
        commands = [[toolchain.clang, *words[1:], "-o", "program"], ["./program"]]
    for command in commands:
        finished = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if finished.returncode or "Traceback" in finished.stderr:
            return f"status {finished.returncode}\n{finished.stderr[-1500:]}"
    return None


def check(toolchain: Toolchain, root: Path, only: list[str] | None) -> bool:
    folder = Path(tempfile.mkdtemp(prefix=f"llvm-{toolchain.major}-", dir=root)).absolute()
    print(f"clang {toolchain.version} at {toolchain.clang}, in {folder}")
    write_projects(folder, toolchain)
    paths = {"clang": toolchain.clang, "standard": PRETRAINED_DIR / "inlining-standard"}
    passed, command = True, ""
    for needs, line in _STEPS:
        words = [word.format(**paths) for word in shlex.split(line)]
        command = command if words[0] == "run" else words[0]
        if only and command not in only:
            continue
        lacking = [
            need
            for need in needs.split()
            if not (toolchain.include_dir() if need == "headers" else toolchain.find_tool(need))
        ]
        started = time.monotonic()
        if lacking:
            verdict = f"not run: no {', '.join(lacking)}"
        elif failure := failure_of(words, toolchain, folder):
            passed, verdict = False, f"FAILED: {shlex.join(words)}: {failure}"
        else:
            verdict = f"ok, {time.monotonic() - started:.0f} s"
        print(f"  {'  its output runs' if words[0] == 'run' else command:<25}{verdict}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clang", nargs="+")
    parser.add_argument("--root_dir", type=Path, required=True)
    parser.add_argument("--only", action="append", choices=COMMANDS, help="May be repeated.")
    flags = parser.parse_args()
    covered = {line.split()[0] for _, line in _STEPS} | {"demo", "serve_superopt"}
    if uncovered := sorted(COMMANDS.keys() - covered):
        raise SystemExit(f"There is no step for {', '.join(uncovered)}. Add one to _STEPS.")
    flags.root_dir.mkdir(parents=True, exist_ok=True)
    passed = [check(find_toolchain(clang), flags.root_dir, flags.only) for clang in flags.clang]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
