"""Each learner and the tuner must shrink what the real compiler emits."""

import numpy as np
import pytest
from inlining_programs import constant_policy, make_corpus

from compiler_opt.core.deadline import NEVER
from compiler_opt.core.run_folder import open_run
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.evaluation.validation import LinkedSizeJudge, SplitConfig
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.store import save_policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.counterfactual import CounterfactualConfig
from compiler_opt.train.learner import Setting
from compiler_opt.train.loop import Trainer
from compiler_opt.train.ppo import PpoConfig, generalised_advantages
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.tune import TuneConfig, tune


def train(config, runner, corpus, root, rounds):
    """Returns the saving on a held-out module at each validation."""
    executor, split = InlineExecutor(), SplitConfig().split([corpus])
    assert len(split.training) == len(corpus.modules) - 1
    learner = config.create(Setting(runner, split.training, seed=0))
    judge = LinkedSizeJudge(Builder(runner, executor), split)
    with open_run(root, {}) as run:
        trainer = Trainer(learner, judge, executor, run, lambda *_: None)
        trainer.train(NEVER, rounds)
    return [point["saving"] for point in trainer.progress.curve]


def test_ppo_learns_to_beat_the_heuristic_that_it_cloned(llvm22, misjudged_corpus, tmp_path):
    # Inlining one of a helper's two calls loses, so a clone that seldom explores learns nothing.
    config = PpoConfig(
        clone_heuristic_steps=30,
        exploration=0.35,
        tasks_per_round=12,
        steps_per_round=20,
        learning_rate=3e-3,
        moving_average_decay_rate=0.8,
    )
    runner = CompilationRunner.create(llvm22, features="standard")
    savings = train(config, runner, misjudged_corpus, tmp_path, rounds=8)
    assert savings[0] == 0
    assert savings[-1] > 5


def test_the_counterfactual_learner_beats_the_heuristic(llvm22, misjudged_corpus, tmp_path):
    config = CounterfactualConfig(steps_per_round=100)
    savings = train(config, CompilationRunner.create(llvm22), misjudged_corpus, tmp_path, rounds=2)
    assert savings[-1] > 5


@pytest.mark.parametrize("features", ["standard", "extended"])
def test_enough_caution_for_a_callees_size_gives_up_the_gain(
    llvm22, misjudged_corpus, features, tmp_path
):
    runner = CompilationRunner.create(llvm22, features=features)
    savings = []
    for caution in (0, 100):
        config = CounterfactualConfig(steps_per_round=100, caution_per_instruction=caution)
        savings += train(config, runner, misjudged_corpus, tmp_path / str(caution), rounds=1)
    assert savings[0] > 5
    assert savings[1] == 0


def test_advantages_discount_later_surprises():
    rewards, values = np.array([1.0, 0.0, 2.0]), np.array([0.5, 1.0, 1.0])
    assert generalised_advantages(rewards, values, 0.5, 0.5).tolist() == [0.9375, -0.25, 1.0]


@pytest.fixture
def runner(llvm22):
    return CompilationRunner.create(llvm22)


def tune_inlining(runner, corpus, start, root, rounds):
    save_policy(start, root / "start")
    project = ProjectConfig(corpus.root, runner.toolchain.clang)
    config = TuneConfig(project, root, root / "start", rounds, decisions=["inlining"])
    return tune(config, InlineExecutor())


def test_tuning_shrinks_the_linked_binary_and_resumes_to_the_same_policy(
    runner, mixed_corpus, tmp_path
):
    whole = tune_inlining(runner, mixed_corpus, Policy(), tmp_path / "whole", rounds=2)
    first = tune_inlining(runner, mixed_corpus, Policy(), tmp_path / "parts", rounds=1)
    resumed = tune_inlining(runner, mixed_corpus, Policy(), tmp_path / "parts", rounds=2)
    sizes = [each.build.sizes.linked_bytes for each in (whole.baseline, first.best, whole.best)]
    assert sizes[0] > sizes[1] > sizes[2]
    assert resumed.policy.rules == whole.policy.rules
    assert resumed.best.build.binary == whole.best.build.binary


def test_a_tuned_policy_leaves_unseen_call_sites_to_its_network(
    runner, misjudged_corpus, modules, tmp_path
):
    tuned = tune_inlining(runner, misjudged_corpus, Policy(), tmp_path, rounds=1).policy
    seen, unseen = misjudged_corpus.modules[0], modules["helpers"]
    assert b"helper_" in runner.baseline(seen)
    assert b"helper_" not in runner.compile(seen, tuned).object_file
    assert runner.compile(unseen, tuned).object_file == runner.baseline(unseen)


def test_tuning_from_a_bad_policy_is_never_worse_than_the_baseline(runner, llvm22, tmp_path):
    source = "static int one(void) { return 1; } int two(void) { return one() + one(); }"
    corpus = make_corpus(tmp_path, llvm22, {"a.c": source.replace("1;", "*(volatile int *)8;")})
    tuned = tune_inlining(runner, corpus, constant_policy(runner.spec, False), tmp_path / "run", 3)
    baseline = tuned.baseline.build.sizes
    assert tuned.results["search"]["starting_linked_bytes"] > baseline.linked_bytes
    assert tuned.best.build.sizes == baseline
