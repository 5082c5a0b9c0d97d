"""What the first release stored still opens, resumes and decides as it did. See record.py."""

import json
import shutil

import pytest
from released_runs import DATA, TRAIN, TUNE, estimates, outcome, read, summary

from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.store import PRETRAINED_DIR, load_policy, save_policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.studies.ir2native import load_estimator
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.tune import TuneConfig, tune

EXPECTED = read(DATA / "expected.json")


@pytest.fixture(scope="module")
def measure(llvm22):
    (corpus,) = load_corpora(DATA / "corpus")
    runner = CompilationRunner.create(llvm22)
    return lambda path: outcome(runner, corpus, path and load_policy(path))


@pytest.fixture
def stored(tmp_path, llvm22):
    """A copy of the data, whose runs name whichever build of clang 22 is installed."""
    copy = shutil.copytree(DATA, tmp_path / "data")
    shutil.unpack_archive(copy / "training.tar.gz", copy)
    for path in copy.glob("*/run.json"):
        run = read(path)
        run["identity"]["the compiler"] = llvm22.version
        path.write_text(json.dumps(run))
    return copy


def test_a_corpus_gives_the_same_baseline(measure):
    assert measure(None) == EXPECTED["heuristic"]


@pytest.mark.parametrize("name", ["trained", "tuned"])
def test_a_policy_decides_the_same(measure, name):
    assert measure(DATA / name) == EXPECTED[name]


def test_rules_for_sites_and_callees_survive_being_saved_again(measure, tmp_path):
    save_policy(load_policy(DATA / "tuned"), tmp_path)
    assert measure(tmp_path) == EXPECTED["tuned"]


def test_a_trace_holds_the_same_episodes():
    from compiler_opt.traces import read_trace

    assert [summary(episode) for episode in read_trace(DATA / "trace")] == EXPECTED["trace"]


def test_an_estimator_gives_the_same_sizes():
    assert estimates(load_estimator(DATA)) == pytest.approx(EXPECTED["estimates"], rel=1e-4)


def test_a_half_finished_training_goes_on_to_the_same_decisions(cli, stored, measure):
    result = cli(*TRAIN, "--num_rounds=4", cwd=stored)
    assert "Resuming after round 2" in result.stderr
    assert measure(stored / "training") == EXPECTED["trained"]
    assert load_policy(stored / "training").safety is None


def test_a_half_finished_training_takes_no_link(cli, stored):
    link = "--link_command=clang-22 -fuse-ld=lld -shared -nostdlib {objects}"
    result = cli(*TRAIN, "--num_rounds=4", link, cwd=stored, ok=False)
    assert "holds a run with no link, which cannot go on with one" in result.stderr


def test_a_tuning_from_the_pretrained_policy_outlives_that_policys_weights(stored, log):
    # The hash of the first release's pretrained weights, as its runs record it.
    released = "b02b6f43c8cb"
    assert released not in read(PRETRAINED_DIR / "inlining/policy.json")["weights"]
    run = read(stored / "tuning/run.json")
    run["identity"]["the starting policy"] = released
    (stored / "tuning/run.json").write_text(json.dumps(run))
    config = TuneConfig(ProjectConfig(stored / "corpus"), stored / "tuning", num_rounds=1, seed=3)
    results = tune(config, InlineExecutor()).results
    assert "Resuming after round 1" in log.text
    assert results["policy"]["linked_bytes"] == EXPECTED["tuning_linked_bytes"]


def test_a_half_finished_tuning_keeps_what_it_found_and_goes_on(cli, stored):
    def linked_bytes_after(rounds):
        shutil.rmtree(stored / "tuning/saved_policy")
        (stored / "tuning/results.json").unlink()
        result = cli(*TUNE, f"--num_rounds={rounds}", cwd=stored)
        assert "Resuming after round 1" in result.stderr
        return read(stored / "tuning/results.json")["policy"]["linked_bytes"]

    assert linked_bytes_after(1) == EXPECTED["tuning_linked_bytes"]
    assert linked_bytes_after(2) <= EXPECTED["tuning_linked_bytes"]
