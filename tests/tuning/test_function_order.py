"""The option `order-functions`, in programs that run on each target."""

import re

import pytest
from linux_programs import built_with_lto, instructions, output, symbols
from tuned_programs import run, with_rules

ORDERED = with_rules("* option order-functions")

# In the source, each jump passes over more code than a short one reaches.
_JUMPING = r"""
int printf(const char *, ...);
#define KEPT __attribute__((noinline))
volatile int port;
#define TEN(x) x x x x x x x x x x
ATTRIBUTE KEPT int target(int x) { return printf("%d\n", x) + 1; }
KEPT void filler(void) { TEN(TEN(TEN(port++;))) }
KEPT int first(int x) { return target(x + 1); }
KEPT int second(int x) { return target(x * x * x); }
KEPT int twin(int x) { return target(x - 7); }
KEPT int other_twin(int x) { return target(x - 7); }
int (*volatile all[])(int) = {target, first, second, twin, other_twin};
int main(void) { filler(); for (int i = 0; i < 5; i++) all[i](port); }
"""


def jumping(policy, llvm22, folder, target, attribute=""):
    (source := folder / "a.c").write_text(_JUMPING.replace("ATTRIBUTE", attribute))
    return built_with_lto(policy, llvm22, source, target)


def sizes(binary):
    rows = re.findall(r"^\w+ (\w+) t (\w+)$", run("llvm-nm-22", "-S", binary), re.MULTILINE)
    return {name: int(size, 16) for size, name in rows}


@pytest.mark.parametrize(
    ("target", "dropped", "shortened"),
    [("x86-64", 5, 3), ("aarch64", 4, 0), ("thumb-2", 4, 2), ("riscv64", 4, 2)],
)
def test_one_jump_is_left_out_and_the_next_is_short(llvm22, target, dropped, shortened, tmp_path):
    stock, ruled = (jumping(each, llvm22, tmp_path, target) for each in (None, ORDERED))
    assert output(ruled, target) == output(stock, target)
    before, after = sizes(stock), sizes(ruled)
    assert [before[name] - after[name] for name in ("first", "second")] == [dropped, shortened]


def test_a_linker_still_folds_equal_functions(llvm22, tmp_path):
    listing = symbols(jumping(ORDERED, llvm22, tmp_path, "aarch64"))
    first, second = re.findall(r"(\w+) t \w*twin", listing)
    assert first == second


@pytest.mark.parametrize(
    "attribute", ["hot", "used", 'section(".ram")', "aligned(64)", 'target("arm")']
)
def test_nothing_runs_on_into_a_function_that_needs_its_own_start(llvm22, attribute, tmp_path):
    ruled = jumping(ORDERED, llvm22, tmp_path, "thumb-2", f"__attribute__(({attribute}))")
    assert re.search(r"\tb(\.w|lx?)?\t.*target", instructions(ruled, "first"))
    assert output(ruled, "thumb-2") == "1000\n1001\n1000000000\n993\n993\n"
