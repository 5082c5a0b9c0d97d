"""A project's own link gives the size of its own binary, and leaves its files alone."""

import dataclasses
import json
import shlex

import pytest
from deploying import contents, copy_project, run, size
from hypothesis import given, settings
from hypothesis import strategies as st
from inlining_programs import make_corpus, misjudged
from tuned_programs import with_rules

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.core.errors import CompilerOptError
from compiler_opt.corpus import words
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.corpus.extract import extract_database
from compiler_opt.evaluation.link_command import LinkCommand
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.llvm.process import DEFAULT_LIMITS
from compiler_opt.policy.store import save_policy

MAKE = ("make", "CC=clang-22", "AR=llvm-ar-22")


@pytest.mark.parametrize("lto", ["full", "thin"])
def test_a_link_with_lto_gives_the_sizes_of_real_builds(
    cli, runner, always, always_plugin, tmp_path, lto
):
    compiling = f"-Oz -ffunction-sections -flto={lto}"
    linking = "-fuse-ld=lld -Wl,--gc-sections,--thinlto-jobs=4"
    plain = copy_project("make_wordcount", tmp_path / "plain")
    build = [*MAKE, f"CFLAGS={compiling}", f"LDFLAGS={linking}"]
    cli("extract_corpus", "--output_dir=../corpus", "--", *build, cwd=plain)
    steered = copy_project("make_wordcount", tmp_path / "steered")
    linking += f" -Wl,--load-pass-plugin={always_plugin}"
    flags = [f"CFLAGS={compiling} -fpass-plugin={always_plugin}", f"LDFLAGS={linking}"]
    run(*MAKE, *flags, "check", cwd=steered)

    before = contents(plain)
    # The command of a build that has the policy already must still give the baseline.
    link = LinkCommand.parse(f"clang-22 {linking} -o wordcount main.o libcount.a", plain)
    builder = Builder(runner, InlineExecutor(), link)
    (baseline,) = builder.baselines(load_corpora(tmp_path / "corpus"))
    (built,) = builder.under(always, [baseline])
    measured = [baseline.sizes.linked_bytes, built.sizes.linked_bytes]
    assert measured == [size(plain / "wordcount"), size(steered / "wordcount")]
    assert measured[0] != measured[1]
    assert built.link == f"{lto} LTO"
    assert contents(plain) == before


def test_only_the_modules_that_the_link_takes_are_measured(runner, llvm22, always, tmp_path):
    """The build compiles one source twice, and calls its position-independent object a.sho."""
    (tmp_path / "a.c").write_text(misjudged("a", 2))
    lines = ["clang-22 -Oz -c a.c -o a.o", "clang-22 -Oz -fPIC -c a.c -o a.sho"]
    entries = [{"directory": str(tmp_path), "file": "a.c", "command": line} for line in lines]
    (tmp_path / "db.json").write_text(json.dumps(entries))
    extract_database(tmp_path / "db.json", tmp_path / "corpus", llvm22, InlineExecutor())
    run(*lines[1].split(), cwd=tmp_path)
    link = "clang-22 -shared a.sho -o liba.so"
    run(*link.split(), cwd=tmp_path)
    builder = Builder(runner, InlineExecutor(), LinkCommand.parse(link, tmp_path))
    (baseline,) = builder.baselines(load_corpora(tmp_path / "corpus"))
    (built,) = builder.under(always, [baseline])
    assert list(baseline.objects) == list(built.objects) == ["a.sho"]
    assert built.sizes.linked_bytes < baseline.sizes.linked_bytes == size(tmp_path / "liba.so")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A built program, two of whose archive's members are both called util.o."""
    root = tmp_path_factory.mktemp("a project")
    sources = {
        "main": "int a(void), b(void), c(void); int main(void) { return a() + b() + c(); }",
        "x/util": "int a(void) { return 1; }",
        "y/util": "int b(void) { return 2; }",
        "vendor/main": "int c(void) { return 4; }",
    }
    for name, text in sources.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / f"{name}.c").write_text(text)
        run("clang-22", "-Oz", "-c", f"{name}.c", "-o", f"{name}.o", cwd=root)
    members = ["x/util.o", "y/util.o", "vendor/main.o"]
    run("llvm-ar-22", "qs", "libparts.a", *members, cwd=root)
    run("llvm-ar-22", "qs", "--thin", "libthin.a", *members, cwd=root)
    (root / "inputs.rsp").write_text("main.o libparts.a -o app -Wl,-Map=app.map")
    for precious in ("app", "app.map", "app.d"):
        (root / precious).write_text("the user's")
    return root


