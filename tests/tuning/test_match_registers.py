"""The option `match-registers`, in programs that run on each target."""

import itertools

import pytest
from linux_programs import TARGETS, built, output
from tuned_programs import code_of, compile_under, stored_bytes, with_rules

OUTLINE = with_rules("* option outline")
MATCH = with_rules("* option outline", "* option match-registers")


def shuffled(folder, attribute=""):
    """The functions differ in the order of their parameters, and so in their registers."""
    orders = list(itertools.permutations("abcd"))
    body = "show(a, b, c, 70001); show(b, d, a, 70002); show(d, c, b, 70003); show(c, a, d, 70004);"
    text = "int printf(const char *, ...); __attribute__((noinline)) void show(long a, long b, "
    text += 'long c, long d) { printf("%ld %ld %ld %ld\\n", a, b, c, d); }'
    for number, order in enumerate(orders):
        parameters = ", ".join(f"long {name}" for name in order)
        text += f"{attribute} __attribute__((noinline)) long f{number}({parameters})"
        text += f"{{ {body} return {number}; }}\n"
    calls = "".join(f"f{number}(n, n + 1, n + 2, n + 3);" for number in range(len(orders)))
    (source := folder / "a.c").write_text(f"{text} int main(int n, char **words) {{ {calls} }}")
    return source


@pytest.mark.parametrize("target", TARGETS)
def test_more_is_outlined_and_prints_the_same(llvm22, target, tmp_path):
    source = shuffled(tmp_path)
    before = stored_bytes(built(OUTLINE, llvm22, source, target))
    ruled = built(MATCH, llvm22, source, target, "-mllvm", "-verify-machineinstrs")
    assert stored_bytes(ruled) < before
    assert output(ruled, target) == output(built(None, llvm22, source, target), target)


def test_debug_information_changes_no_register(llvm22, tmp_path):
    source, flags = shuffled(tmp_path), TARGETS["x86-64"].flags
    plain, debug = (compile_under(MATCH, llvm22, source, *flags, g) for g in ("-g0", "-g"))
    assert code_of(plain) == code_of(debug)


def test_a_hot_function_keeps_its_registers(llvm22, tmp_path):
    source = shuffled(tmp_path, "__attribute__((hot))")
    policies = None, with_rules("* option match-registers")
    stock, ruled = (compile_under(p, llvm22, source, "-fno-function-sections") for p in policies)
    assert ruled == stock
