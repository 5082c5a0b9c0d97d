"""The option `narrow-switches`, in programs that run."""

import pytest
from linux_programs import built, output
from tuned_programs import FLAGS, LLD, compile_under, run, stored_bytes, with_rules

from compiler_opt.compiler import server
from compiler_opt.llvm.process import DEFAULT_LIMITS
from compiler_opt.problems.inlining.runner import CompilationRunner

NARROW = with_rules("* option narrow-switches")
_CASES = 30


def switching(folder, attribute="", first=""):
    """The second switch is in a loop, from which its table's address may be hoisted."""
    cases = "".join(f'case {n}: printf("{n}:%d ", x * {n + 2}); break;' for n in range(_CASES))
    (source := folder / "a.cpp").write_text(f"""
        extern "C" int printf(const char *, ...);
        volatile int cell;
        {attribute} __attribute__((noinline)) void once(int x) {{
          {first} switch (x) {{ {cases} default: throw x; }}
          printf("%d\\n", x);
        }}
        int main() {{
          for (int x = -1; x <= {_CASES}; x++) {{
            try {{ once(x); }} catch (int) {{ printf("none\\n"); }}
            switch (x) {{ {cases} }}
          }}
        }}
    """)
    return source


def linked(toolchain, path, *flags):
    run(toolchain.clang, "--driver-mode=g++", *LLD, *flags, path, "-o", path.with_suffix(""))
    return path.with_suffix("")


@pytest.mark.parametrize(
    ("flags", "attribute", "bytes_a_case"),
    [
        ([], "", 2),
        ([], "inline", 2),
        (["-g", "-fcf-protection"], "", 2),
        (["-fno-function-sections", "-fno-data-sections"], "", 2),
        (["-fno-pic"], "", 6),
        (["-fno-pic", "-fcf-protection"], "", 6),
    ],
)
def test_each_case_is_reached_through_a_smaller_table(
    llvm22, flags, attribute, bytes_a_case, tmp_path
):
    source, binaries = switching(tmp_path, attribute), []
    for name, policy in ("stock.o", None), ("ruled.o", NARROW):
        content = compile_under(policy, llvm22, source, *flags, "-mllvm", "-verify-machineinstrs")
        (tmp_path / name).write_bytes(content)
        binaries.append(linked(llvm22, tmp_path / name, *["-no-pie"] * ("-fno-pic" in flags)))
    stock, ruled = binaries
    assert run(ruled) == run(stock)
    # Both tables shrink, less what each jump and its padding grow by.
    assert stored_bytes(stock) - stored_bytes(ruled) >= 2 * (_CASES * bytes_a_case - 16)


def test_another_assembler_takes_the_table(llvm22, tmp_path):
    source, request = switching(tmp_path), CompilationRunner.create(llvm22).request(NARROW)
    command = server.compiler_command(llvm22, [*FLAGS, "-fno-integrated-as", "-S", str(source)])
    (listing := tmp_path / "a.s").write_bytes(server.run_once(command, request, DEFAULT_LIMITS)[0])
    assert listing.read_text().count("\t.short\t.Lcase") == 2 * _CASES
    run("as", listing, "-o", tmp_path / "a.o")
    expected = output(built(None, llvm22, source, "x86-64"), "x86-64")
    assert run(linked(llvm22, tmp_path / "a.o")) == expected


@pytest.mark.parametrize(
    "changes",
    [
        {"first": "".join(f"cell = {n};" for n in range(7000))},
        {"first": 'asm volatile(".fill 70000, 1, 0x90");'},
        {"attribute": '__attribute__((section(".ram")))'},
    ],
    ids=["long", "assembly", "placed"],
)
def test_a_table_stays_if_its_cases_may_be_far_or_are_placed(llvm22, changes, tmp_path):
    source = switching(tmp_path, **changes)
    stock, ruled = (built(policy, llvm22, source, "x86-64") for policy in (None, NARROW))
    assert output(ruled, "x86-64") == output(stock, "x86-64")
    relocations = run("llvm-objdump-22", "-r", ruled.with_suffix(".o"))
    assert "[.rodata._Z4oncei]" in relocations and "[.rodata.main]" not in relocations
