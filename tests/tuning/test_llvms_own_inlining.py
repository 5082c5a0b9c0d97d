"""Programs that work only as LLVM inlines them get its answers, whatever the policy says."""

import dataclasses

import pytest
from inlining_programs import constant_policy
from tuned_programs import compile_under, run, with_rules

from compiler_opt.policy.policy import Policy

_PRINTF = "int printf(const char *, ...); volatile int cell = 3;\n"
_LARGE = 'for (int i = 0; i < cell; i++) printf("%d %d\\n", i * x, cell ^ i); return x + cell;'


def always(inline):
    return constant_policy(Policy().spec, inline)


def built(policy, toolchain, folder, text, *flags):
    (folder / "a.c").write_text(_PRINTF + text)
    (folder / "a.o").write_bytes(compile_under(policy, toolchain, folder / "a.c", "-Os", *flags))
    return folder / "a.o"


@pytest.mark.parametrize(
    "text",
    [
        # C's `inline` defines no function.
        "inline int twice(int x) { return 2 * x; }\n"
        "static int wrapped(int x) { return twice(x); }\n"
        'int main(void) { printf("%d", wrapped(cell)); }',
        "void no_such_width(void);\n"
        "static inline int load(int width) { if (width != 4) no_such_width(); return cell; }\n"
        "static inline int wrapped(int width) { return load(width); }\n"
        'int main(int n) { printf("%d", wrapped(4) + (n ? load(2 * 2) : wrapped(8 / 2))); }',
    ],
    ids=["inline-definition", "link-assertion"],
)
def test_a_policy_that_never_inlines_still_links(each_llvm, text, tmp_path):
    content = built(always(False), each_llvm, tmp_path, text, "-w")
    run(each_llvm.clang, content, "-o", tmp_path / "app")
    assert run(tmp_path / "app") == "6"


def test_a_librarys_exported_function_can_still_be_replaced(llvm22, tmp_path):
    text = f"int hook(int x) {{ {_LARGE} }} int call(void) {{ return hook(1) + 1; }}"
    content = built(always(True), llvm22, tmp_path, text, "-fPIC")
    run(llvm22.clang, "-shared", content, "-o", tmp_path / "a.so")
    (tmp_path / "main.c").write_text(
        _PRINTF
        + 'int call(void); int hook(int x) { return 41; } int main() { printf("%d", call()); }'
    )
    run(llvm22.clang, tmp_path / "main.c", tmp_path / "a.so", "-o", tmp_path / "app")
    assert run(tmp_path / "app") == "42"


@pytest.mark.parametrize(("attribute", "is_inlined"), [("", True), ("no_stack_protector", False)])
def test_a_buffer_is_not_inlined_out_of_its_stack_protector(
    llvm22, attribute, is_inlined, tmp_path
):
    text = f"""static int fill(int x) {{ char line[16]; printf(line); {_LARGE} }}
    __attribute__(({attribute})) int both(void) {{ return fill(1) + fill(cell); }}"""
    content = built(always(True), llvm22, tmp_path, text, "-fstack-protector-strong", "-w")
    symbols = run("llvm-nm-22", content)
    assert ("fill" not in symbols, "__stack_chk_fail" in symbols) == (is_inlined, True)


def test_freestanding_code_gains_no_call_to_a_run_time_library(llvm22, tmp_path):
    text = """static long long scaled(long long x, int by) { return x / by; }
    static double one(void) { return 1; }
    int both(long long x) { return scaled(x, 1) + (one() == 1); }"""
    policy = dataclasses.replace(always(False), rules=with_rules("* placement default").rules)
    content = built(policy, llvm22, tmp_path, text, "--target=riscv32-none-elf")
    assert run("llvm-nm-22", "--undefined-only", content) == ""
