"""Commands and databases are read without running anything."""

import json
import os
import shlex
from pathlib import Path

import pytest
from builds import database, write
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus import options, words
from compiler_opt.corpus.capture import inputs
from compiler_opt.corpus.capture.build import Build, ObjectEntry
from compiler_opt.corpus.capture.command import read_command

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@seeded
@given(st.text("ab '\"\\\t=é", max_size=14))
def test_commands_split_as_shlex_splits_them(text):
    try:
        expected = shlex.split(text)
    except ValueError:
        with pytest.raises(CorpusError, match="unmatched"):
            words.split_shell(text)
    else:
        assert words.split_shell(text) == expected


def test_escapes_differ_between_shells_and_response_files():
    text = r"""-DA="\$x\y" '-DB=a\b' \
        c"""
    assert words.split_shell(text) == [r"-DA=$x\y", r"-DB=a\b", "c"]
    assert words.split_response(text) == ["-DA=$xy", "-DB=ab", "c"]


@pytest.mark.parametrize(
    ("line", "compiler", "output"),
    [
        ("clang -Oz -c a.c -o x.o", "clang", "/b/x.o"),
        ("clang -Oz -c a.c -ox.o", "clang", "/b/x.o"),
        ("clang -Oz -c a.c --output=x.o", "clang", "/b/x.o"),
        ("clang -Oz -c a.c", "clang", "/b/a.o"),
        ("clang -Oz -c ../b/./a.c -o ../o/x.o", "clang", "/o/x.o"),
        ("clang -Oz -c -o x.o -- /b/a.c", "clang", "/b/x.o"),
        ("clang -Oz -c a.c -o /dev/null", "clang", "/b/a.o"),
        ("gcc -Oz main.c a.c libz.a -o program", "gcc", "/b/a.o"),
        ("/usr/bin/ccache distcc g++-12 -Oz -c a.c", "g++-12", "/b/a.o"),
        ("env LANG=C sccache /x/arm-none-eabi-gcc -Oz -c a.c", "/x/arm-none-eabi-gcc", "/b/a.o"),
        ("sh ../libtool --tag=CC --mode=compile cc -Oz -c a.c", "cc", "/b/a.o"),
        ("ccache mycompiler -Oz -c a.c", "mycompiler", "/b/a.o"),
        ("distcc -Oz -c a.c", "cc", "/b/a.o"),
        ("mkdir -p o && cc -Oz -c a.c -o o/x.o > log 2>&1 && touch done", "cc", "/b/o/x.o"),
        ("cd sub && cc -Oz -c a.c", "cc", "/b/sub/a.o"),
        ("/bin/sh -c 'cc -Oz -c a.c'", "cc", "/b/a.o"),
    ],
)
def test_a_compile_is_found_however_it_is_spelled(line, compiler, output):
    (entry,) = read_command(words.split_shell(line), Path("/b"), "a.c")
    assert (entry.compiler, entry.output, Path(entry.source).name) == (compiler, output, "a.c")
    assert [flag for flag in entry.flags if flag != "-c"] == ["-Oz"]


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("-Oz -I inc -Iinc -D X -include a.h -isystem/x -std=c11 -fPIC", "-Oz -fPIC"),
        ("-MD -MF a.d -MTa.o -MJ a.json -Wp,-MMD,a.d,-DX -Wall -g3 -gsplit-dwarf", ""),
        ("-ftime-trace=x -fstack-usage -save-temps=obj --serialize-diagnostics a.dia", ""),
        ("-flto=thin -fwhole-program-vtables -fpass-plugin=p.so -lm -L x -Wl,-z,now", ""),
        ("-Xclang -include-pch -Xclang a.pch -Xclang=-fembed-bitcode=all", ""),
        ("-Xclang -target-abi -Xclang lp64", "-Xclang -target-abi -Xclang lp64"),
        ("-mllvm -enable-ml-inliner=release -mllvm -O=1 -target arm", "-mllvm -O=1 -target arm"),
        ("--coverage -Wa,--noexecstack", "-fprofile-arcs -Wa,--noexecstack"),
        (
            "-cc1 -triple x -emit-llvm-bc -split-dwarf-output a.dwo -dependency-file a.d -MT a.o "
            "-main-file-name -o.c -opt-record-file a.yaml -D X -Os",
            "-cc1 -emit-obj -triple x -main-file-name -o.c -Os",
        ),
        (
            "-cc1 -target-feature -xtheadba -target-feature -e -Oz",
            "-cc1 -emit-obj -target-feature -xtheadba -target-feature -e -Oz",
        ),
    ],
)
def test_bitcode_is_compiled_with_the_flags_that_shape_code(line, kept):
    assert options.spell(options.for_bitcode(options.parse(line.split()))) == kept.split()


RECORD = '{"directory": "sub", "file": "a.c", "command": "cc -Oz -DX=\\"//,]\\" -c a.c"}'


