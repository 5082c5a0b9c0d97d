"""The option `reassign-registers`, in programs that run on each target with short encodings."""

import pytest
from linux_programs import TARGETS, built, output
from tuned_programs import code_of, compile_under, with_rules, work

REASSIGN = with_rules("* option reassign-registers")

_DRIVER = r"""
#include <stdio.h>
int table[64];
__attribute__((noinline)) int probe(int x) { return (x * 37 + 11) & 1023; }
int main(void) {
  for (int i = 0; i < 64; i++) table[i] = probe(i);
  for (int i = 0; i < 6; i++) printf("%d\n", busy(table + i, 9 * i));
}
"""


def busy(folder, attribute="__attribute__((noinline))"):
    (source := folder / "a.c").write_text(work("busy", attribute=attribute) + _DRIVER)
    return source


@pytest.mark.parametrize("target", ["x86-64", "thumb-2", "riscv64"])
def test_reassigned_code_is_smaller_and_prints_the_same(llvm22, target, tmp_path):
    source, verified = busy(tmp_path), ["-mllvm", "-verify-machineinstrs"]
    stock, ruled = (built(p, llvm22, source, target, *verified) for p in (None, REASSIGN))
    assert output(ruled, target) == output(stock, target)
    before, after = (code_of(each.with_suffix(".o").read_bytes()) for each in (stock, ruled))
    assert len(after["busy"]) < len(before["busy"])
    debug = compile_under(REASSIGN, llvm22, source, *TARGETS[target].flags, "-g")
    assert len(code_of(debug)["busy"]) == len(after["busy"])


def test_a_placed_function_keeps_its_registers(llvm22, tmp_path):
    source = busy(tmp_path, '__attribute__((noinline, section(".text.busy")))')
    stock, ruled = (code_of(compile_under(p, llvm22, source)) for p in (None, REASSIGN))
    assert ruled["busy"] == stock["busy"]
