"""The option `pin-arguments`, in programs that run. The conformance suite has the odd frames."""

import re

import pytest
from linux_programs import TARGETS, built, instructions, output
from rewriting_policies import PIN_PARTS, labels, making, sizes
from tuned_programs import compile_under, run, stored_bytes, with_rules

PINNED = with_rules("* option pin-arguments")

_HANDING_ON = r"""
extern "C" int printf(const char *, ...);
#define KEPT __attribute__((noinline))
struct Context { long total, limit; };
LINKAGE KEPT void add(Context *c, long amount) {
  printf("%ld ", c->total += amount);
  if (c->total > c->limit) throw c->total;
  printf("%ld ", ++c->total);
}
CALLER KEPT static void spend(Context *c) { add(c, 1); add(c, 2); add(c, 3); add(c, 4); add(c, 5); }
KEPT static long guard(Context *c) {
  try { spend(c); add(c, 6); spend(c); } catch (long total) { c->limit += 99; add(c, total); }
  return c->total;
}
int main(int count, char **) {
  for (long limit = count; limit < 70; limit += 9) {
    Context own = {0, limit}, other = {5, limit};
    printf("%ld\n", guard(&own) + guard(&other));
  }
}
"""


def handing_on(folder, linkage="static", caller="", more=""):
    text = _HANDING_ON.replace("LINKAGE", linkage).replace("CALLER", caller)
    (source := folder / "a.cpp").write_text(text + more)
    return source


@pytest.mark.parametrize("target", ["x86-64", "aarch64", "thumb-2"])
def test_a_context_is_handed_on_with_no_copy_and_outlasts_an_exception(llvm22, target, tmp_path):
    source = handing_on(tmp_path)
    stock, ruled = (built(each, llvm22, source, target, "-mno-outline") for each in (None, PINNED))
    assert output(ruled, target) == output(stock, target)
    assert stored_bytes(ruled) < stored_bytes(stock)
    copy = r"movq\t%r\w+, %r|mov\t[xr]0, [xr]\d"
    assert re.search(copy, instructions(stock, "_ZL5spendP7Context"))
    assert not re.search(copy, instructions(ruled, "_ZL5spendP7Context"))


_STORING = r"""
int printf(const char *, ...);
#define KEPT __attribute__((noinline))
KEPT static void set(int *p, int a, int b, int c) { p[0] = a; p[1] = b; p[2] = c; }
KEPT static void show(int *p) { printf("%d %d %d\n", p[0], p[1], p[2]); }
KEPT static void run(int *p, int n) {
  set(p, n, n + 1, 7); show(p); set(p, 4, n, 9); show(p); printf("%d\n", *p);
}
int main(int count, char **words) { int cells[12] = {0}; run(cells + count, count); }
"""


@pytest.mark.parametrize("target", ["x86-64", "aarch64", "thumb-2"])
def test_a_function_that_is_done_with_its_pointer_still_preserves_it(llvm22, target, tmp_path):
    (source := tmp_path / "a.c").write_text(_STORING)
    assert output(built(PINNED, llvm22, source, target), target) == "1 2 7\n4 1 9\n4\n"


_ONE_CALLER = r"""
int printf(const char *, ...);
__attribute__((noinline)) static void add(long *p, long n) { printf("%ld ", *p += n); ++*p; }
void spend(long *p) { add(p, 1); add(p, 2); add(p, 3); add(p, 4); add(p, 5); *p = 0; }
"""


@pytest.mark.parametrize("target", ["x86-64", "aarch64", "thumb-2"])
def test_the_network_decides_a_pin_whose_labels_are_what_each_function_saves(
    llvm22, target, tmp_path
):
    (source := tmp_path / "a.c").write_text(_ONE_CALLER)
    flags = *TARGETS[target].flags, "-mno-outline"
    policies = [making(PIN_PARTS, "* option pin-arguments", pays=each) for each in (False, True)]
    before, after = (sizes(compile_under(each, llvm22, source, *flags)) for each in policies)
    assert before == sizes(compile_under(None, llvm22, source, *flags))
    assert sum(after.values()) < sum(before.values())
    # One is of making the pin, and the other of sparing it.
    for policy in policies:
        rows = labels(llvm22, source, *flags, policy=policy)
        for part, name in zip(PIN_PARTS, ("add", "spend"), strict=True):
            saved = rows.savings[rows.actions == rows.spec.actions.index(part)]
            assert saved.tolist() == [before[name] - after[name]]


def is_pinned(llvm22, source, target, *flags):
    """A debugger is told not to call such a function."""
    path = source.with_suffix(".o")
    path.write_bytes(compile_under(PINNED, llvm22, source, *TARGETS[target].flags, "-g", *flags))
    return "DW_CC_nocall" in run("llvm-dwarfdump-22", "--name=add", path)


def test_a_debugger_finds_the_pointer_where_it_is_passed(llvm22, tmp_path):
    assert is_pinned(llvm22, handing_on(tmp_path), "thumb-2")
    described = run("llvm-dwarfdump-22", "--name=add", "--show-children", tmp_path / "a.o")
    assert re.search(r"DW_AT_location[^A]*?DW_OP_reg\d+ (\w+)", described)[1] == "R5"


@pytest.mark.parametrize(
    ("target", "changes", "flags"),
    [
        ("x86-64", {"linkage": ""}, []),
        ("x86-64", {"linkage": "static __attribute__((used))"}, []),
        ("x86-64", {"more": "auto *pointer = add;"}, []),
        ("x86-64", {"more": 'asm("entry: jmp _ZL3addP7Contextl");'}, []),
        ("x86-64", {"caller": "__attribute__((hot))"}, []),
        ("x86-64", {"caller": '__attribute__((section(".ram")))'}, []),
        ("aarch64", {}, ["-ffixed-x20"]),
        ("thumb-2", {}, ["-marm"]),
        ("thumb-2", {}, ["--target=thumbv6m-none-eabi", "-march=armv6-m"]),
    ],
)
def test_a_function_keeps_its_convention_if_a_caller_cannot_follow(
    llvm22, target, changes, flags, tmp_path
):
    assert not is_pinned(llvm22, handing_on(tmp_path, **changes), target, *flags)
