"""The option `merge-similar`, in programs that run. The conformance suite has more look-alikes."""

import re

import pytest
from linux_programs import TARGETS, built, built_with_lto, output, symbols
from tuned_programs import code_of, compile_under, run, stored_bytes, with_rules

MERGING = with_rules("* option merge-similar")

_ALIKE = r"""
extern "C" int printf(const char *, ...);
#define KEPT __attribute__((noinline))
struct Noisy { long value; KEPT ~Noisy() { printf("~%ld ", value); } };
KEPT long risk(long x) { if (x % 11 == 0) throw x; return x * 3; }
KEPT long twice(long x) noexcept { return printf("t") + 2 * x; }
KEPT long half(long x) noexcept { return printf("h") + x / 2; }
template <int Limit, long (*Step)(long) noexcept, int Tag = 0> ATTRIBUTE KEPT long work(long x) {
  Noisy noisy{x};
  for (long i = 0; i < Limit; i++) {
    x = x * 5 + (risk(x + i) >> 3) & 0xffff;
    if (x & 4) x ^= Step(x + i); else noisy.value -= printf("%ld %ld ", x * x, i << 2);
    for (long j = 1; j < (x & 63); j *= 3) noisy.value += printf("%lx:%ld ", j ^ x, noisy.value);
  }
  return x + noisy.value;
}
long (*volatile works[])(long) = {work<3, twice>, work<4, twice>, work<3, half>, work<3, half, 1>};
int main() {
  for (int i = 0; i < 24; i++)
    try { printf("%ld\n", works[i % 4](i)); } catch (long x) { printf("caught %ld\n", x); }
  printf("%d\n", works[2] != works[3]);
}
"""


def alike(folder, attribute="static"):
    (source := folder / "a.cpp").write_text(_ALIKE.replace("ATTRIBUTE", attribute))
    return source


@pytest.mark.parametrize("target", TARGETS)
def test_templates_share_a_body_keep_their_addresses_and_still_clean_up(llvm22, target, tmp_path):
    source = alike(tmp_path, "")
    stock, ruled = (
        built_with_lto(each, llvm22, source, target, "-Wl,--icf=none") for each in (None, MERGING)
    )
    assert output(ruled, target) == output(stock, target)
    assert output(ruled, target).endswith("\n1\n")
    assert symbols(ruled).count(".merged") == 1
    assert stored_bytes(ruled) < stored_bytes(stock) - 200


def test_equal_functions_that_are_only_called_become_one_and_so_do_their_callers(llvm22, tmp_path):
    (source := tmp_path / "a.c").write_text(
        "int puts(const char *); volatile int zero;\n"
        + "".join(
            f'__attribute__((noinline)) static int inner_{n}(void) {{ return puts("a") + zero; }}'
            f"__attribute__((noinline)) static int outer_{n}(void) {{ return inner_{n}() * 3; }}"
            for n in "ab"
        )
        + "int main(void) { return outer_a() - outer_b(); }"
    )
    assert sorted(code_of(compile_under(MERGING, llvm22, source))) == ["inner_a", "main", "outer_a"]
    assert output(built(MERGING, llvm22, source, "x86-64"), "x86-64") == "a\na\n"

    source.write_text(source.read_text() + '__asm__("entry: jmp outer_a; jmp outer_b");')
    assert "outer_b" in code_of(compile_under(MERGING, llvm22, source))


def test_a_merge_that_measures_no_smaller_is_not_made(llvm22, tmp_path):
    (source := tmp_path / "a.c").write_text(
        "int use(int);"
        + "".join(
            f"static int f{n}(int x) {{ return use(use(x + {n}) ^ {n + 2}) + {n + 4}; }}"
            for n in (1, 2)
        )
        + "void *both[] = {f1, f2};"
    )
    assert compile_under(MERGING, llvm22, source) == compile_under(None, llvm22, source)


@pytest.mark.parametrize(
    "attribute", ["", "__attribute__((hot)) static", '__attribute__((section(".ram"))) static']
)
def test_what_is_shared_with_other_files_hot_or_placed_is_not_merged(llvm22, attribute, tmp_path):
    assert b".merged" not in compile_under(MERGING, llvm22, alike(tmp_path, attribute))


def test_debug_information_changes_no_merge_and_stays_valid(llvm22, tmp_path):
    source = alike(tmp_path)
    plain, debug = (compile_under(MERGING, llvm22, source, level) for level in ("-g0", "-g"))
    assert code_of(plain) == code_of(debug) and b".merged" in debug
    binary = built(MERGING, llvm22, source, "x86-64", "-g")
    assert re.search("No errors", run("llvm-dwarfdump-22", "--verify", binary))
