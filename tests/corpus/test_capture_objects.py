"""What a finished build leaves behind becomes a corpus."""

import json
import random
import shutil

import pytest
from builds import capture, compile_corpus, database, reasons, run, size, write

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.core.errors import ConfigError, CorpusError
from compiler_opt.corpus import bitcode
from compiler_opt.corpus.capture import archive
from compiler_opt.corpus.corpus import load_corpora

EMBED = ["-Xclang", "-fembed-bitcode=all"]
UNOPTIMISED = ["-emit-llvm", "-Xclang", "-disable-llvm-passes"]


def build(tree, *flags, clang="clang-22", sources=("a.c", "main.c")):
    run(clang, "-Oz", *flags, "-c", *sources, cwd=tree)


def plain_size(tree, *flags, clang="clang-22"):
    return size(run(clang, "-Oz", *flags, "-c", "a.c", "-o", "-", cwd=tree))


def test_embedded_bitcode_is_compiled_by_the_clang_that_wrote_it(tree, out, each_llvm):
    side_outputs = ["-g", "-gsplit-dwarf", "-MD", "-fstack-usage", "-fsave-optimization-record"]
    build(tree, *EMBED, *side_outputs, clang=each_llvm.clang, sources=["a.c"])
    build(tree, sources=["main.c"])
    expected = plain_size(tree, clang=each_llvm.clang)
    report = capture(tree, out)
    assert "no embedded bitcode" in reasons(report)["main.o"]
    shutil.rmtree(tree)
    assert load_corpora(out)[0].clang == each_llvm.clang
    assert size(compile_corpus(out)["a.o"]) == expected


def test_mach_o_sections_are_found_unasked(tree, out):
    target = "--target=arm64-apple-macos12"
    build(tree, target, *EMBED, sources=["a.c"])
    capture(tree / "a.o", out)
    assert size(compile_corpus(out)["a.o"]) == plain_size(tree, target)


def test_a_profile_named_in_an_object_travels_with_it(tree, out):
    write(tree, {"p.prof": "first:9000:10\n 0: 9000\n"})
    build(tree, *EMBED, "-fprofile-sample-use=p.prof", sources=["a.c"])
    capture(tree / "a.o", out)
    shutil.rmtree(tree)
    (module,) = load_corpora(out)[0].modules
    assert f"-fprofile-sample-use={module.side_files[0]}" in module.arguments()
    assert list(compile_corpus(out)) == ["a.o"]


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--format=gnu"], ("lib.a/a_rather_long_name.o", "lib.a/a_rather_long_name.o~2")),
        (["--format=bsd"], ("lib.a/a_rather_long_name.o", "lib.a/a_rather_long_name.o~2")),
        (["--thin"], ("x/a_rather_long_name.o", "y/a_rather_long_name.o")),
    ],
)
def test_archive_members_of_one_name_are_all_captured(tree, out, flags, names):
    build(tree, *EMBED)
    members = ["x/a_rather_long_name.o", "y/a_rather_long_name.o"]
    for built, member in zip(["a.o", "main.o"], members, strict=True):
        (tree / member).parent.mkdir()
        (tree / built).rename(tree / member)
    run("llvm-ar-22", *flags, "qc", "lib.a", *members, cwd=tree)
    assert capture(tree / "lib.a", out).modules == names
    assert [b"main" in content for content in compile_corpus(out).values()] == [False, True]


def test_gnu_ar_s_thin_archives_give_every_member(tree, out):
    """It leaves a "/" after a name of 15 characters, and points into an inner archive."""
    build(tree, *EMBED)
    shutil.copy(tree / "a.o", tree / "fifteen_chars.o")
    run("ar", "rc", "inner.a", "a.o", "main.o", cwd=tree)
    run("ar", "rcT", "thin.a", "fifteen_chars.o", "inner.a", cwd=tree)
    modules = ("fifteen_chars.o", "inner.a/a.o", "inner.a/main.o")
    assert capture(tree / "thin.a", out).modules == modules
    assert [b"main" in content for content in compile_corpus(out).values()] == [False, False, True]


@pytest.mark.parametrize("flags", [EMBED, ["-flto"]])
def test_a_windows_archive_gives_its_members(tree, out, flags):
    names = ["a_long_member_name.obj", "another_long_member.obj", "plain.obj"]
    for name, own in zip(names, [flags, flags, []], strict=True):
        build(tree, "--target=x86_64-w64-mingw32", *own, "-o", name, sources=["a.c"])
    run("llvm-ar-22", "rc", "lib.a", *names, cwd=tree)
    report = capture(tree / "lib.a", out)
    assert list(compile_corpus(out)) == [f"lib.a/{name}" for name in names[:2]]
    assert "no embedded bitcode" in reasons(report)["lib.a(plain.obj)"]


