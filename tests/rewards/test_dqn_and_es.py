"""DQN and evolution strategies must each shrink what the real compiler emits."""

import numpy as np
import pytest

from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy import store
from compiler_opt.train.dqn import DqnConfig
from compiler_opt.train.es import EsConfig, signed_ranks
from compiler_opt.train.learner import Setting
from compiler_opt.train.studies.dense import EstimatedRunner


def train(learner, rounds):
    for index in range(rounds):
        work = learner.propose(index, learner.policy())
        results = list(InlineExecutor().map(work.fn, work.jobs))
        learner.learn(index, results)
    return results


def saving(runner, corpora, policy):
    """Returns the share of an unseen module that the policy saves."""
    module = max(corpora[1].modules, key=lambda module: module.bitcode.stat().st_size)
    return 1 - runner.compile(module, policy).episode.cost / runner.baseline_cost(module)


def assert_goes_on_alike(config, setting, learner, results):
    restored = config.create(setting)
    restored.restore(learner.state())
    before = store.to_arrays(learner.policy())["bias0"]
    for each in (learner, restored):
        each.learn(99, results)
    ours, theirs = (store.to_arrays(each.policy()) for each in (learner, restored))
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours)
    return not np.array_equal(before, ours["bias0"])


def test_dqn_learns_from_ir2native_that_a_loss_now_pays_at_the_last_call(
    runner, corpora, estimator
):
    config = DqnConfig(
        hidden=(32,),
        tasks_per_round=4,
        steps_per_round=150,
        discount_factor=0.9,
        temperature=50.0,
        learning_rate=3e-3,
    )
    setting = Setting(EstimatedRunner.of(runner, estimator), corpora[0].modules, seed=0)
    learner = config.create(setting)
    results = train(learner, 4)
    assert saving(runner, corpora, learner.policy()) > 0.15
    assert assert_goes_on_alike(config, setting, learner, results)


def test_es_learns_to_beat_the_heuristic_that_it_cloned(runner, corpora):
    config = EsConfig(
        clone_heuristic_steps=50,
        exploration=0.4,
        noise=0.3,
        learning_rate=0.3,
        directions_per_round=6,
    )
    setting = Setting(runner, corpora[0].modules, seed=0)
    learner = config.create(setting)
    train(learner, 1)
    assert saving(runner, corpora, learner.policy()) == 0
    results = train(learner, 4)
    assert saving(runner, corpora, learner.policy()) > 0.15
    assert_goes_on_alike(config, setting, learner, results)


@pytest.mark.parametrize(
    ("values", "ranks"), [([0.0, -90.0, 1.0, 0.0], [0, -1, 0.5, 0]), ([0.0, 0.0], [0, 0])]
)
def test_a_direction_weighs_by_its_rank_and_a_tie_weighs_nothing(values, ranks):
    assert signed_ranks(np.array(values)).tolist() == ranks
