"""The option `narrow-tables`. test_relative_tables.py has the ways to lose sight of a table."""

import random
import re

import pytest
from linux_programs import built, output
from tuned_programs import compile_under, run, with_rules

NARROW = with_rules("* option narrow-tables")
_COUNT = 40
# A type, the least and the most of its numbers, and the bytes that each then takes.
_TABLES = [
    ("int", 0, 255, 1),
    ("int", -128, 127, 1),
    ("int", -1, 128, 2),
    ("int", 0, 65535, 2),
    ("int", -1, 32768, 4),
    ("short", -128, 0, 1),
    ("unsigned short", 0, 256, 2),
    ("unsigned", 2**32 - 100, 2**32 - 1, 1),
    ("long long", -(2**31), 5, 4),
    ("unsigned long long", 0, 2**32 - 1, 4),
    ("long long", 0, 2**32, 8),
]


@pytest.mark.parametrize("target", ["x86-64", "thumb-2"])
def test_each_table_takes_the_narrowest_type_and_reads_the_same(each_llvm, target, tmp_path):
    rng, text, reads, printed = random.Random(0), "int printf(const char *, ...);", "", []
    for number, (kind, least, most, _) in enumerate(_TABLES):
        entries = [least, most, *(rng.randint(least, most) for _ in range(_COUNT - 2))]
        text += f"static const {kind} table_{number}[] = {{{', '.join(map(str, entries))}}};\n"
        reads += f'for (i = 0; i < {_COUNT}; i++) printf("%lld ", (long long)table_{number}[i]);\n'
        printed += entries
    (source := tmp_path / "a.c").write_text(f"{text} volatile int i; int main(void) {{ {reads} }}")
    binary = built(NARROW, each_llvm, source, target)
    assert list(map(int, output(binary, target).split())) == printed
    found = re.findall(r"(\w+) r table_(\d+)", run("llvm-nm-22", "-S", binary))
    widths = {int(number): int(size, 16) // _COUNT for size, number in found}
    assert widths == {number: table[-1] for number, table in enumerate(_TABLES)}


_TABLE = "int table[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}"


@pytest.mark.parametrize(
    "text",
    [
        f"const {_TABLE}; int f(int i) {{ return table[i]; }}",
        f"static {_TABLE}; int f(int i) {{ return table[i]++; }}",
        f"static const {_TABLE}; int f(int i) {{ return table[i] + ((char *)table)[i]; }}",
        f"static const {_TABLE}; int f(int i) {{ return *(int *)((char *)table + i); }}",
        f'static const {_TABLE}; int f(int i) {{ return table[i]; }} __asm__(".quad table");',
        f"static const volatile {_TABLE}; int f(int i) {{ return table[i]; }}",
    ],
)
def test_a_table_stays_unless_it_is_only_read_by_whole_entries(llvm22, text, tmp_path):
    (source := tmp_path / "a.c").write_text(text)
    assert compile_under(NARROW, llvm22, source) == compile_under(None, llvm22, source)