@pytest.fixture(scope="module")
def rebuilt(tmp_path_factory):
    """The modules, changed so that the program's exit status shows which were used."""
    output = tmp_path_factory.mktemp("rebuilt") / "out.o"
    sources = {
        "main.o": "int a(void), b(void), c(void); int main(void) { return a() + b() + c() + 64; }",
        "x/util.o": "int a(void) { return 8; }",
        "y/util.o": "int b(void) { return 16; }",
    }
    objects = {}
    for name, text in sources.items():
        output.with_suffix(".c").write_text(text)
        run("clang-22", "-Oz", "-c", output.with_suffix(".c"), "-o", output)
        objects[name] = output.read_bytes()
    return objects


@pytest.mark.parametrize(
    "command",
    [
        "clang-22 main.o libparts.a -o app",
        "clang-22 main.o libthin.a -oapp -Xlinker -Map -Xlinker app.map",
        "gcc main.o -L. -lparts -o app -Wl,-Map,app.map,--dependency-file=app.d",
        "ccache clang-22 ./main.o -L . -l :libparts.a -Wl,-o,app",
        "clang-22 @inputs.rsp",
        ": && cd x && A=1 clang-22 ../main.o util.o ../y/util.o ../vendor/main.o -o ../app && :",
        "clang-22 -Wl,--whole-archive,libparts.a,--no-whole-archive main.c --output=app",
        "clang-22 -fuse-ld=lld {objects} vendor/main.o -Wl,--reproduce=app,--why-extract=app.d",
        "nice clang-22 {objects} vendor/main.o -o {output}",
        "nice -n 5 clang-22 {objects} vendor/main.o -o {output}",
        ": && clang-22 main.o libparts.a -o app && cd x && llvm-objcopy-22 -O ihex ../app app.hex",
        "clang-22 main.o\n  libparts.a \\\n -o app\nrm app.map\ncd x && touch made\n",
        "clang-22 -L. -lparts -Wl,--gc-sections -fuse-ld=lld main.o",
    ],
)
def test_every_spelling_takes_the_rebuilt_modules(project, rebuilt, llvm22, tmp_path, command):
    before = contents(project)
    binary, used = LinkCommand.parse(command, project).link(llvm22, rebuilt, DEFAULT_LIMITS)
    assert used == set(rebuilt)
    assert contents(project) == before
    (tmp_path / "program").write_bytes(binary)
    (tmp_path / "program").chmod(0o755)
    assert run("sh", "-c", "./program; echo $?", cwd=tmp_path).stdout == f"{8 + 16 + 4 + 64}\n"


@pytest.mark.parametrize(
    "command", ["clang-22 -shared -lm", "ld.lld-22 -shared", "ld.lld-22 -e a {objects} -o app"]
)
def test_a_command_that_names_no_file_gets_every_module(project, rebuilt, llvm22, command):
    objects = {name: rebuilt[name] for name in ("x/util.o", "y/util.o")}
    binary, _ = LinkCommand.parse(command, project).link(llvm22, objects, DEFAULT_LIMITS)
    assert {b"a", b"b"} <= {name for f in ElfFile(binary).functions() for name in f.names}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "must be one command"),
        ("clang-22 -c main.c && clang-22 main.o libparts.a", "must be one command"),
        ("rm app && clang-22 main.o libparts.a -o {output}", "might overwrite your files"),
        ("clang-22 main.o > app.map", "must be one command"),
        ("clang-22 'main.o", "unmatched '"),
        ("make app", "might overwrite your files"),
        ("clang-1 main.o", "There is no program 'clang-1'"),
        ("clang-22 other.o", "is a module of the corpus"),
        ("clang-22 main.o libgone.a", "Build the project once"),
        ("clang-22 main.o '$(touch made)'", "no such file or directory: '$(touch made)'"),
        ("clang-22 main.o", "undefined reference"),
        ("clang-22 main.o libparts.a -###", "wrote no output"),
    ],
)
def test_a_bad_command_is_explained(project, rebuilt, llvm22, command, message):
    before = contents(project)
    with pytest.raises(CompilerOptError) as caught:
        LinkCommand.parse(command, project).link(llvm22, rebuilt, DEFAULT_LIMITS)
    assert message in str(caught.value)
    assert contents(project) == before


