"""Compilation databases become corpora that compile as their sources do."""

import json
import os
import shlex
import shutil
import subprocess

import pytest
from builds import (
    LIBRARY,
    capture,
    compile_corpus,
    copy_project,
    database,
    reasons,
    run,
    size,
    snapshot,
    write,
)

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.corpus.extract import extract_database
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.llvm.process import Limits

THROWS = """
#include <vector>
struct Guard { ~Guard(); };
int total(std::vector<int> values, int extra) {
  Guard guard;
  try { values.push_back(extra); } catch (...) { return -1; }
  return values.at(1);
}
"""


def native(tree, line):
    return run(*line.split(), "-o", "-", cwd=tree)


def test_a_module_compiles_to_the_object_that_its_source_does(tree, out, each_llvm):
    write(tree, {"b.cpp": THROWS})
    lines = [
        f"clang-{each_llvm.major} -Oz -fPIC -ffunction-sections -c a.c",
        f"clang++-{each_llvm.major} -Os -std=c++11 -c b.cpp",
    ]
    capture(database(tree, *lines), out)
    assert load_corpora(out)[0].clang == each_llvm.clang
    assert compile_corpus(out) == {"a.o": native(tree, lines[0]), "b.o": native(tree, lines[1])}


@pytest.mark.parametrize(
    "flags",
    [
        "--target=arm-none-eabi -mcpu=cortex-m4 -mfloat-abi=hard",
        "-target riscv32-unknown-elf -march=rv32imc -mabi=ilp32",
        "--target=arm64-apple-macos12",
        "-m32 -fno-pic",
    ],
)
def test_a_cross_build_keeps_its_target(tree, out, flags):
    line = f"clang-22 -Oz {flags} -c a.c"
    capture(database(tree, line), out)
    assert compile_corpus(out) == {"a.o": native(tree, line)}


def test_a_newer_clang_compiles_an_older_one_s_corpus(tree, out, llvm19, llvm22):
    extract_database(database(tree, "cc -Oz -c a.c"), out, llvm19, InlineExecutor())
    (corpus,) = load_corpora(out)
    assert corpus.clang == llvm19.clang
    assert size(run(llvm22.clang, *corpus.modules[0].arguments(), "-o", "-")) > 0


def test_side_outputs_are_written_neither_by_capture_nor_later(tree, out):
    flags = (
        "-g -gsplit-dwarf -MD -MF a.d -MJ a.json -Wp,-MMD,b.d -save-temps -ftime-trace "
        "-fstack-usage -fsave-optimization-record -ftest-coverage --serialize-diagnostics a.dia "
        "-Weverything -Werror -fmodules -fmodules-cache-path=cache -fno-integrated-as"
    )
    path = database(tree, f"clang-22 -Oz {flags} -c a.c")
    before = snapshot(tree)
    capture(path, out)
    assert compile_corpus(out) == {"a.o": native(tree, "clang-22 -Oz -c a.c")}
    assert snapshot(tree) == before


def test_a_corpus_with_a_profile_works_when_moved_and_the_sources_are_gone(tree, out, tmp_path):
    profile = "first:9000:10\n 0: 9000\nsecond:0:0\n 0: 0\n"
    write(tree, {"hot.prof": profile, "ignore.txt": "fun:second\n"})
    plain = "clang-22 -O2 -fsanitize=signed-integer-overflow -fsanitize-ignorelist=ignore.txt"
    line = f"{plain} -fprofile-sample-use=hot.prof -fprofile-sample-accurate -c a.c"
    expected = size(native(tree, line))
    assert expected != size(native(tree, f"{plain} -c a.c"))
    report = capture(database(tree, line), out)
    assert list(report.notes) == ["built at -O2, for speed; for size, pass --opt_level=Oz"]
    shutil.rmtree(tree)
    assert size(compile_corpus(out.rename(tmp_path / "moved"))["a.o"]) == expected


def test_gcc_flags_that_clang_lacks_are_dropped_and_named(tree, out):
    flags = "-fconserve-stack -Wa,-adhln=a.lst,--noexecstack -fmodule-mapper=m -fprofile-use"
    write(tree, {"a.c": LIBRARY + "int old(void) { return undeclared(); }"})
    report = capture(database(tree, f"ccache gcc -Os -Wlogical-op {flags} -c a.c"), out)
    assert {note.removeprefix("captured without ") for note in report.notes} == {
        "-fconserve-stack",
        "-Wa,-adhln=a.lst",
        "-fmodule-mapper=m",
        "-fprofile-use",
        "built by gcc and captured by clang; only a clang build can use a policy",
    }
    expected = native(tree, "clang-22 -Os -std=gnu89 -c a.c")
    assert size(compile_corpus(out)["a.o"]) == size(expected)


