"""Real commands that are interrupted, killed or out of disk space, and then run again."""

import json
import os
import re
import shutil
import signal

import pytest
import tiny_training
from inlining_programs import FLAGS, constant_policy, misjudged
from tiny_training import read_until, start
from worker_jobs import processes_under, script, wait_until

from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.policy import store
from compiler_opt.problems.inlining.runner import CompilationRunner


@pytest.fixture
def data(tmp_path_factory, llvm22):
    return tiny_training.corpus(tmp_path_factory.getbasetemp(), llvm22)


def stop(command, number, folder):
    """Signals the command's whole group, as a terminal does, and checks what it leaves behind."""
    os.killpg(command.pid, number)
    said = command.communicate()[0]
    assert "Traceback" not in said
    assert command.returncode == (-number if number == signal.SIGKILL else 130), said
    wait_until(lambda: not processes_under(folder / "tmp"))
    assert list((folder / "tmp").iterdir()) == []
    assert list(folder.rglob("*.partial")) == []
    return said


def finish(command, status=0):
    said = command.communicate()[0]
    assert "Traceback" not in said
    assert command.returncode == status, said
    return said


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_training_survives_a_kill_and_a_full_disk_and_ends_as_if_unbroken(
    data, tmp_path, tmp_path_factory, llvm22
):
    root, tmp = tmp_path / "run", tmp_path / "tmp"
    words = tiny_training.words(data, root, "--num_workers=2")
    first = start(words, tmp)
    said = read_until(first, "Round 2:")
    said += stop(first, signal.SIGKILL, tmp_path)
    done = int(re.findall(r"Round (\d):", said)[-1])

    checkpoints = contents(root / "checkpoints")
    said = finish(start(words, tmp, max_file_bytes=1 << 20), status=1)
    assert int(re.search(r"Resuming after round (\d)", said)[1]) >= done
    assert re.search(r"error: .*File too large.*Free some space", said)
    assert contents(root / "checkpoints") == checkpoints
    assert store.load_policy(root).metadata["rounds"] >= 1

    newest = max(checkpoints)
    newest.write_bytes(checkpoints[newest][:-1000])
    assert f"{newest} is damaged; going back" in finish(start(words, tmp))
    assert tiny_training.weights(root) == tiny_training.undisturbed(
        tmp_path_factory.getbasetemp(), llvm22
    )


def test_tuning_resumes_after_a_kill_and_refuses_a_second_run_or_another_corpus(
    data, tmp_path, llvm22, cli
):
    policy = tmp_path / "policy"
    store.save_policy(constant_policy(CompilationRunner.create(llvm22).spec, False), policy)

    def tune(root, corpus=data):
        flags = [f"--data_path={corpus}", f"--root_dir={tmp_path / root}", "--num_workers=1"]
        return ["tune", *flags, f"--policy_path={policy}", "--num_rounds=2"]

    cli(*tune("unbroken"))
    command = start(tune("run"), tmp_path / "tmp")
    read_until(command, "Round 1:")
    os.kill(command.pid, signal.SIGSTOP)
    assert "Another run is using" in cli(*tune("run"), ok=False).stderr
    stop(command, signal.SIGKILL, tmp_path)
    assert "Resuming after round" in cli(*tune("run")).stderr
    assert contents(tmp_path / "run" / "saved_policy") == {
        tmp_path / "run" / "saved_policy" / path.name: content
        for path, content in contents(tmp_path / "unbroken" / "saved_policy").items()
    }

    changed = shutil.copytree(data, tmp_path / "changed" / data.name)
    flags = changed / "m0.c.o.cmd"
    flags.write_bytes(flags.read_bytes().replace(b"-Oz", b"-Os"))
    assert "the corpus was 4 modules" in cli(*tune("run", changed), ok=False).stderr


def test_a_corpus_from_a_newer_clang_is_refused_before_any_work(data, tmp_path, llvm19, cli):
    flags = [f"--data_path={data}", f"--root_dir={tmp_path}", f"--clang_path={llvm19.clang}"]
    assert "LLVM 22" in cli("tune", *flags, ok=False).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_extraction_resumes_and_its_hung_compiler_dies_with_it(number, tmp_path, llvm22):
    hang = tmp_path / "hang"
    clang = script(
        tmp_path / "clang",
        f'case "$*" in *last.c*) [ -e {hang} ] && rm {hang} && sleep 600;; esac\n'
        f'exec {llvm22.clang} "$@"',
    )
    entries = []
    for name in ("first.c", "last.c"):
        (tmp_path / name).write_text(misjudged(name[0]))
        arguments = [str(clang), *FLAGS, "-c", name]
        entries.append({"directory": str(tmp_path), "file": name, "arguments": arguments})
    database = tmp_path / "compile_commands.json"
    database.write_text(json.dumps(entries))
    words = ["extract_corpus", f"--input={database}", f"--output_dir={tmp_path / 'corpus'}"]
    words += [f"--clang_path={clang}", "--num_workers=1"]

    hang.touch()
    command = start(words, tmp_path / "tmp")
    wait_until(lambda: not hang.exists())
    stop(command, number, tmp_path)
    (kept,) = (tmp_path / "corpus").glob("*.bc")
    written = kept.stat().st_mtime_ns
    finish(start(words, tmp_path / "tmp"))
    assert len(load_corpora(tmp_path / "corpus")[0].modules) == 2
    assert kept.stat().st_mtime_ns == written