@pytest.mark.parametrize(
    ("flags", "captured", "kind"),
    [
        ("", None, None),
        ("", "thin", "thin"),
        ("-flto", None, "full"),
        ("-flto", "thin", "thin"),
        ("-flto=thin", "full", "thin"),
        ("-flto -fno-lto", "full", None),
    ],
)
def test_the_command_and_then_the_corpus_choose_the_kind_of_lto(tmp_path, flags, captured, kind):
    assert LinkCommand.parse(f"clang-22 {flags}", tmp_path).lto(captured) == kind


def test_under_gnu_ld_only_a_policy_for_it_steers_the_compiles(runner, always, tmp_path):
    corpus = make_corpus(tmp_path, runner.toolchain, {"a.c": misjudged("a", 1)})
    command = LinkCommand.parse("clang-22 -shared -flto -fuse-ld=bfd", tmp_path)
    builder = Builder(runner, InlineExecutor(), command)
    (baseline,) = builder.baselines([corpus])
    steering = dataclasses.replace(always, rules=with_rules("* option steer-compiles").rules)
    builds = [baseline, *(builder.under(policy, [baseline])[0] for policy in (always, steering))]
    assert [b"helper_a_0" in each.binary for each in builds] == [True, True, False]


def test_an_lld_that_cannot_load_the_policy_is_an_error(llvm19, always, tmp_path):
    from compiler_opt.problems.inlining.runner import CompilationRunner

    corpus = make_corpus(tmp_path, llvm19, {"a.c": misjudged("a", 1)})
    command = LinkCommand.parse("clang-19 -shared -flto --ld-path=ld.lld-22", tmp_path)
    builder = Builder(CompilationRunner.create(llvm19), InlineExecutor(), command)
    with pytest.raises(CompilerOptError, match="-fuse-ld=lld"):
        builder.under(always, builder.baselines([corpus]))


def test_front_end_commands_go_through_lto_too(runner, llvm22, always, tmp_path):
    (tmp_path / "a.c").write_text(misjudged("a"))
    line = "clang-22 -Oz -fPIC -c a.c -o a.o"
    entry = {"directory": str(tmp_path), "file": "a.c", "command": line}
    (tmp_path / "db.json").write_text(json.dumps([entry]))
    extract_database(tmp_path / "db.json", tmp_path / "corpus", llvm22, InlineExecutor())
    front_end = shlex.split(run(*line.split(), "-###", cwd=tmp_path).stderr.splitlines()[-1])
    (tmp_path / "corpus/a.o.cmd").write_text("\0".join(front_end[1:-1]))
    command = LinkCommand.parse("clang-22 -shared -fuse-ld=lld -flto=thin", tmp_path)
    builder = Builder(runner, InlineExecutor(), command)
    (baseline,) = builder.baselines(load_corpora(tmp_path / "corpus"))
    (build,) = builder.under(always, [baseline])
    assert build.link_inputs["a.o"].startswith(b"BC")
    assert build.sizes.linked_bytes < baseline.sizes.linked_bytes


def test_tune_is_judged_by_the_link_command(cli, llvm22, always, tmp_path):
    corpus = make_corpus(tmp_path, llvm22, {"a.c": misjudged("a")})
    save_policy(always, tmp_path / "start")
    link = "--link_command=clang-22 -shared -nostdlib -fuse-ld=lld -flto {objects}"
    paths = [f"--data_path={corpus.root}", "--policy_path=start", "--root_dir=run"]
    cli("tune", *paths, link, "--num_rounds=1", cwd=tmp_path)
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["projects"]["corpus"]["link"] == "full LTO"
    assert results["percent_saved"]["linked"] > 0


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(" \t'\"\\$a@é-", min_size=1), max_size=5))
def test_a_response_file_gives_back_its_words(tmp_path_factory, arguments):
    path = tmp_path_factory.getbasetemp() / "words.rsp"
    words.response_file(path, arguments)
    assert words.split_response(words.read_text(path)) == arguments
