"""The commands, as users run them: wrapped builds, interruptions and mistakes."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from builds import (
    PROJECTS,
    capture,
    compile_corpus,
    copy_project,
    database,
    reasons,
    run,
    snapshot,
    write,
)

from compiler_opt.core.errors import CorpusError
from compiler_opt.corpus.capture.recorded_build import record_build
from compiler_opt.corpus.capture.workspace import Workspace
from compiler_opt.corpus.corpus import load_corpora


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("It never happened.")


def kill_when(condition, number, *words, cwd=None):
    """Signals extract_corpus once `condition` holds, and waits for all that it started to end."""
    command = [sys.executable, "-m", "compiler_opt", "extract_corpus", *map(str, words)]
    with subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: condition(psutil.Process(process.pid)))
            descendants = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(number)

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(has_ended, descendants)))


def test_a_wrapped_make_builds_its_program_and_a_corpus_of_it(cli, tmp_path):
    project, out = copy_project("make_wordcount", tmp_path), tmp_path / "the corpus"
    cli("extract_corpus", "--output_dir", out, "--", "make", "-j2", "CC=clang-19", cwd=project)
    assert run(project / "wordcount") == b"ok\n"
    objects = compile_corpus(out)
    assert list(objects) == ["main.o", "src/table.o", "src/words.o"]
    assert objects == {name: (project / name).read_bytes() for name in objects}


def test_a_wrapped_build_is_remembered_across_runs(tmp_path, out, llvm22, monkeypatch):
    monkeypatch.chdir(copy_project("make_wordcount", tmp_path))
    with pytest.raises(CorpusError, match="failed with status 2"):
        record_build(["make", "-s", "src/words.o", "nonsense"], out, llvm22)
    assert len(record_build(["make", "-s"], out, llvm22).entries) == 3
    assert len(record_build(["make", "-s"], out, llvm22).entries) == 3
    with pytest.raises(CorpusError, match="make clean"):
        record_build(["make", "-s"], tmp_path / "other", llvm22)


def test_the_recorder_sees_full_paths_lost_response_files_and_one_step_builds(
    tree, out, llvm22, monkeypatch
):
    script = """set -e
        $CC -v 2> /dev/null
        echo -Oz > flags; $CC @flags -c a.c; rm flags
        cp a.o prebuilt.o
        cc -Os main.c prebuilt.o -o program
    """
    monkeypatch.chdir(write(tree, {"build.sh": script}))
    monkeypatch.setenv("CC", llvm22.clang)
    build = record_build(["sh", "build.sh"], out, llvm22)
    assert {name: entry.flags for name, entry in build.entries.items()} == {
        "a.o": ("-Oz", "-c"),
        "main.o": ("-Os",),
    }
    assert "its compile was not seen" in reasons(build)["prebuilt.o"]


def test_a_launcher_that_searches_the_path_is_not_a_second_compile(tree, out, llvm22, monkeypatch):
    launcher = f"""#!/bin/sh
        PATH=$(echo "$PATH" | sed 's|{tree}/cache:||') exec cc -DADDED "$@"
    """
    (write(tree, {"cache/cc": launcher}) / "cache/cc").chmod(0o755)
    monkeypatch.chdir(tree)
    monkeypatch.setenv("PATH", f"{tree}/cache:{os.environ['PATH']}")
    build = record_build(["cc", "-Os", "-c", "a.c"], out, llvm22)
    assert [(name, e.flags) for name, e in build.entries.items()] == [
        ("a.o", ("-DADDED", "-Os", "-c"))
    ]


@pytest.mark.parametrize("is_script", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        ["odd-gcc", "-Os", "-c", "a.c"],
        ["sh", "-c", "odd-gcc -Os -c a.c; true"],
        ["bash", "-c", "bin/odd-gcc -Os -c a.c; true"],
        ["make", "-s", "a.o", "CC=odd-gcc", "CFLAGS=-Os"],
        [sys.executable, "-c", "import subprocess as s; s.run('odd-gcc -Os -c a.c'.split())"],
        [sys.executable, "-c", "import os; os.posix_spawnp('odd-gcc', 'x -Os -c a.c'.split(), {})"],
    ],
)
def test_a_compiler_that_loads_no_library_is_seen(tree, out, llvm22, monkeypatch, build, is_script):
    write(tree, {"bin/odd-gcc": "#!/bin/sh\n", "idle.c": "int main(void) { return 0; }"})
    monkeypatch.chdir(tree)
    monkeypatch.setenv("PATH", f"{tree}/bin:{os.environ['PATH']}")
    if not is_script:
        run(llvm22.clang, "-static", "idle.c", "-o", "bin/odd-gcc")
    (tree / "bin/odd-gcc").chmod(0o755)
    entries = record_build(build, out, llvm22).entries
    assert [(name, (tree / e.compiler, e.source)) for name, e in entries.items()] == [
        ("a.o", (tree / "bin/odd-gcc", "a.c"))
    ]


def test_a_build_s_assembly_is_listed_and_sources_may_share_an_object(
    tree, out, llvm22, monkeypatch
):
    monkeypatch.chdir(write(tree, {"start.s": ""}))
    script = "cc -c start.s; cc -Os -c a.c -o t.o; cc -Os -c main.c -o t.o"
    build = record_build(["sh", "-ec", script], out, llvm22)
    assert {name: e.source for name, e in build.entries.items()} == {
        "t.o": "a.c",
        "t.o~2": "main.c",
    }
    assert reasons(build) == {"start.s": "It is assembly, which has no bitcode."}


def test_compiles_that_an_earlier_release_logged_are_remembered(tree, out, llvm22, monkeypatch):
    monkeypatch.chdir(tree)
    log = f".extraction/commands-v1/{hashlib.sha256(bytes(tree)).hexdigest()[:12]}/0123456789"
    write(out, {log: "\0".join([str(tree), llvm22.clang, "-Os", "-c", "a.c", "end", ""])})
    assert list(record_build(["true"], out, llvm22).entries) == ["a.o"]


def test_a_wrapped_build_does_not_outlive_a_kill(tree, out):
    write(tree, {"build.sh": "sleep 600 & sleep 1; touch started; wait"})
    words = ["--output_dir", out, "--", "sh", "build.sh"]
    kill_when(lambda _: (tree / "started").exists(), signal.SIGKILL, *words, cwd=tree)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_extraction_resumes(tree, out, number):
    os.mkfifo(tree / "slow.h")
    path = database(tree, "clang-22 -Oz -c a.c", "clang-22 -Oz -include slow.h -c main.c")

    def is_on_second(process):
        try:
            return any("slow.h" in child.cmdline() for child in process.children(recursive=True))
        except psutil.Error:
            return False

    kill_when(is_on_second, number, "--input", path, "--output_dir", out, "--num_workers=1")
    with pytest.raises(CorpusError, match="did not finish"):
        load_corpora(out)
    (tree / "slow.h").unlink()
    write(tree, {"slow.h": ""})
    report = capture(path, out)
    assert (report.modules, report.reused) == (("a.o", "main.o"), 1)
    assert not list(out.rglob("*.partial")) and not list((out / ".extraction/scratch").iterdir())


def test_a_module_is_kept_only_while_it_is_current(tree, out):
    write(tree, {"n.h": "#define N 1", "n.c": '#include "n.h"\nint n = N;'})
    lines = ["clang-22 -Oz -c a.c", "clang-22 -Oz -c n.c"]
    path = database(tree, *lines)
    assert [capture(path, out).reused for _ in range(2)] == [0, 2]
    write(tree, {"n.h": "#define N 22"})
    assert capture(path, out).reused == 1
    (out / "a.o.bc").write_bytes(b"")
    assert capture(path, out).reused == 1
    assert capture(path, out, opt_level="-Os").reused == 0
    assert capture(database(tree, lines[1]), out, opt_level="-Os").reused == 1
    assert sorted(file.name for file in out.glob("*.o.*")) == ["n.o.bc", "n.o.cmd"]


def test_a_failed_extraction_leaves_the_earlier_corpus(tree, out):
    path = database(tree, "clang-22 -Oz -c a.c")
    capture(path, out)
    before = snapshot(out)
    (tree / "a.c").unlink()
    with pytest.raises(CorpusError, match="No entry could be captured"):
        capture(path, out)
    assert snapshot(out).items() >= {(p, t) for p, t in before.items() if p.name != "lock"}


@pytest.mark.parametrize("wrapped", [False, True])
def test_after_an_extraction_that_captured_nothing_the_reason_is_given(
    tree, out, wrapped, llvm22, monkeypatch
):
    monkeypatch.chdir(tree)
    cause = "compiled nothing" if wrapped else "built at -O0"
    with pytest.raises(CorpusError, match=cause):
        record_build(["true"], out, llvm22) if wrapped else capture(
            database(tree, "cc -c a.c"), out
        )
    with pytest.raises(CorpusError, match=f"(?s)failed, so mend the cause first.*{cause}"):
        load_corpora(out)
    with pytest.raises(KeyboardInterrupt), Workspace(out).opened():
        raise KeyboardInterrupt
    with pytest.raises(CorpusError, match="did not finish"):
        load_corpora(out)


def test_the_suite_s_commands_can_be_interrupted_though_it_starts_in_the_background():
    child = "import conftest, os; os.execvp('sh', ['sh', '-c', 'kill -INT $$'])"
    script = '"$0" -c "$1" & wait $!'
    finished = subprocess.run(["sh", "-c", script, sys.executable, child], cwd=PROJECTS.parent)
    assert finished.returncode == 128 + signal.SIGINT


def test_two_extractions_cannot_share_a_folder(tree, out):
    with Workspace(out).opened(), pytest.raises(CorpusError, match="Another extraction"):
        capture(database(tree, "clang-22 -Oz -c a.c"), out)


def test_upstream_s_commands_take_upstream_s_flags(cli, tree, tmp_path):
    root = tmp_path / "all"
    run("clang-22", "-Oz", "-Xclang", "-fembed-bitcode=all", "-c", "a.c", cwd=tree)
    renames = ["--rename-section=.llvmbc=.code", "--rename-section=.llvmcmd=.line"]
    run("llvm-objcopy-22", *renames, "a.o", cwd=tree)
    cli(
        "extract_ir",
        f"--input={write(tmp_path, {'link': 'a.o'}) / 'link'}",
        *("--input_type=params", f"--obj_base_dir={tree}", f"--output_dir={root / 'one'}"),
        *("--num_workers=1", "--llvm_objcopy_path=llvm-objcopy-22", "--cmd_filter=^-Oz$"),
        *("--cmd_section_name=.line", "--bitcode_section_name=.code"),
    )
    cli("make_corpus", f"--input_dir={root / 'one'}", f"--output_dir={root / 'two'}")
    cli("combine_training_corpus", f"--root_dir={root}")
    combined = json.loads((root / "corpus_description.json").read_text())
    assert combined["modules"] == ["one/a.o", "two/a.o"]
    assert [corpus.name for corpus in load_corpora(root)] == ["one", "two"]
    flags = [f"--input_dir={root / 'one'}", f"--output_dir={tmp_path / 'three'}"]
    cli("make_corpus", *flags, "--default_args=-Os -fPIC")
    assert load_corpora(tmp_path / "three")[0].modules[0].command == ("-Os", "-fPIC")
    assert list(compile_corpus(tmp_path / "three")) == ["a.o"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the build"),
        (["--input=absent.json"], "CMAKE_EXPORT_COMPILE_COMMANDS"),
        (["--input=a.c"], "is not a compilation database"),
        (["--input=.", "--clang_path=/absent/clang"], "no compiler at /absent/clang"),
        (["--input=.", "--opt_level=fast"], "Use Oz or Os"),
        (["--input=.", "--cmd_filter=("], "not a regular expression"),
        (["--thinlto_build=local"], "--save-temps=import"),
        (["--", "absent-make"], "no program 'absent-make'"),
    ],
)
def test_a_mistake_gets_its_remedy_and_writes_nothing(cli, tree, out, words, message):
    database(tree, "clang-22 -Oz -c a.c")
    result = cli("extract_corpus", "--output_dir", out, *words, ok=False, cwd=tree)
    assert message in result.stderr
    assert not out.exists()
