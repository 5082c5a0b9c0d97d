"""The option `near-addresses`, in AArch64 links that are small and that are not."""

import json
import re

import pytest
from linux_programs import TARGETS, built, built_with_lto, instructions, output
from tuned_programs import FLAGS, Built, run, stored_bytes, with_rules

NEAR = with_rules("* option near-addresses")
_MEGABYTE = 1 << 20

_PRINTING = r"""
int printf(const char *, ...);
static char buffer[BUFFER] = "variable";
extern const char other[];
int main(int count, char **words) { buffer[count] = 'A'; printf("%s!\n", buffer); return EXTRA; }
"""
_OTHER = f'.section .rodata.other,"a"\n.globl other\nother: .zero {_MEGABYTE}\n'


def near_addresses(llvm22, folder, *more, buffer=16, extra="0", text=""):
    """Returns how many of main's addresses take one instruction, and no padding."""
    (source := folder / "a.c").write_text(_PRINTING + text)
    defines = [f"-DBUFFER={buffer}", f"-DEXTRA={extra}"]
    binary = built_with_lto(NEAR, llvm22, source, "aarch64", *defines, *more)
    assert output(binary, "aarch64") == "vAriable!\n"
    return len(re.findall(r"(?<!nop)\n\s+adr\t", instructions(binary, "main")))


def test_a_small_program_reaches_its_constants_and_variables_with_one_instruction(llvm22, tmp_path):
    assert near_addresses(llvm22, tmp_path) == 2
    stock = built_with_lto(None, llvm22, tmp_path / "a.c", "aarch64", "-DBUFFER=16", "-DEXTRA=0")
    assert stored_bytes(stock) - stored_bytes(tmp_path / "ruled") == 8


def test_large_variables_leave_only_the_constants_near(llvm22, tmp_path):
    assert near_addresses(llvm22, tmp_path, buffer=_MEGABYTE) == 1


@pytest.mark.parametrize(
    "text", [f"const char other[{_MEGABYTE}] = {{1}};", f"__asm__({json.dumps(_OTHER)});"]
)
def test_a_megabyte_of_its_own_leaves_nothing_near(llvm22, text, tmp_path):
    assert near_addresses(llvm22, tmp_path, extra="other[count]", text=text) == 0


@pytest.mark.parametrize(
    "inputs", [["other.o"], ["-L.", "-lother"], ["-Wl,@words"], ["parts.txt"], ["thin.o"]]
)
def test_a_megabyte_is_noticed_however_it_comes_into_the_link(llvm22, inputs, tmp_path):
    (tmp_path / "other.s").write_text(_OTHER)
    (tmp_path / "thin.c").write_text(f"const char other[{_MEGABYTE}] = {{1}};")
    clang = [llvm22.clang, TARGETS["aarch64"].flags[0], "-c"]
    run(*clang, "-flto=thin", "other.s", "thin.c", cwd=tmp_path)
    run("llvm-ar-22", "rc", "libother.a", "other.o", cwd=tmp_path)
    (tmp_path / "words").write_text("-L . --library=other")
    (tmp_path / "parts.txt").write_text("GROUP ( libother.a )")
    assert near_addresses(llvm22, tmp_path, *inputs, extra="other[count]") == 0


@pytest.mark.parametrize(
    "flag",
    ["-Wl,--section-start=.text=0x400000", "-Wl,-Ttext=0x400000", "-Wl,-z,max-page-size=0x200000"],
)
def test_an_option_that_moves_sections_apart_leaves_nothing_near(llvm22, flag, tmp_path):
    assert near_addresses(llvm22, tmp_path, flag) == 0


def test_the_link_that_a_search_replays_comes_to_the_size_of_the_real_one(llvm22, saved, tmp_path):
    sources = {"a.c": _PRINTING.replace("BUFFER", "16").replace("EXTRA", "0")}
    project = Built(tmp_path, llvm22, sources, [*FLAGS, *TARGETS["aarch64"].flags, "-flto"])
    tuned = project.tune(tmp_path / "run", policy_path=saved(NEAR), decisions=["registers"])
    assert tuned.best.cost == stored_bytes(project.app) - 8


def test_a_compile_cannot_tell_how_large_its_link_will_be(llvm22, tmp_path):
    (source := tmp_path / "a.c").write_text(_PRINTING)
    flags = ["-DBUFFER=16", "-DEXTRA=0"]
    stock, ruled = (built(each, llvm22, source, "aarch64", *flags) for each in (None, NEAR))
    assert ruled.read_bytes() == stock.read_bytes()
