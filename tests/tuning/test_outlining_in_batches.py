"""A preset outlines and orders a large x86-64 module in batches, which are emitted one by one."""

import dataclasses
import re

import pytest
from linux_programs import built, instructions, output
from tuned_programs import run, with_rules

WHOLE = with_rules("* option outline", "* option order-functions")
PRESET = dataclasses.replace(with_rules(), presets={"x86-64": WHOLE.rules.named})
_PARTS = 3

# A part's `use` has calls that others have too, and its `rare` one that is once in each part.
_PART = r"""
KEPT void use_$(long x) {
  risk(11111, 22222, 33333, x); Noisy noisy{$}; risk(11111, 22222, 33333, -x);
  risk(11111, 22222, 33333, x + $);
}
KEPT static int last_$(int x) { return printf("%d ", x + $); }
KEPT int jump_$(int x) {
  static void *const places[] = {&&even, &&odd};
  goto *places[x & 1];
  even: return last_$(x);
  odd: return last_$(x * 3);
}
extern "C" int alias_$(int) __attribute__((alias("_Z6jump_$i")));
KEPT long rare_$(long x) { risk(44444, 55555, 66666, x); return $; }
void filler_$(long x) { FILLER }
"""
_START = r"""
extern "C" int printf(const char *, ...);
#define KEPT __attribute__((noinline))
struct Noisy { int value; KEPT ~Noisy() { printf("~%d ", value); } };
int countdown;
KEPT void risk(long a, long b, long c, long d) { if (!countdown--) throw a + b + c + d; }
KEPT long first(long x) { risk(44444, 55555, 66666, x); risk(44444, 55555, 66666, x); return 7; }
"""
# The instructions fill a batch, and take next to no time to compile.
_FILLER = '__builtin_annotation((int)x, "");' * 40_001


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    parts = [_PART.replace("$", str(n)) for n in range(_PARTS)]
    parts = [part.replace("FILLER", _FILLER * (part != parts[-1])) for part in parts]
    calls = "".join(f"use_{n}(i); alias_{n}(i); rare_{n}(i);" for n in range(_PARTS))
    end = f"""int main() {{ for (int i = 0; i < 16; i++)
        try {{ countdown = i; first(i); {calls} }}
        catch (long sum) {{ printf("%ld\\n", sum); }} }}"""
    (path := tmp_path_factory.mktemp("large") / "a.cpp").write_text(_START + "".join(parts) + end)
    return path


@pytest.fixture(scope="module")
def expected(llvm22, source):
    return output(built(None, llvm22, source, "x86-64"), "x86-64")


def emitted(binary):
    """Returns the functions in the order of the object, with a routine as an empty name."""
    listing = run("llvm-objdump-22", "-d", binary.with_suffix(".o"))
    names = re.findall(r"^\w+ <(\w+)>:$", listing, re.MULTILINE)
    return ["" if name.startswith("OUTLINED") else name for name in names]


def test_later_batches_share_the_routines_of_earlier_ones(llvm22, source, expected):
    binary = built(PRESET, llvm22, source, "x86-64", "-mllvm", "-verify-machineinstrs")
    assert output(binary, "x86-64") == expected
    order = emitted(binary)
    assert order.index("") < order.index("_Z5use_1l")
    called = [re.findall(r"<(OUTLINED\w+)>", instructions(binary, f"_Z6rare_{n}l")) for n in (0, 2)]
    assert called[0] == called[1] != []


def test_a_rule_of_its_own_takes_the_whole_module_at_once(llvm22, source, expected):
    binary = built(WHOLE, llvm22, source, "x86-64")
    assert output(binary, "x86-64") == expected
    order = emitted(binary)
    assert order.index("") > order.index("main")


@pytest.mark.parametrize(
    "flags", [["-g"], ["-mllvm", "-enable-machine-outliner=always"], ["-mretpoline"]], ids=str
)
def test_batches_go_with_what_else_code_generation_does(llvm22, source, expected, flags):
    assert output(built(PRESET, llvm22, source, "x86-64", *flags), "x86-64") == expected
