"""`compiler-opt superoptimize`, and the file that it writes."""

import json
import math
import subprocess
from pathlib import Path

import pytest

from compiler_opt.problems import superopt
from compiler_opt.problems.superopt.cost import parse_cost
from compiler_opt.problems.superopt.job import InputFile
from compiler_opt.problems.superopt.lowering import parse_program
from compiler_opt.problems.superopt.program import format_body
from compiler_opt.problems.superopt.registers import parse_set
from compiler_opt.problems.superopt.rewrite import superoptimize
from compiler_opt.problems.superopt.search import SearchConfig
from compiler_opt.problems.superopt.source import Source

LIBRARY = """
static int calls;
unsigned lowest(unsigned x) { unsigned below = x - 1; return x & ~below; }
int counted(unsigned x) { return lowest(x) + ++calls; }
"""
MAIN = """
#include <stdio.h>
unsigned lowest(unsigned); int counted(unsigned);
int main(void) { printf("%u %u %d", lowest(40), lowest(0), counted(48)); }
"""


def link_and_run(compiler, folder, main=MAIN):
    (folder / "main.c").write_text(main)
    subprocess.run([compiler, "main.c", "out/rewrite.s"], cwd=folder, check=True)
    return subprocess.run(folder / "a.out", capture_output=True, text=True, check=True).stdout


def test_c_becomes_a_proved_rewrite_that_links_in_its_place(cli, tmp_path):
    (tmp_path / "library.c").write_text(LIBRARY)
    words = "--input=library.c --function=lowest --cpu=x86-64-v3 --cflags=-O0 --output_dir=out"
    shown = cli(
        "superoptimize", *words.split(), "--max_proposals=3e5", "--time_budget=999", cwd=tmp_path
    ).stdout
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert (results["verdict"], results["improved"], results["unproved"]) == ("proved", True, None)
    assert (results["def_in"], results["live_out"]) == ("{ %edi }", "{ %eax }")
    after, before = results["after"], results["before"]
    assert (after["instructions"], after["bytes"], after["latency"]) == (2, 6, 2)
    assert (before["instructions"], before["bytes"], before["latency"]) == (12, 29, 28)
    assert ["bytes", "29", "bytes", "6"] in [line.split() for line in shown.splitlines()]
    assert "blsi" in shown
    assert link_and_run("gcc", tmp_path) == "8 0 17"


def test_gcc_assembly_with_debug_information_still_assembles(cli, tmp_path):
    (tmp_path / "library.c").write_text(LIBRARY)
    subprocess.run(["gcc", "-S", "-g", "-fcf-protection", "library.c"], cwd=tmp_path, check=True)
    words = "--input=library.s --function=lowest --cost=binsize --output_dir=out --time_budget=999"
    sets = "--def_in={ %edi }", "--live_out={ %eax }"
    cli("superoptimize", *words.split(), *sets, "--max_proposals=3e5", cwd=tmp_path)
    after = json.loads((tmp_path / "out/results.json").read_text())["after"]
    assert after["listing"][0] == "endbr64"
    assert after["bytes"] <= 11
    assert link_and_run("gcc", tmp_path) == "8 0 17"


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--function=f", "loop.s:3: This jump makes a loop"),
        ("--cost=size +* 2", "    size +* 2\n          ^"),
        ("--cpu=skylak", "does not know the x86-64 CPU 'skylak'"),
        ("--live_out={ %eaz }", "%eaz in --live_out"),
    ],
)
def test_bad_input_is_one_message_and_writes_nothing(cli, tmp_path, flag, complaint):
    (tmp_path / "loop.s").write_text("f:\n\tdecl %edi\n\tjne f\n\tret\n")
    result = cli(
        "superoptimize", "--input=loop.s", "--output_dir=out", flag, ok=False, cwd=tmp_path
    )
    assert complaint in result.stderr
    assert not (tmp_path / "out").exists()


def test_only_a_proved_rewrite_replaces_the_input_by_default(llvm22, tmp_path):
    kernels = Path(superopt.__file__).with_name("kernels.c")
    job = InputFile(llvm22, kernels, "x86-64-v3", ["-O2"]).job("p23")
    config = SearchConfig(math.inf, 600_000, proof_effort=20)
    cautious, bold = (
        superoptimize(llvm22, job, parse_cost("size"), config, b) for b in (False, True)
    )
    cautious.save(tmp_path / "cautious")
    bold.save(tmp_path / "bold")
    kept, used = (
        json.loads((tmp_path / n / "results.json").read_text()) for n in ("cautious", "bold")
    )
    assert (kept["verdict"], kept["improved"], kept["unproved"]["verdict"]) == (
        "proved",
        False,
        "tested",
    )
    assert (used["verdict"], used["after"]["instructions"]) == ("tested", 2)
    written = [(tmp_path / n / "rewrite.s").read_text() for n in ("cautious", "bold")]
    assert written[0] == "\n".join(job.function.source.lines)
    assert Source(written[1], "").function("p23").listing() == ["popcntl %edi, %eax", "ret"]


def test_code_that_cannot_be_bettered_comes_back_unchanged(llvm22, tmp_path):
    text = "f:\tmovl %edi, %eax  # As short as it gets.\n\tret\n"
    (tmp_path / "f.s").write_text(text)
    job = InputFile(llvm22, tmp_path / "f.s").job(None, parse_set("edi"), parse_set("eax"))
    superoptimize(llvm22, job, parse_cost("size"), SearchConfig(math.inf, 50_000)).save(tmp_path)
    assert (tmp_path / "rewrite.s").read_text() == text


def test_a_switch_and_a_changed_stack_argument_are_valid_c(llvm22, tmp_path):
    parameters = "int a, int b, int c, int d, int e, int f, int g, char h"
    cases = " ".join(f"case {n}: return {x} + g;" for n, x in enumerate("bcdeh"))
    (tmp_path / "f.c").write_text(
        f"int pick({parameters}) {{ g += f; switch (a) {{{cases}}} return g; }}"
    )
    job = InputFile(llvm22, tmp_path / "f.c", cflags=["-O0"]).job()
    rewrite = superoptimize(llvm22, job, parse_cost("size"), SearchConfig(math.inf, 40_000))
    assert rewrite.after.instructions < rewrite.before.instructions
    rewrite.save(tmp_path / "out")
    main = f"""
    #include <stdio.h>
    int pick({parameters});
    int main(void) {{ for (int a = 0; a < 6; ++a) printf("%d ", pick(a, 1, 2, 3, 4, 10, 20, -5)); }}
    """
    assert link_and_run("gcc", tmp_path, main) == "31 32 33 34 25 30 "


def test_slots_get_a_frame_where_no_red_zone_covers_them():
    program = parse_program("movl %edi, -8(%rsp); js 1f; ret; 1: movl -8(%rsp), %eax")
    lines = format_body(program, red_zone=False, unwind=True)
    assert " ".join(" ".join(lines).split()) == (
        "leaq -8(%rsp), %rsp .cfi_adjust_cfa_offset 8 movl %edi, (%rsp) js .L0 jmp .Lexit "
        ".L0: movl (%rsp), %eax .Lexit: leaq 8(%rsp), %rsp .cfi_adjust_cfa_offset -8 ret"
    )
