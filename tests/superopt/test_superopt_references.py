"""What else in a file relies on a function's bytes is kept, or the function is refused."""

import math
import subprocess

import pytest

from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.job import InputFile
from compiler_opt.problems.superopt.references import check_unreferenced
from compiler_opt.problems.superopt.rewrite import superoptimize
from compiler_opt.problems.superopt.search import SearchConfig
from compiler_opt.problems.superopt.source import AssemblyError, Source

CLEAR = "int clear(int x) { int below = x - 1; return below & x; }"
# It prints the result, where the table points from the function, and the five bytes there.
PATCHER = """
#include <stdio.h>
int clear(int);
extern unsigned char *__start___patchable_function_entries[];
int main(void) {
  unsigned char *site = __start___patchable_function_entries[0];
  printf("%d %td ", clear(12), site - (unsigned char *)clear);
  for (int i = 0; i < 5; i++) printf("%02x", site[i]);
}
"""
FUNCTION = ".globl f; f: .Lbegin: 1: movl %edi, %eax; .Lmiddle: 2: incl %eax; ret; .size f, .-f\n"


def compiled(llvm22, folder, compiler, flags, text=CLEAR):
    (folder / "f.c").write_text(text)
    subprocess.run([compiler, "-S", "-O0", *flags.split(), "f.c"], cwd=folder, check=True)
    return InputFile(llvm22, folder / "f.s")


@pytest.mark.parametrize(
    ("compiler", "flags", "expected"),
    [
        ("clang-22", "-fpatchable-function-entry=5 -g", "8 0 0f1f440008"),
        ("clang-22", "-fpatchable-function-entry=5 -fcf-protection", "8 4 0f1f440008"),
        ("clang-22", "-fpatchable-function-entry=5,3", "8 -3 9090906690"),
        ("gcc", "-fpatchable-function-entry=5 -fcf-protection=none -g", "8 0 9090909090"),
        ("gcc", "-fpatchable-function-entry=5 -fcf-protection", "8 4 9090909090"),
        ("gcc", "-fpatchable-function-entry=5,3 -fcf-protection=none", "8 -3 9090909090"),
    ],
)
def test_a_patchable_entry_keeps_its_nops_where_the_table_says(
    llvm22, tmp_path, compiler, flags, expected
):
    job = compiled(llvm22, tmp_path, compiler, flags).job()
    rewrite = superoptimize(llvm22, job, parse_cost("size"), SearchConfig(math.inf, 40_000))
    assert rewrite.after.instructions < rewrite.before.instructions
    rewrite.save(tmp_path)
    (tmp_path / "main.c").write_text(PATCHER)
    subprocess.run([compiler, "main.c", "rewrite.s"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out", text=True) == expected


@pytest.mark.parametrize(
    ("compiler", "flags", "complaint"),
    [
        ("gcc", "-fstack-protector-all", "canary.*-fno-stack-protector"),
        ("clang-22", "-fstack-protector-all", "canary.*-fno-stack-protector"),
        ("gcc", "-fstack-protector-all -mstack-protector-guard=global", "-fno-stack-protector"),
        ("gcc", "-pg", "no -pg"),
        ("clang-22", "-fsanitize=undefined", "-fno-sanitize=all"),
        ("clang-22", "--coverage", "no --coverage"),
        ("gcc", "-mfunction-return=thunk-extern -fcf-protection=none", "-mfunction-return=keep"),
        ("clang-22", "-fxray-instrument -fxray-instruction-threshold=1", "xray_instr_map"),
        ("clang-22", "-fstack-size-section", "from .stack_sizes"),
        ("gcc", "-fno-dwarf2-cfi-asm", "from .eh_frame"),
    ],
)
def test_what_a_flag_added_is_named(llvm22, tmp_path, compiler, flags, complaint):
    with pytest.raises(AssemblyError, match=complaint):
        compiled(llvm22, tmp_path, compiler, flags).job("clear")


@pytest.mark.parametrize(
    "rest",
    [
        "g: jmp .Lmiddle",
        "g: jmp f+2",
        "g: movl f(%rip), %eax; ret",
        "g: movl $.Lmiddle, %eax; ret",
        ".set second, f + 2",
        "second = .Lmiddle",
        ".data; .quad 2+f",
        ".pushsection __ex_table; .long 1b - .; .popsection",
        ".section .debug_info; .previous; .quad 2b",
    ],
)
def test_a_reference_into_the_function_is_refused(rest):
    with pytest.raises(AssemblyError, match=r"f\.s:2: This refers to the bytes of f"):
        check_unreferenced(Source(FUNCTION + rest, "f.s").function("f"))


@pytest.mark.parametrize(
    "rest",
    [
        "g: call f@PLT; leaq f(%rip), %rax; movq f@GOTPCREL(%rip), %rax; movl $f, %eax; jmp f",
        "g: 2: decl %edi; jne 2b; ret",
        '.set alias, f; .data; .quad f; .long f - .; .quad 2; .asciz "f+2 .Lmiddle"',
        ".section .debug_loc; .quad .Lmiddle - .Lbegin",
    ],
)
def test_calls_addresses_and_debug_information_are_no_obstacle(llvm22, tmp_path, rest):
    (tmp_path / "f.s").write_text(FUNCTION + rest)
    assert len(InputFile(llvm22, tmp_path / "f.s").job("f").target.program) == 2
