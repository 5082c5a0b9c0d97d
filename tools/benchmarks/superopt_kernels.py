"""Superoptimizes the 25 kernels from -O0, and compares their instruction counts with -O3's.

Each rewrite.s is also assembled and run against the C source, which needs an x86-64-v3 machine.
Exits with 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from pathlib import Path

from compiler_opt.llvm import process
from compiler_opt.llvm.toolchain import Toolchain, find_toolchain
from compiler_opt.problems import superopt
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.job import InputFile
from compiler_opt.problems.superopt.rewrite import superoptimize
from compiler_opt.problems.superopt.search import SearchConfig

KERNELS = Path(superopt.__file__).with_name("kernels.c")
CPU = "x86-64-v3"

# Unused arguments do no harm under the System V convention, so one driver fits every kernel.
_DRIVER = """
#include <stdlib.h>
typedef unsigned u32;
u32 KERNEL(u32, u32, u32, u32), reference(u32, u32, u32, u32);
static u32 draw(u32 other) {
  u32 bits = (u32)random() << 16 ^ random(), shift = random() % 32;
  u32 styles[] = {bits, bits, bits >> shift, bits << shift, (1u << shift) + random() % 3 - 1,
                  random() % 5 - 2, other, other + 1};
  return styles[random() % 8];
}
int main(void) {
  for (int i = 0; i < 200000; ++i) {
    u32 a = draw(0), b = draw(a), c = draw(a), d = draw(a);
    if (DEFINED && KERNEL(a, b, c, d) != reference(a, b, c, d))
      return 1;
  }
}
"""
_DEFINED_WHEN = {"p19": "c<32", "p20": "a"}


def agrees_with_c(toolchain: Toolchain, name: str, assembly: str, names: list[str]) -> bool:
    renames = [f"-D{n}={'reference' if n == name else f'unused_{n}'}" for n in names]
    defines = [f"-DKERNEL={name}", f"-DDEFINED={_DEFINED_WHEN.get(name, 1)}"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "rewrite.s").write_text(assembly)
        (folder / "driver.c").write_text(_DRIVER)
        process.run([toolchain.clang, "-c", *renames, KERNELS, "-o", "reference.o"], cwd=folder)
        process.run([toolchain.clang, *defines, "driver.c", "rewrite.s", "reference.o"], cwd=folder)
        return process.run([folder / "a.out"], check=False).status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang_path")
    parser.add_argument("--seconds", type=float, default=60, help="CPU seconds a kernel, at most")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    toolchain = find_toolchain(options.clang_path)
    unoptimised = InputFile(toolchain, KERNELS, CPU, ["-O0"])
    optimised = InputFile(toolchain, KERNELS, CPU, ["-O3"]).source
    names = unoptimised.source.names()
    config = SearchConfig(options.seconds, seed=options.seed, clock=time.process_time)
    matched = beaten = proved = agreed = 0
    print(f"clang {toolchain.version}, {CPU}. Counts include ret.")
    print("kernel  -O0  -O3  proved  tested  CPU s  runs  proved rewrite")
    for name in names:
        rewrite = superoptimize(toolchain, unoptimised.job(name), parse_cost("size"), config)
        ours, theirs = rewrite.after.instructions, len(optimised.function(name).instructions)
        tested = rewrite.unproved.instructions if rewrite.unproved else "-"
        versions = filter(None, (rewrite.after, rewrite.unproved))
        runs = all(agrees_with_c(toolchain, name, v.file_text, names) for v in versions)
        matched, beaten = matched + (ours <= theirs), beaten + (ours < theirs)
        proved, agreed = proved + (rewrite.unproved is None), agreed + runs
        print(
            f"{name:<6}{rewrite.before.instructions:>5}{theirs:>5}{ours:>8}{tested:>8}"
            f"{rewrite.search.seconds:>7.1f}  {'ok' if runs else 'WRONG':<5}",
            "; ".join(rewrite.after.listing),
            flush=True,
        )
    print(f"Proved rewrites that match or beat -O3: {matched} (target 20). Beat it: {beaten} (2).")
    print(
        f"Shortest find proved: {proved} (22). Agree with the C source: {agreed} of {len(names)}."
    )
    return int(not (matched >= 20 and beaten >= 2 and proved >= 22 and agreed == len(names)))


if __name__ == "__main__":
    sys.exit(main())