@pytest.mark.parametrize(
    "link", ["clang-22", "clang-22 -fuse-ld=lld -shared -Wl,--gc-sections", "ld.lld-22 -r"]
)
def test_a_linked_file_gives_each_module_with_its_own_flags(tree, out, link):
    levels = {"a": "-Oz", "main": "-Os"}
    for name, level in levels.items():
        build(tree, *EMBED, "-fPIC", level, sources=[f"{name}.c"])
    run(*link.split(), "a.o", "main.o", "-o", "linked", cwd=tree)
    expected = [size((tree / f"{name}.o").read_bytes()) for name in levels]
    assert capture(tree / "linked", out).modules == ("linked/a.o", "linked/main.o")
    assert [size(content) for content in compile_corpus(out).values()] == expected
    for module, level in zip(load_corpora(out)[0].modules, levels.values(), strict=True):
        assert level in module.arguments()


def test_a_linked_file_with_no_commands_gives_its_modules(tree, out):
    build(tree, "-Xclang", "-fembed-bitcode=bitcode")
    run("clang-22", "a.o", "main.o", "-o", "linked", cwd=tree)
    assert capture(tree / "linked", out).modules == ("linked/1.o", "linked/2.o")
    assert [b"main" in content for content in compile_corpus(out).values()] == [False, True]


def test_mips64_objects_have_the_same_functions_in_either_byte_order(tree):
    def functions(target):
        flags = [f"--target={target}-linux-gnuabi64", "-funwind-tables", "-ffunction-sections"]
        content = run("clang-22", "-Oz", *flags, "-c", "a.c", "-o", "-", cwd=tree)
        return ElfFile(content).functions()

    assert functions("mips64el") == functions("mips64") != []


def test_a_folder_gives_each_module_once_and_passes_over_the_corpus(tree):
    build(tree, *EMBED)
    run("llvm-ar-22", "qc", "lib.a", "a.o", "main.o", cwd=tree)
    (tree / "main.o").unlink()
    for _ in range(2):
        assert capture(tree, tree / "corpus").modules == ("a.o", "lib.a/main.o")


def test_damaged_archives_and_bitcode_never_crash_the_readers(tree):
    build(tree, "-flto")
    run("llvm-ar-22", "qc", "lib.a", "a.o", "main.o", cwd=tree)
    whole, module = (tree / "lib.a").read_bytes(), (tree / "a.o").read_bytes()
    assert bitcode.producer_major(module) == 22
    chance = random.Random(0)
    refused = 0
    for _ in range(300):
        damaged = bytearray(whole[: chance.choice([len(whole), chance.randrange(9, len(whole))])])
        damaged[chance.randrange(8, min(200, len(damaged)))] = chance.randrange(256)
        (tree / "bad.a").write_bytes(damaged)
        try:
            spans = [member.span for member in archive.members(tree / "bad.a", tree)]
            assert all(offset + length <= len(damaged) for offset, length in spans)
        except CorpusError:
            refused += 1
        noise = module[: chance.randrange(4, 18)] + chance.choice([b"\xff" * 300, b""])
        assert bitcode.producer_major(noise) is None
    assert refused > 100


def test_damaged_and_foreign_objects_are_listed(tree, out):
    build(tree, *EMBED)
    build(tree, *UNOPTIMISED, sources=["a.c"])
    run("ld.lld-22", "-r", "a.o", "main.o", "-o", "joined.o", cwd=tree)
    (tree / "cut.o").write_bytes((tree / "a.o").read_bytes()[:-300])
    (tree / "a.bc").write_bytes((tree / "a.bc").read_bytes()[:1000])
    write(tree, {"text.o": "hello", "cut.a": "!<arch>\nname"})
    found = reasons(capture(tree, out))
    expected = {
        "a.bc": "cannot read its bitcode",
        "cut.a": "damaged",
        "cut.o": "cannot read its bitcode",
        "joined.o": "several modules",
        "text.o": "not an object",
    }
    assert {name: part for name, part in expected.items() if part in found[name]} == expected


@pytest.mark.parametrize(
    ("flags", "lto"),
    [(["-flto"], "full"), (["-flto=thin"], "thin"), (["-flto", "-ffat-lto-objects"], "full")],
)
def test_lto_objects_are_captured_with_a_warning(tree, out, flags, lto):
    build(tree, *flags, sources=["a.c"])
    (note,) = capture(tree, out).notes
    assert "inlined once already" in note
    assert load_corpora(out)[0].lto == lto
    assert compile_corpus(out)["a.o"].startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "flags",
    [
        ["-fPIC"],
        ["-Os", "-fno-pic"],
        ["--target=thumbv7em-none-eabihf"],
        ["--target=riscv32-unknown-elf", "-march=rv32imafc", "-mabi=ilp32f"],
    ],
)
def test_bare_bitcode_gets_the_flags_that_it_implies(tree, out, flags):
    build(tree, *flags, *UNOPTIMISED, sources=["a.c"])
    capture(tree / "a.bc", out)
    assert size(compile_corpus(out)["a"]) == plain_size(tree, *flags, "-ffunction-sections")


