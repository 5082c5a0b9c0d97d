"""A slip gets a true message, or none where none is due."""

import dataclasses
import logging
import os
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
from inlining_programs import make_corpus, misjudged

from compiler_opt.cli import configuration
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import ConfigError, TrainingError
from compiler_opt.core.run_folder import open_run
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.inlining import inlining_spec
from compiler_opt.workflows import settings
from compiler_opt.workflows.explain import ExplainConfig, explain_policy
from compiler_opt.workflows.export import ExportConfig, export
from compiler_opt.workflows.problem_setup import TrainConfig
from compiler_opt.workflows.project import ProjectConfig


@pytest.fixture(scope="module")
def corpus(llvm22, tmp_path_factory):
    sources = {f"{name}.c": misjudged(name, 3) for name in "ab"}
    return make_corpus(tmp_path_factory.mktemp("slips"), llvm22, sources).root


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("compiler_opt"), "propagate", True)
    return caplog


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("Counterfactual.batch_size=0", "batch_size must be a whole number, above 0, not 0"),
        ("Counterfactual.batch_size=True", "batch_size must be a whole number"),
        ("Counterfactual.hidden=('a',)", "hidden must be a list in which each item is a whole"),
        ("Counterfactual.hidden=(8, 0)", "hidden must be a list in which"),
        ("Counterfactual.learning_rate=1e999", "learning_rate must be a finite number"),
        ("Counterfactual.sampling=3", "sampling must be @FlipSampling()"),
        ("FlipSampling.curiosity=2", "curiosity must be a number, from 0 to 1"),
        ("Validation.projects='a'", "projects must be a list"),
        ("Inlining.add_flags=[2]", "each item is text in quotes"),
        ("Inlining.replace_flags={'-a': 2}", "must be written {'-flag': 'new value'}"),
        ("train_eval.num_policy_iterations='9'", "num_policy_iterations must be a whole number"),
    ],
)
def test_a_setting_out_of_range_is_refused_by_name(binding, message):
    with pytest.raises(ConfigError) as caught:
        configuration.load_recipe(gin_bindings=[binding])
    assert message in str(caught.value)


def test_every_setting_refuses_what_makes_no_sense():
    from compiler_opt.workflows.registry import CONFIGS

    for name, kind in CONFIGS.items():
        settings.check(kind(), CONFIGS)
        for field, hint in typing.get_type_hints(kind).items():
            wrong = [] if hint is typing.Any else [object(), float("nan"), -1]
            for value in wrong[: 2 if field == "caution_bytes" else None]:
                with pytest.raises(ConfigError, match=f"{name}.{field} must be"):
                    settings.check(kind(**{field: value}), CONFIGS)


@pytest.mark.parametrize("learner", ["Counterfactual", "Dqn", "Ppo"])
def test_training_that_diverges_blames_the_learning_rate(learner, corpus, tmp_path):
    from compiler_opt.workflows.train import train

    bindings = [f"train_eval.learner=@{learner}()", f"{learner}.learning_rate=1e30"]
    recipe = configuration.load_recipe(gin_bindings=[*bindings, f"{learner}.steps_per_round=20"])
    if learner != "Counterfactual":
        few = dataclasses.replace(recipe.learner, tasks_per_round=2)
        recipe = dataclasses.replace(recipe, learner=few)
    with pytest.raises(TrainingError, match="lower learning rate"):
        train(TrainConfig(ProjectConfig(corpus), tmp_path, recipe, num_rounds=2), InlineExecutor())


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_into_a_closed_pipe_is_no_error(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "compiler_opt", "tune", "--help"]
    environment = {**os.environ, "PYTHONUNBUFFERED": unbuffered}
    finished = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (finished.returncode, finished.stderr) == (141, b"")


def test_nan_is_refused_and_a_repeated_input_is_reported(cli, tmp_path):
    words = ["extract_corpus", f"--output_dir={tmp_path}", "--input=first"]
    assert "--time_budget is not a number" in cli(*words, "--time_budget=nan", ok=False).stderr
    assert "Only the last --input is used: last" in cli(*words, "--input=last", ok=False).stderr


def test_an_export_names_the_flags_that_it_does_not_use(tmp_path, said):
    config = ExportConfig(Path("pretrained"), tmp_path)
    export(config, InlineExecutor())
    assert "No effect" not in said.text
    project = ProjectConfig(link_command="clang x.o")
    export(dataclasses.replace(config, target_triple="bogus", project=project), InlineExecutor())
    assert "not aot: --target_triple" in said.text
    assert "nothing is distilled: --link_command" in said.text


def test_explain_does_not_count_a_module_outside_the_link_as_failed(corpus, llvm22, tmp_path):
    source = corpus.parent / "src"
    subprocess.run(
        [llvm22.clang, "-Oz", "-fPIC", "-c", "a.c", "-o", "a.c.o"], cwd=source, check=True
    )
    link = f"{llvm22.clang} -shared -fuse-ld=lld a.c.o -o a.so"
    project = ProjectConfig(corpus, link_command=link, link_dir=source)
    results = explain_policy(ExplainConfig(project, Path("pretrained"), tmp_path), InlineExecutor())
    assert (results["modules"], results["skipped_modules"]) == (1, 0)


def test_of_two_long_links_only_the_difference_is_shown(tmp_path):
    objects = " ".join(f"part{number}.o" for number in range(300))
    with open_run(tmp_path, {"--link_command": f"clang -O1 {objects} -lm"}) as run:
        run.save(1, {}, {})
    changed = {"--link_command": f"clang -O2 {objects.replace('part7.o ', '')} -lm -s"}
    with pytest.raises(ConfigError) as refusal, open_run(tmp_path, changed):
        pass
    assert str(refusal.value).splitlines()[1:-1] == [
        "  --link_command now has -O2 in place of -O1; lacks part7.o; adds -s"
    ]


def test_train_bc_learns_from_every_trace_that_it_is_given(cli, tmp_path):
    from compiler_opt import traces
    from compiler_opt.policy.store import load_policy

    rows = np.arange(4)[:, None]
    for name in ("first", "second"):
        episode = Episode(f"{name}/a", inlining_spec(["x"]), rows, rows[:, 0] // 2, 1.0)
        traces.write_trace(tmp_path / name, [episode])
    words = ["--data_path=first", "--data_path=second", "--gin_bindings=Cloning.steps=5"]
    cli("train_bc", *words, "--root_dir=.", cwd=tmp_path)
    assert load_policy(tmp_path).metadata["projects"] == ["first", "second"]
