"""A running program's backtraces, through code that is merged, outlined, pinned and ordered."""

import pytest
from linux_programs import TARGETS, built_with_lto, output, symbols
from tuned_programs import run, with_rules

_EVERYTHING = with_rules(
    *(f"* option {word}" for word in ("merge-similar", "outline", "pin-arguments")),
    *(f"* option {word}" for word in ("order-functions", "near-addresses", "save-restore")),
)

_TRACING = r"""#include <unwind.h>
int printf(const char *, ...);
extern char __executable_start[];
#define KEPT __attribute__((noinline))
static _Unwind_Reason_Code show(struct _Unwind_Context *frame, void *left) {
  printf("0x%lx\n", (unsigned long)((char *)_Unwind_GetIP(frame) - 1 - __executable_start));
  return --*(int *)left ? _URC_NO_REASON : _URC_END_OF_STACK;
}
KEPT long trace(long *cell, long a, long b, long c) {
  int left = 4;
  if (++*cell == 77) _Unwind_Backtrace(show, &left);
  return a + b + c + left;
}
#define ALIKE(name, n) KEPT long name(long *cell) { long x = trace(cell, 11111, 22222, 33333); \
  for (long i = 0; i < n; i++) x = x * 5 + (x >> cell[1]) - cell[i & 1] * i, cell[2] ^= x * x; \
  for (long j = 1; j < (x & 63); j *= 3) cell[3] += (j ^ x) * cell[2] - (cell[3] >> j); \
  return x + cell[1] * cell[2] + cell[3] * x + n; }
ALIKE(first, 3)
ALIKE(second, 4)
ALIKE(third, 5)
#define CALLER(n, more) KEPT long caller_##n(long *c) { return trace(c, 11111, 22222, 33333) more; }
CALLER(1, + 1) CALLER(2, * 3) CALLER(3, >> 2) CALLER(4, ^ *c) CALLER(5, - c[1]) CALLER(6, & c[2])
long (*volatile all[])(long *) = {first, second, third,
  caller_1, caller_2, caller_3, caller_4, caller_5, caller_6};
KEPT void enter(int which) { long cells[4] = {76}; all[which](cells); all[0](cells); }
int main(int count, char **words) { enter(count - 1); enter(count); enter(count + 4); }
"""


@pytest.mark.parametrize("target", TARGETS)
def test_a_backtrace_names_each_caller_and_its_line(llvm22, target, tmp_path):
    (source := tmp_path / "a.c").write_text(_TRACING)
    binary = built_with_lto(_EVERYTHING, llvm22, source, target, "-g", "-funwind-tables")
    assert "first.merged" in symbols(binary)
    # RISC-V's instructions are too short for so few repeats to pay.
    assert "OUTLINED_FUNCTION" in symbols(binary) or target == "riscv64"
    addresses = output(binary, target).split()
    flags = ["--output-style=GNU", "--basenames", f"--obj={binary}"]
    named = run("llvm-symbolizer-22", *flags, *addresses).split()
    inner, outer = "trace a.c:11", "enter a.c:25 main a.c:26"
    # A merged body has the lines of the first of its functions.
    middles = ["first.merged a.c:18", "first.merged a.c:18", "caller_3 a.c:22"]
    assert " ".join(named) == " ".join(f"{inner} {middle} {outer}" for middle in middles)