def test_a_cross_gcc_lends_its_target_and_its_c_library(tree, out):
    script = f"""#!/bin/sh
[ "$1" = -dumpmachine ] && echo arm-none-eabi && exit
printf '#include <...> search starts here:\\n %s\\nEnd of search list.\\n' '{tree}/libc' >&2
"""
    write(tree, {"bin/gcc": script, "libc/board.h": LIBRARY, "a.c": "#include <board.h>"})
    (tree / "bin/gcc").chmod(0o755)
    flags = "-Os -mcpu=cortex-m3 -mthumb"
    absent = f"/absent/arm-none-eabi-gcc {flags} -Ilibc -o absent.o -c a.c"
    capture(database(tree, f"bin/gcc {flags} --specs=nano.specs -c a.c", absent), out)
    expected = native(tree, f"clang-22 --target=arm-none-eabi {flags} -Ilibc -c a.c")
    assert compile_corpus(out) == {"a.o": expected, "absent.o": expected}


def test_flags_for_another_machine_are_never_dropped(tree, out):
    with pytest.raises(CorpusError, match="-mcpu="):
        capture(database(tree, "/absent/mycc -Os -mcpu=cortex-m3 -c a.c"), out)


def test_spaces_quotes_and_long_response_files_reach_the_compiler(tree, out):
    source = '#include "x y.h"\n_Static_assert(sizeof(TEXT) == 6, "");\n'
    padding = "".join(f"-DUNUSED_{n}_{'X' * 500}\n" for n in range(250))
    flags = '"-Imy inc" \'-DTEXT="a b c"\'\n' + padding
    write(tree, {"my src/é.c": source, "my inc/x y.h": LIBRARY, "my flags": flags})
    line = 'clang-22 -Oz @my\\ flags -c "my src/é.c" -o "o ut/é.o"'
    path = database(tree, {"file": "my src/é.c", "command": line})
    assert capture(path, out).modules == ("o ut/é.o",)
    assert size(compile_corpus(out)["o ut/é.o"]) == size(native(tree, "clang-22 -Oz -c a.c"))
    assert capture(path, out).reused == 1


def test_a_configuration_file_is_read_into_the_corpus(tree, out):
    write(tree, {"cfg/arm.cfg": "# The board.\n--target=thumbv7m-none-eabi\n-Oz"})
    line = "clang-22 --config cfg/arm.cfg -c a.c"
    expected = native(tree, line)
    capture(database(tree, line), out)
    shutil.rmtree(tree)
    assert compile_corpus(out) == {"a.o": expected}


@pytest.mark.parametrize(
    "lines",
    [
        [
            "clang-22 -Oz -o p/all.h.pch -c inc/all.h",
            "clang-22 -Oz -include-pch p/all.h.pch -c a.c",
        ],
        ["gcc -Os -o p/all.h.gch -c inc/all.h", "gcc -Os -Ip -include all.h -c a.c"],
        ["gcc -Os -c inc/all.h", "gcc -Os -include inc/all.h -c a.c"],
    ],
)
@pytest.mark.parametrize("built", [False, True])
def test_precompiled_headers_work_built_or_not(tree, out, lines, built):
    write(tree, {"inc/all.h": "#define N 3\n", "a.c": "int f(void) { return N; }", "p/keep": ""})
    if built:
        run(*lines[0].split(), cwd=tree)
    report = capture(database(tree, *lines), out)
    assert report.modules == ("a.o",)
    assert "precompiles a header" in reasons(report)["all.h"]


@pytest.mark.parametrize(("flag", "lto"), [("-flto=thin", "thin"), ("-flto=auto", "full")])
def test_an_lto_build_is_captured_before_inlining_and_says_so(tree, out, flag, lto):
    capture(database(tree, f"clang-22 -Oz {flag} -fwhole-program-vtables -c a.c"), out)
    assert load_corpora(out)[0].lto == lto
    assert compile_corpus(out) == {"a.o": native(tree, "clang-22 -Oz -c a.c")}