def test_rustc_s_producer_string_is_read():
    # The start of a .bc file from rustc 1.95, which spells its version with a dash.
    start = "4243c0de351400000e000000620c301c41c70aac600bad200772e00671e00672d006f2500ff3400f"
    assert bitcode.producer_major(bytes.fromhex(start)) == 22


@pytest.mark.parametrize("flags", [EMBED, ["-emit-llvm"]])
def test_unoptimised_objects_are_refused_with_the_remedy(tree, out, flags):
    build(tree, "-O0", *flags, sources=["a.c"])
    with pytest.raises(CorpusError, match="Build with -Oz or -Os"):
        capture(tree, out)
    with pytest.raises(ConfigError, match="only objects or bitcode"):
        capture(tree, out, opt_level="-Oz")


def test_bitcode_newer_than_the_compiler_is_refused_with_the_remedy(tree, out):
    build(tree, *EMBED, sources=["a.c"])
    with pytest.raises(CorpusError, match="Pass clang 22 or later as --clang_path"):
        capture(tree, out, clang="clang-19")


def test_a_corpus_never_overwrites_its_input(tree):
    build(tree, *UNOPTIMISED, sources=["a.c"])
    with pytest.raises(ConfigError, match="overwrite its input"):
        capture(tree, tree)


@pytest.mark.parametrize(
    "text", ["-o\nprogram.o\nmain.o\n-lm\nmy a.o\n", "cc -o program.o main.o @more -lm"]
)
def test_a_parameter_file_gives_its_objects_in_link_order(tree, out, text):
    build(tree, *EMBED)
    (tree / "a.o").rename(tree / "my a.o")
    write(tree, {"link.params": text, "more": '"my a.o"'})
    report = capture(tree / "link.params", out)
    assert (report.modules, report.skipped) == (("main.o", "my a.o"), ())


def test_bazel_s_links_give_objects_and_its_compiles_give_sources(tree, out):
    build(tree, *EMBED, sources=["main.c"])
    actions = [
        {"mnemonic": "Middleman"},
        {"mnemonic": "CppCompile", "arguments": ["clang-22", "-Oz", "-c", "a.c", "-o", "out/a.o"]},
        {
            "mnemonic": "CppLink",
            "arguments": ["clang-22", "@out/p.params"],
            "paramFiles": [{"execPath": "out/p.params", "arguments": ["out/a.o", "main.o"]}],
        },
    ]
    write(tree, {"query.json": json.dumps({"actions": actions})})
    report = capture(tree / "query.json", out, base=tree)
    assert (report.modules, report.skipped) == (("out/a.o", "main.o"), ())


def test_a_database_whose_sources_are_gone_falls_back_on_embedded_bitcode(tree, out):
    build(tree, *EMBED, sources=["a.c"])
    expected = plain_size(tree)
    (tree / "a.c").unlink()
    capture(database(tree, "clang-22 -Oz -c a.c"), out)
    assert size(compile_corpus(out)["a.o"]) == expected


def check_back_ends(tree, out):
    shutil.rmtree(tree)
    (corpus,) = load_corpora(out)
    assert corpus.lto is None and all(module.thinlto_index.exists() for module in corpus.modules)
    objects = list(compile_corpus(out).values())
    for number, content in enumerate(objects):
        (out / f"{number}.o").write_bytes(content)
    run(corpus.clang, "0.o", "1.o", "-o", "program", cwd=out)
    run(out / "program")


def test_lld_s_saved_thinlto_modules_need_no_command_from_the_user(tree, out):
    build(tree, "-flto=thin")
    saving = "-Wl,--save-temps=import,--thinlto-emit-index-files"
    run("clang-22", "-flto=thin", "-fuse-ld=lld", saving, "a.o", "main.o", cwd=tree)
    assert capture(tree, out).modules == ("a.o", "main.o")
    check_back_ends(tree, out)


@pytest.mark.parametrize("embedded", [False, True])
def test_distributed_thinlto_back_ends_are_captured(tree, out, embedded):
    build(tree, "-flto=thin")
    run("clang-22", "-fuse-ld=lld", "-Wl,--thinlto-index-only", "a.o", "main.o", cwd=tree)
    embed = "-mllvm -lto-embed-bitcode=post-merge-pre-opt" if embedded else ""
    lines = [
        f"clang-22 -Oz {embed} -fthinlto-index={n}.o.thinlto.bc -o {n}.native.o -c -x ir {n}.o"
        for n in ("a", "main")
    ]
    for line in lines if embedded else ():
        run(*line.split(), cwd=tree)
    path = tree if embedded else database(tree, "clang-22 -Oz -flto=thin -c a.c", *lines)
    assert capture(path, out, distributed_thinlto=True).modules == ("a.native.o", "main.native.o")
    check_back_ends(tree, out)
