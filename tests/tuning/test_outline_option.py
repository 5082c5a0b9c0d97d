"""The option `outline`, in programs that run on each target."""

import re

import pytest
from linux_programs import TARGETS, built, output, symbols
from tuned_programs import code_of, compile_under, run, stored_bytes, with_rules

OUTLINE = with_rules("* option outline")
_ROUTINE = "OUTLINED_FUNCTION_SHARED"

# Each call has one argument of its own among those that repeat. `cell` may be `cells`, so the
# accesses around the calls must keep their order.
_REPEATING = r"""
#include <stdio.h>
#define KEPT __attribute__((noinline))
long cells[8] = {1, 2, 3, 4, 5, 6, 7, 8};
KEPT long show(long a, long b, long *c, long d, long e, long f) {
  printf("%ld %ld %ld %ld %ld %ld\n", a, b, *c, d, e, f);
  return ++*c + a;
}
#define DEFINE(n) ATTRIBUTE KEPT long use_##n(long *cell, long x) { \
  long local[3] = {x, n, x * n}; \
  long first = show(1000, n, local + 1, 77777, -3, 123456); \
  long before = cells[0]; *cell = n; cells[1] = 99; \
  return first + show(before, cells[0], local + 2, 55555, x, n) + local[1] + local[2]; }
#define EACH(f) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12)
EACH(DEFINE)
#define NAME(n) use_##n,
long (*volatile uses[])(long *, long) = {EACH(NAME)};
int main(void) {
  for (int i = 0; i < 12; i++) printf("%ld\n", uses[i](cells + i % 2, i));
}
"""


def repeating(folder, attribute=""):
    (source := folder / "a.c").write_text(_REPEATING.replace("ATTRIBUTE", attribute))
    return source


@pytest.mark.parametrize("target", TARGETS)
def test_outlined_code_is_smaller_and_prints_the_same(llvm22, target, tmp_path):
    source = repeating(tmp_path)
    stock, ruled = (built(policy, llvm22, source, target) for policy in (None, OUTLINE))
    assert _ROUTINE in symbols(ruled)
    assert stored_bytes(ruled) < stored_bytes(stock)
    assert output(ruled, target) == output(stock, target)


@pytest.mark.parametrize("target", TARGETS)
def test_debug_information_changes_no_routine(llvm22, target, tmp_path):
    source = repeating(tmp_path)
    # LLVM's own last scheduler and outliner heed the directives that -g adds.
    policy = with_rules("* option outline", "* skip postmisched,post-RA-sched")
    plain, debug = (
        code_of(compile_under(policy, llvm22, source, *TARGETS[target].flags, level))
        for level in ("-g0", "-g")
    )
    ours = [name for name in plain | debug if _ROUTINE in name or target == "x86-64"]
    assert ours and all(plain.get(name) == debug.get(name) for name in ours)


_THROWING = r"""
extern "C" int printf(const char *, ...);
#define KEPT __attribute__((noinline))
struct Noisy { int value; KEPT ~Noisy() { printf("~%d ", value); } };
int countdown;
KEPT void risk(long a, long b, long c, long d) { if (!countdown--) throw a + b + c + d; }
// The first call has no landing pad, though its function has a table of call sites.
#define DEFINE(n) KEPT void use_##n() { \
  risk(11111, 22222, 33333, n); Noisy noisy{n}; risk(11111, 22222, 33333, -n); }
DEFINE(1) DEFINE(2) DEFINE(3) DEFINE(4) DEFINE(5) DEFINE(6)
int main() {
  for (int i = 0; i < 12; i++)
    try {
      countdown = i;
      use_1(); use_2(); use_3(); use_4(); use_5(); use_6();
    } catch (long sum) { printf("%ld\n", sum); }
}
"""