@pytest.mark.parametrize(
    "content",
    [
        f"[{RECORD}]".encode("utf-8-sig"),
        f"[\r\n{RECORD}\r\n]".encode("utf-16"),
        f"[ // by hand\n/* one */ {RECORD},\n]".encode(),
        f"{RECORD},\n".encode(),
        RECORD.encode(),
    ],
)
def test_a_database_is_read_as_editors_and_clang_mj_save_it(tmp_path, content):
    (tmp_path / "database").write_bytes(content)
    (entry,) = inputs.read_build(tmp_path / "database").entries.values()
    assert (entry.directory, entry.flags) == (tmp_path / "sub", ("-Oz", "-DX=//,]", "-c"))


def test_a_database_s_bytes_reach_the_compiler_in_an_ascii_locale(cli, tree, out):
    (tree / "a.c").rename(tree / "é.c")
    write(tree, {"db.json": '[{"file": "é.c", "command": "clang-22 -Oz -c é.c"}]'})
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    cli("extract_corpus", "--input", tree / "db.json", "--output_dir", out, env=os.environ | locale)
    assert (out / "é.o.bc").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "not valid JSON"),
        ('[{"file": "a.c"', "not valid JSON.*line 1"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "has no entries"),
        ('{"name": "package"}', "not a compilation database"),
    ],
    ids=range(5),
)
def test_a_broken_database_is_refused(tmp_path, content, message):
    with pytest.raises(CorpusError, match=message):
        inputs.read_build(write(tmp_path, {"c.json": content}) / "c.json")


_TEXT = st.sampled_from(["a.c", "", "cc -c a.c", "cc '", "cc -o", "-x", "@", "\0", "\ud800", "&&"])
_VALUE = st.one_of(st.none(), st.integers(), _TEXT, st.lists(_TEXT | st.integers(), max_size=4))
_KEY = st.sampled_from(["directory", "file", "command", "arguments", "output"])


@seeded
@given(st.lists(st.dictionaries(_KEY, _VALUE) | _VALUE, min_size=1, max_size=4))
def test_every_record_is_an_entry_or_has_a_reason(tmp_path_factory, records):
    path = tmp_path_factory.getbasetemp() / "any.json"
    path.write_text(json.dumps(records))
    build = inputs.read_build(path)
    assert len(build.entries) + len(build.skipped) == len(records)


def test_names_are_unique_and_follow_the_objects(tmp_path):
    def entry(folder, command):
        return {"directory": str(tmp_path / folder), "file": "u.c", "command": command}

    path = database(
        tmp_path,
        entry("y", "cc -c u.c"),
        entry("x", "cc -c u.c"),
        entry("x", "cc -DAGAIN -c u.c"),
        entry("x", "cc -c u.c -o ../../u.o"),
        entry("x", "cc -c u.c"),
    )
    build = inputs.read_build(path)
    assert list(build.entries) == ["y/u.o", "x/u.o", "x/u.o~2", "__/u.o"]
    assert [item.reason for item in build.skipped] == ["It repeats an earlier entry."]


@seeded
@given(st.lists(st.lists(st.sampled_from(["a", "..", ".", "a~2", "x" * 300]), min_size=1)))
def test_no_name_leaves_the_corpus(paths):
    entries = [
        ObjectEntry("/b/c/" + "/".join(parts), Path("/b/c"), Path(str(number)))
        for number, parts in enumerate(paths)
    ]
    names = list(Build.of(entries).entries)
    assert len(names) == len(paths)
    assert all(part.strip(".") and len(part) < 240 for name in names for part in name.split("/"))


def test_response_files_nest(tmp_path):
    write(tmp_path, {"r/outer": "-Oz @r/inner\r\n-c", "r/inner": '"-DA=b c"'})
    expanded = words.expand_response_files(["@r/outer", "@unbuilt.modmap", "a.c"], tmp_path)
    assert expanded == ["-Oz", "-DA=b c", "-c", "a.c"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "is missing"),
        ({"0": "@1", "1": "@./0"}, "includes itself"),
        ({str(n): f"@{n + 1}" for n in range(40)}, "deeper than the limit of 32"),
        ({**{str(n): f"@{n + 1} " * 9 for n in range(9)}, "9": "-g"}, "limit of 2,000 files"),
    ],
)
def test_runaway_response_files_are_refused(tmp_path, files, message):
    with pytest.raises(CorpusError, match=message):
        words.expand_response_files(["@0"], write(tmp_path, files))


def test_huge_and_endless_files_are_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(words.MAX_FILE_BYTES + 1)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(CorpusError, match="limit of 2,048 MiB"):
        inputs.read_build(tmp_path / "huge.json")
    with pytest.raises(CorpusError, match="limit of 32 MiB"):
        words.expand_response_files(["@huge.json"], tmp_path)
    with pytest.raises(CorpusError, match="not a regular file"):
        inputs.read_build(tmp_path / "pipe")