@pytest.mark.parametrize(("flag", "count"), [("-flto", 2), ("-flto=thin", 2), ("-fno-lto", 0)])
def test_classes_have_the_type_metadata_that_the_build_gives_its_link(tree, out, flag, count):
    write(
        tree,
        {"shape.cpp": "struct Shape { virtual int area(); };\nint Shape::area() { return 1; }"},
    )
    command = f"clang++-22 -Oz -fvisibility=hidden {flag} -c shape.cpp"
    capture(database(tree, command), out)
    (module,) = load_corpora(out)[0].modules
    built = run(*command.split(), "-S", "-emit-llvm", "-o", "-", cwd=tree)
    captured = run("llvm-dis-22", module.bitcode, "-o", "-")
    assert captured.count(b", !type !") == built.count(b", !type !") == count


def test_an_unoptimised_build_is_refused_until_it_is_given_a_level(tree, out):
    path = database(tree, "clang-22 -O2 -O0 -g -c a.c")
    with pytest.raises(CorpusError, match="--opt_level=Oz"):
        capture(path, out)
    capture(path, out, opt_level="-Oz")
    assert compile_corpus(out) == {"a.o": native(tree, "clang-22 -Oz -c a.c")}


def test_every_entry_is_captured_or_listed_with_its_reason(tree, out):
    sources = {"bad.c": "int x = ;", "crash.c": "#pragma clang __debug crash", "empty.c": ""}
    write(tree, sources)
    names = ["a.c", *sources, "gone.c", "start.S", "kernel.cu"]
    path = database(
        tree, *(f"clang-22 -Oz -c {n}" for n in names), "clang-22 -O2 -c main.c", "cl.exe /c w.c"
    )
    report = capture(path, out, cmd_filter="^-Oz$")
    assert report.modules == ("a.o", "empty.o")
    expected = {
        "bad.c": "expected expression",
        "crash.c": "To reproduce",
        "gone.c": "does not exist",
        "start.S": "assembly",
        "kernel.cu": "not C, C++",
        "main.c": "--cmd_filter",
        "entry 9 (w.c)": "MSVC",
    }
    found = reasons(report)
    assert found.keys() == expected.keys()
    assert all(part in found[name] and part in report.text() for name, part in expected.items())
    assert len(json.loads((out / "extraction_report.json").read_text())["skipped"]) == 7
    _, folder, _, *command = shlex.split(found["bad.c"].partition("To reproduce: ")[2])
    again = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert again.stderr == "bad.c:1:9: error: expected expression\n"


def test_a_module_that_assembles_a_file_into_itself_is_left_out(tree, out):
    macro = '#define EMBED(name) __asm__(".data\\n.incbin \\"" name "\\"");'
    write(tree, {"embed.h": macro, "logo.c": 'EMBED("main.c")'})
    lines = [f"clang-22 -Oz -include embed.h -c {name}" for name in ("a.c", "logo.c")]
    report = capture(database(tree, *lines), out)
    assert report.modules == ("a.o",)
    assert ".incbin" in reasons(report)["logo.c"]


def test_a_compile_that_hangs_is_stopped(tree, out):
    os.mkfifo(tree / "never.h")
    write(tree, {"a.c": '#include "never.h"'})
    with pytest.raises(CorpusError, match=r"was stopped after 0\.2 s"):
        capture(database(tree, "clang-22 -Oz -c a.c"), out, limits=Limits(seconds=0.2))


@pytest.mark.parametrize("compiler", ["clang++-22", "g++"])
def test_a_configured_cmake_project_links_from_its_corpus_and_passes(tmp_path, out, compiler):
    project = copy_project("cmake_ledger", tmp_path / "a space")
    settings = ["-DCMAKE_BUILD_TYPE=MinSizeRel", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    settings += [f"-DCMAKE_CXX_COMPILER={compiler}", "-DCMAKE_CXX_COMPILER_WORKS=ON"]
    run("cmake", "-S", project, "-B", project / "build", *settings, "-DLEDGER_PCH=ON")
    before = snapshot(project)
    report = capture(project, out)
    assert snapshot(project) == before
    assert report.modules == (
        "CMakeFiles/ledger.dir/src/ledger.cpp.o",
        "CMakeFiles/ledger.dir/src/parse.cpp.o",
        "check/CMakeFiles/ledger_check.dir/main.cpp.o",
    )
    for number, content in enumerate(compile_corpus(out).values()):
        (tmp_path / f"{number}.o").write_bytes(content)
    run("clang++-22", "0.o", "1.o", "2.o", "-o", "check", cwd=tmp_path)
    assert run(tmp_path / "check") == b"ok\n"