@pytest.mark.parametrize("target", TARGETS)
def test_exceptions_pass_through_routines_that_have_no_unwind_entry(llvm22, target, tmp_path):
    (source := tmp_path / "a.cpp").write_text(_THROWING)
    stock, ruled = (built(policy, llvm22, source, target) for policy in (None, OUTLINE))
    assert output(ruled, target) == output(stock, target)
    starts = re.findall(rf"0*(\w+) t {_ROUTINE}", symbols(ruled))
    frames = run("llvm-dwarfdump-22", "--eh-frame", ruled)
    assert starts and not any(re.search(rf"pc=0*{start}\.", frames) for start in starts)


@pytest.mark.parametrize(
    ("target", "attribute", "flags"),
    [
        ("x86-64", '__attribute__((section(".ram")))', []),
        ("x86-64", "__attribute__((hot))", []),
        ("x86-64", "", ["-mllvm", "-enable-machine-outliner=never"]),
        ("x86-64", "", ["-mfunction-return=thunk-extern"]),
        ("x86-64", "", ["-mcmodel=large"]),
        ("aarch64", "", ["-mbranch-protection=standard"]),
        ("aarch64", "", ["-mfix-cortex-a53-835769"]),
        ("aarch64", "", ["-mno-outline"]),
        ("riscv64", "", ["-ffixed-x6"]),
    ],
)
def test_nothing_is_outlined_where_it_is_unsafe_or_unwanted(
    llvm22, target, attribute, flags, tmp_path
):
    source = repeating(tmp_path, attribute)
    content = compile_under(OUTLINE, llvm22, source, *TARGETS[target].flags, *flags)
    assert _ROUTINE.encode() not in content


@pytest.mark.parametrize(
    "flag", ["-mretpoline", "-mlvi-cfi", "-mspeculative-load-hardening", "-mseses"]
)
def test_x86_code_that_calls_through_a_thunk_builds_and_prints_the_same(llvm22, flag, tmp_path):
    source = repeating(tmp_path)
    flags = flag, "-fasynchronous-unwind-tables", "-g"
    stock, ruled = (built(policy, llvm22, source, "x86-64", *flags) for policy in (None, OUTLINE))
    before, after = (code_of(each.with_suffix(".o").read_bytes()) for each in (stock, ruled))
    (thunk,) = (name for name in before if name.endswith("_r11"))
    assert after[thunk] == before[thunk]
    assert output(ruled, "x86-64") == output(stock, "x86-64")


_CALL = "more(11111, 22222, 33333, NUMBER)"
_POPULAR = "void all(void) {" + "".join(f"f{n}(0);" * 24 for n in range(9)) + "}"


@pytest.mark.parametrize(
    ("body", "more", "is_outlined"),
    [
        (f"cell = {_CALL};", "", True),
        (f"cell = {_CALL};", _POPULAR, False),
        (f"while ({_CALL});", "", False),
        # This loop has two entries, and is seldom entered.
        (
            "if (__builtin_expect(x < 9, 1)) return; if (x & 1) goto odd;"
            f"even: if ({_CALL}) return; odd: if (cell) goto even; cell = x; if (cell) goto odd;",
            "",
            False,
        ),
    ],
    ids=["once", "popular", "loop", "cycle"],
)
def test_nothing_is_outlined_from_busy_code_on_x86(llvm22, body, more, is_outlined, tmp_path):
    text = "int more(long, long, long, long); volatile int cell;"
    for n in range(9):
        text += f"__attribute__((noinline)) void f{n}(int x) {{ {body} }}".replace("NUMBER", str(n))
    (source := tmp_path / "a.c").write_text(text + more)
    content = compile_under(OUTLINE, llvm22, source, *TARGETS["x86-64"].flags)
    assert (_ROUTINE.encode() in content) == is_outlined


def test_llvm_19_compiles_as_if_the_option_were_not_there(llvm19, tmp_path):
    source = repeating(tmp_path)
    assert compile_under(OUTLINE, llvm19, source) == compile_under(None, llvm19, source)
