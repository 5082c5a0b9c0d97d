"""The main job, through the commands, as a user runs it."""

import json
import shutil
import subprocess
import sys

import pytest
from inlining_programs import constant_policy, make_corpus, misjudged

from compiler_opt.cli import configuration
from compiler_opt.cli.main import COMMANDS
from compiler_opt.core.errors import ConfigError
from compiler_opt.policy.inlining import inlining_spec
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.store import load_policy, save_policy
from compiler_opt.problems.inlining.runner import CompilationRunner


@pytest.fixture(scope="module")
def inline_all(llvm22, tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    save_policy(constant_policy(CompilationRunner.create(llvm22).spec, inline=True), folder)
    return folder


def test_train_export_and_evaluate(cli, misjudged_corpus, tmp_path):
    from compiler_opt import traces

    data = f"--data_path={misjudged_corpus.root}"
    gin = "--gin_files=gin_configs/inlining/counterfactual.gin"
    trained = cli(
        "train_locally",
        data,
        gin,
        "--root_dir=run",
        "--num_rounds=2",
        "--trace_dir=traces",
        cwd=tmp_path,
    )
    assert "Round 2:" in trained.stderr
    assert "by linked size of 1 held-out modules" in trained.stdout
    assert (tmp_path / "run/saved_policy/saved_model.pb").exists()
    assert [len(episode) for episode in traces.read_trace(tmp_path / "traces")] == [12] * 8

    exported = cli(
        "export_policy", "--policy_path=run/saved_policy", "--output_dir=out", cwd=tmp_path
    )
    assert f"-fpass-plugin={tmp_path}/out/policy.so" in exported.stdout

    evaluated = cli(
        "evaluate", data, "--policy_path=run/saved_policy", "--output_dir=report", cwd=tmp_path
    )
    results = json.loads((tmp_path / "report/results.json").read_text())
    assert results["policy"]["linked_bytes"] < 0.95 * results["baseline"]["linked_bytes"]
    assert (
        sum(m["policy"]["object_bytes"] for m in results["modules"].values())
        == results["policy"]["object_bytes"]
    )
    assert results["functions"]["shrank"][0]["name"].startswith("helper_")
    assert "The policy trained or was tuned on this project" in evaluated.stdout


def test_trace_vocabulary_and_clone_lead_to_a_warm_start(cli, mixed_corpus, llvm22, tmp_path):
    data = f"--data_path={mixed_corpus.root}"
    cli(
        "generate_default_trace",
        data,
        "--output_path=trace",
        "--output_performance_path=sizes.csv",
        cwd=tmp_path,
    )
    rows = [line.split(",") for line in (tmp_path / "sizes.csv").read_text().splitlines()]
    assert [(row[1], row[2] == row[3]) for row in rows] == [("default", True)] * 5

    cli("generate_vocab", "--input=trace", "--output_dir=vocab", cwd=tmp_path)
    assert len((tmp_path / "vocab/callee_users.buckets").read_text().splitlines()) == 999

    steps = "--gin_bindings=Cloning.steps=600"
    cli("train_bc", "--data_path=trace", "--vocab_dir=vocab", "--root_dir=bc", steps, cwd=tmp_path)
    clone = load_policy(tmp_path / "bc")
    assert clone.safety == Safety()
    episode = (
        CompilationRunner.create(llvm22, "channel").compile(mixed_corpus.modules[0], clone).episode
    )
    assert "inlining_default" not in clone.spec.features
    assert (episode.actions == episode.feature("inlining_default")).mean() > 0.95


def test_ppo_says_so_when_nothing_beats_the_heuristic(cli, llvm22, tmp_path):
    source = "static int one(int *p) { return *p; } int two(int *p) { return one(p) + one(p + 1); }"
    corpus = make_corpus(tmp_path, llvm22, {"a.c": source})
    small = ["Ppo.tasks_per_round=2", "Ppo.steps_per_round=2", "Ppo.clone_heuristic_steps=50"]
    result = cli(
        "train_locally",
        "--gin_files=gin_configs/inlining/ppo.gin",
        "--route=channel",
        "--num_rounds=3",
        f"--data_path={corpus.root}",
        f"--root_dir={tmp_path / 'run'}",
        *(f"--gin_bindings={b}" for b in small),
    )
    assert "No policy beat LLVM's heuristic" in result.stdout
    assert "modules that it also trained on" in result.stdout


def test_tune_writes_a_policy_that_is_smaller_when_linked(cli, misjudged_corpus, tmp_path):
    cli("tune", f"--data_path={misjudged_corpus.root}", f"--root_dir={tmp_path}", "--num_rounds=1")
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["percent_saved"]["linked"] > 5
    assert load_policy(tmp_path).metadata["tuned_on"] == ["corpus"]


def test_a_broken_module_is_reported_as_text_and_the_rest_go_on(cli, llvm22, inline_all, tmp_path):
    corpus = make_corpus(tmp_path, llvm22, {"good.c": misjudged("a"), "bad.c": misjudged("b")})
    root = shutil.move(corpus.root, tmp_path / "<b>$x^$")
    words = [
        "evaluate",
        f"--data_path={root}",
        f"--policy_path={inline_all}",
        f"--output_dir={tmp_path}",
    ]
    next(root.rglob("bad*.bc")).write_bytes(b"BC\xc0\xde")
    assert "To reproduce:" in cli(*words).stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert (len(results["modules"]), len(results["failures"])) == (1, 1)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;$x^$" in page
    assert "<b>" not in page
    assert 'src="http' not in page

    next(root.rglob("good*.bc")).write_bytes(b"BC\xc0\xde")
    assert "Every module failed" in cli(*words, ok=False).stderr


def test_bad_input_is_named(cli, misjudged_corpus, inline_all, tmp_path):
    old = tmp_path / "clang"
    old.write_text("#!/bin/sh\necho clang version 14.0.6; echo Target: x86_64-pc-linux-gnu\n")
    old.chmod(0o755)
    save_policy(constant_policy(inlining_spec(["phase_of_moon"]), True), tmp_path / "foreign")
    good = [
        "evaluate",
        f"--data_path={misjudged_corpus.root}",
        f"--policy_path={inline_all}",
        f"--output_dir={tmp_path}",
    ]
    for flag, message in [
        ("--clang_path=no-such-clang", "There is no compiler at no-such-clang"),
        (f"--clang_path={old}", "too old"),
        (f"--data_path={tmp_path}", "extract_corpus"),
        (f"--policy_path={tmp_path}", "is not a policy"),
        (f"--policy_path={tmp_path / 'foreign'}", "'phase_of_moon'"),
        ("--route=channel", "Use the plugin"),
        ("--num_worker=1", "num_workers"),
    ]:
        assert message in cli(*good, flag, ok=False).stderr
    assert "Did you mean 'evaluate'?" in cli("evalute", ok=False).stderr


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Ppo.learning_rat=1", "Did you mean 'Ppo.learning_rate'?"),
        ("Ppo.batch_size='large'", "Ppo.batch_size must be a whole number"),
        ("Ppo.scaling=log", "quotes around text"),
        ("train_eval.learner=@Pop()", "Pop"),
    ],
)
def test_a_mistyped_binding_is_named(binding, message):
    from compiler_opt.workflows.registry import CONFIGS

    with pytest.raises(ConfigError) as caught:
        configuration.load(CONFIGS, ["train_eval"], ["gin_configs/inlining/ppo.gin"], [binding])
    assert message in str(caught.value)


def test_the_recommended_gin_file_spells_out_the_defaults():
    from compiler_opt.workflows.registry import CONFIGS

    files = ["gin_configs/inlining/counterfactual.gin"]
    (config,) = configuration.load(CONFIGS, ["train_eval"], files, [])
    assert config.learner == CONFIGS["Counterfactual"]()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_answers_without_tensorflow(command):
    words = [sys.executable, "-X", "importtime", "-m", "compiler_opt", command, "--help"]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    assert f"usage: compiler-opt {command}" in result.stdout
    assert "tensorflow" not in result.stderr


def test_doctor_tells_the_two_compilers_apart(cli):
    assert "wrongly" in cli("doctor", "--clang_path=clang-19").stdout
    assert "wrongly" not in cli("doctor", "--clang_path=clang-22").stdout
    assert "no clang on PATH" in cli("doctor", ok=False, env={"PATH": "/nonexistent"}).stderr
