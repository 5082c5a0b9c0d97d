"""What e1d68bd stored still opens whole, and resumes. See record_second.py."""

import json
import re
import shutil
from pathlib import Path

import pytest
from released_runs import read
from second_runs import BINDINGS, DATA, HERE
from small_program import BUILD

from compiler_opt.cli.configuration import load_recipe
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.evaluation.stored_link import StoredLink
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.store import load_policy, save_policy, to_arrays
from compiler_opt.search.measurements import read_measurements
from compiler_opt.workflows.problem_setup import TrainConfig
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.shrink_state import State
from compiler_opt.workflows.tune import TuneConfig, tune

FOR_FUNCTIONS = [
    "hash registers hinted-most-used",
    "hash skip early-machinelicm",
    "main add keep-frame-pointer",
    "main registers most-used",
    "sum registers densest",
    "sum schedule source",
    "sum skip early-machinelicm",
]


@pytest.fixture(autouse=True)
def stored(tmp_path, llvm22, monkeypatch):
    """Enters a copy of the data, whose runs name whichever build of clang 22 is installed."""
    copy = shutil.copytree(DATA, tmp_path / "data")
    for archive in copy.glob("*.tar.xz"):
        shutil.unpack_archive(archive, copy)
    for path in copy.rglob("*.json"):
        path.write_text(path.read_text().replace(HERE, str(copy)))
    for path in copy.glob("*/run.json"):
        run = read(path)
        run["identity"]["the compiler"] = llvm22.version
        path.write_text(json.dumps(run))
    monkeypatch.chdir(copy)


def for_functions(policy):
    return [str(rule) for rule in policy.rules.named if rule.function != "*"]


def test_a_policy_of_version_2_has_its_rules_and_limits():
    assert read(Path("tuning/saved_policy/policy.json"))["format_version"] == 2
    policy = load_policy("tuning")
    assert for_functions(policy) == FOR_FUNCTIONS
    assert [r.saved for r in policy.rules.named if r.function == "main"] == [22, 3]
    assert policy.safety.max_frame_growth == 128
    assert (policy.network, policy.effort) == (None, 0)


def test_a_policy_of_version_3_has_both_networks_and_its_preset_also_when_saved_again():
    assert read(Path("training/saved_policy/policy.json"))["format_version"] == 3
    save_policy(load_policy("training"), Path("again"))
    first, again = load_policy("training"), load_policy("again")
    assert first.functions.spec.problem == "functions"
    assert first.presets == again.presets
    assert ["* option rerun-oz-in-link" in map(str, p) for p in first.presets.values()] == [True]
    assert all((to_arrays(again)[name] == each).all() for name, each in to_arrays(first).items())


def test_a_corpus_has_its_link():
    (corpus,) = load_corpora("corpus")
    link = StoredLink.read(corpus.root)
    assert sorted(module.name for module in corpus.modules) == ["lib.o", "main.o"]
    assert (link.words, link.directory) == (("clang-22", "-fuse-ld=lld", "{objects}"), corpus.root)


@pytest.mark.parametrize("run", ["tuning", "training", "shrunk"])
def test_measurements_have_trials_of_both_kinds(run):
    found, projects = read_measurements(Path(run))
    assert projects == ["corpus"]
    assert {name for name, each in found.items() if len(each.savings)} == {"inlining", "functions"}


def test_a_tuning_resumes_with_its_rules_and_its_counts(log):
    config = TuneConfig(ProjectConfig(Path("corpus")), Path("tuning"), num_rounds=1, guided=False)
    tuned = tune(config, InlineExecutor())
    assert "Resuming after round 1" in log.text
    assert for_functions(tuned.policy) == FOR_FUNCTIONS
    assert tuned.results["search"]["trials"] == 96


def test_a_training_on_links_resumes_with_both_networks(log):
    from compiler_opt.workflows.train import train

    recipe = load_recipe(gin_bindings=BINDINGS)
    config = TrainConfig(ProjectConfig(Path("corpus")), Path("training"), recipe, num_rounds=1)
    before = to_arrays(load_policy("training"))
    after = to_arrays(train(config, InlineExecutor()).policy)
    assert "Resuming after round 1" in log.text
    assert all((after[name] == each).all() for name, each in before.items())


def test_shrink_goes_on_from_its_rules_in_a_folder_that_has_moved(cli):
    state = State.load(Path("shrunk"))
    assert state.target == str(Path("app").absolute()) and "hash" in state.functions
    words = ["--root_dir=shrunk", "--advice_budget=0", "--num_workers=1", "--decisions="]
    said = cli("shrink", *words, "--num_rounds=1", "--", *BUILD).stderr
    assert re.search(r"Going on from \d\d rules", said)
    assert for_functions(load_policy("shrunk")) == FOR_FUNCTIONS
