"""Under ml-compiler-opt's bindings, a warm start is kept, and what it overrides is named."""

import dataclasses

import numpy as np
import pytest
from inlining_programs import make_corpus, misjudged

from compiler_opt.cli.configuration import load_recipe
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import OutOfTimeError
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.cloning import CloningConfig, clone_episodes
from compiler_opt.train.learner import Setting
from compiler_opt.workflows.problem_setup import TrainConfig
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.train import train

ES = "compiler_opt/es/inlining/gin_configs/blackbox_learner.gin"
# The heuristic inlines `one`, and keeps the other helpers.
SMALL = "\nstatic int one(int *p) { return *p; } int two(int *p) { return one(p) + one(p + 1); }"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, llvm22):
    return make_corpus(tmp_path_factory.mktemp("warm"), llvm22, {"a.c": misjudged("a", 2) + SMALL})


@pytest.fixture(scope="module")
def runner(llvm22):
    return CompilationRunner.create(llvm22)


@pytest.fixture(scope="module")
def episode(runner, corpus):
    return runner.compile(corpus.modules[0], None).episode


@pytest.fixture(scope="module")
def warm(runner, corpus, episode):
    rng = np.random.default_rng(0)
    clone, _ = clone_episodes([episode], runner.spec, CloningConfig(steps=200), rng)
    return Setting(runner, corpus.modules, 0, Policy(clone))


def es(*bindings):
    theirs = ("precision_parameter=0.5", "total_num_perturbations=20")
    return load_recipe([ES], [*(f"BlackboxLearnerConfig.{b}" for b in theirs), *bindings]).learner


def perturbed(learner):
    return [each for job in learner.propose(0, learner.policy()).jobs for each in job.policies]


@pytest.mark.parametrize(
    ("bindings", "is_erased"), [([], False), (["Es.relative_noise=False"], True)]
)
def test_upstream_s_noise_does_not_erase_a_warm_start(warm, episode, bindings, is_erased):
    observations = episode.observations_for(warm.start.spec)
    policies = perturbed(es(*bindings).create(warm))
    alike = [len(set(policy.logits(observations).argmax(axis=1))) == 1 for policy in policies]
    assert (sum(alike) > len(alike) / 4) == is_erased


def test_a_resumed_run_keeps_the_noise_that_it_began_with(warm):
    def first_kernel(learner):
        return perturbed(learner)[0].network.layers[0][0]

    begun, resumed = es().create(warm), es().create(dataclasses.replace(warm, start=None))
    resumed.restore(begun.state())
    assert np.array_equal(first_kernel(resumed), first_kernel(begun))
    resumed.restore(store.pack_policy("policy", warm.start))
    absolute = es("Es.relative_noise=False").create(warm)
    assert np.array_equal(first_kernel(resumed), first_kernel(absolute))


@pytest.mark.parametrize("recipe", ["counterfactual", "ppo", "dqn_final", "es"])
@pytest.mark.parametrize(("layers", "is_named"), [("(64, 64)", True), ("(8,)", False)])
def test_layers_that_a_warm_start_overrides_are_named(
    runner, corpus, log, recipe, layers, is_named
):
    start = Policy(
        Network.initial(runner.spec, Scaling.identity(len(runner.spec.features), "log"), (8,), 0)
    )
    binding = f"ActorDistributionNetwork.fc_layer_params={layers}"
    config = load_recipe([f"gin_configs/inlining/{recipe}.gin"], [binding]).learner
    config.create(Setting(runner, corpus.modules, 0, start))
    assert ("has layers of (8,)" in log.text and "fc_layer_params" in log.text) == is_named


def test_the_pretrained_policy_overrides_nothing_of_the_default_recipe(runner, corpus, log):
    start = store.load_policy(store.PRETRAINED)
    load_recipe().learner.create(Setting(runner, corpus.modules, 0, start))
    assert "No effect" not in log.text


def test_training_s_first_links_keep_to_the_time_budget(corpus, llvm22, tmp_path):
    link = f"{llvm22.clang} -fuse-ld=lld -shared a.c.o -o out.so"
    project = ProjectConfig(corpus.root, link_command=link, link_dir=corpus.root.parent / "src")
    with pytest.raises(OutOfTimeError, match="still being linked"):
        train(TrainConfig(project, tmp_path, load_recipe()), InlineExecutor(), Deadline.after(0))
