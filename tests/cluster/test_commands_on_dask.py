import json

import pytest
import tiny_training
from worker_jobs import processes_under, script, wait_until


def test_training_on_workers_of_which_one_is_killed_equals_local_training(
    cluster, llvm22, tmp_path, tmp_path_factory
):
    # This worker's clang stalls once the first round is saved, so the kill lands inside a job.
    stall, stalled = tmp_path / "checkpoints", tmp_path / "stalled"
    clang = script(
        tmp_path / "clang",
        f'case "$*" in *-fpass-plugin*) [ -e {stall} ] && touch {stalled} && sleep 600;; esac\n'
        f'exec {llvm22.clang} "$@"',
    )
    cluster.add_workers("victim", COMPILER_OPT_CLANG=str(clang))
    cluster.add_workers("survivor")
    flags = ["--executor=dask", f"--scheduler_address={cluster.address}"]
    words = tiny_training.words(
        tiny_training.corpus(tmp_path_factory.getbasetemp(), llvm22), tmp_path, *flags
    )
    with tiny_training.start(words, tmp_path / "tmp") as command:
        try:
            said = tiny_training.read_until(command, "Round 1:")
            wait_until(stalled.exists)
            cluster.kill("victim")
            said += command.stdout.read()
            command.wait()
        finally:
            command.kill()
    assert command.returncode == 0, said
    assert "Dask worker victim has left" in said
    assert "Traceback" not in said
    assert json.loads((tmp_path / "progress.json").read_text())["set_aside"] == {}
    assert tiny_training.weights(tmp_path) == tiny_training.undisturbed(
        tmp_path_factory.getbasetemp(), llvm22
    )
    wait_until(lambda: not processes_under(cluster.folder / "victim"))


def test_evaluate_gives_the_same_sizes_on_a_cluster_that_it_starts(graded, tmp_path):
    def sizes(executor):
        words = ["evaluate", f"--data_path={graded.root}", "--policy_path=pretrained"]
        words += [f"--output_dir={tmp_path / executor}", f"--executor={executor}"]
        with tiny_training.start([*words, "--num_workers=2"], tmp_path / "tmp") as command:
            said = command.stdout.read()
        assert command.returncode == 0, said
        assert list((tmp_path / "tmp").iterdir()) == []
        return said.replace(executor, ""), (tmp_path / executor / "results.json").read_text()

    assert sizes("dask") == sizes("local")


def test_extraction_says_that_it_stays_on_this_machine(cli, graded, tmp_path):
    database = graded.root.parent / "src" / "compile_commands.json"
    said = cli(
        "extract_corpus", f"--input={database}", f"--output_dir={tmp_path}", "--executor=dask"
    )
    assert "Extraction reads this machine's files, so it runs here and not on Dask" in said.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            ["--executor=local", "--scheduler_address=127.0.0.1:1"],
            "--scheduler_address is for Dask",
        ),
        (["--executor=dask", "--scheduler_address="], "--scheduler_address is empty"),
        (["--executor=dask", "--tls_cert=x.pem"], "The TLS flags go with --scheduler_address"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(cli, graded, tmp_path, flags, message):
    words = [f"--data_path={graded.root}", "--policy_path=pretrained", f"--output_dir={tmp_path}"]
    assert message in cli("evaluate", *words, *flags, ok=False).stderr
