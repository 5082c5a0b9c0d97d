"""CompilerGym's checkpoints would not load when the observation or the pass list changed."""

import json

import numpy as np
import pytest
from inlining_programs import make_corpus
from pass_order_programs import repetitive

from compiler_opt.core.errors import ConfigError, SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rebind import with_actions
from compiler_opt.policy.scaling import Scaling
from compiler_opt.policy.store import load_policy, save_policy
from compiler_opt.problems.pass_order import binding, features
from compiler_opt.problems.pass_order.env import PassOrderEnv
from compiler_opt.problems.pass_order.problem import play

# LLVM 22 has no tlshoist, and LLVM 19 no global-merge-func.
OLD_ACTIONS = ("tlshoist", "reg2mem", "mergefunc", "lcssa", "adce", "sccp")
NEW_ACTIONS = ("global-merge-func", "mergefunc", "sink")


def train(cli, corpus, root, toolchain, actions, steps_left, *flags):
    bindings = [
        f"PassOrder.actions={actions!r}",
        f"PassOrder.steps_left={steps_left}",
        "PassOrder.max_steps=2",
        "Ppo.tasks_per_round=2",
        "Ppo.learning_rate=0.01",
    ]
    return cli(
        "train_locally",
        "--gin_files=gin_configs/pass_order/ppo.gin",
        f"--data_path={corpus.root}",
        f"--root_dir={root}",
        f"--clang_path={toolchain.clang}",
        "--num_workers=1",
        *(f"--gin_bindings={binding}" for binding in bindings),
        *flags,
    )


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, llvm19):
    return make_corpus(tmp_path_factory.mktemp("twins"), llvm19, {"one.c": repetitive("one")})


@pytest.fixture(scope="module")
def trained_on_19(cli, corpus, llvm19, tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    train(cli, corpus, root, llvm19, OLD_ACTIONS, True, "--num_rounds=4")
    return root


def untrained(names, actions=("sroa", "gvn")):
    spec = Spec(features.PROBLEM, tuple(names), actions)
    return Policy(Network.initial(spec, Scaling.identity(len(names), "log"), (4,), seed=0))


def test_ppo_learns_the_pass_that_pays(trained_on_19, source, llvm19):
    policy = load_policy(trained_on_19, features.PROBLEM)
    with PassOrderEnv.for_policy(source, policy, toolchain=llvm19) as env:
        (logits,) = policy.logits(env.reset()[0][None])
    assert np.exp(logits[OLD_ACTIONS.index("mergefunc")]) / np.exp(logits).sum() > 0.25
    assert "mergefunc" in binding.best_sequences(policy)[0]


def test_evaluation_takes_57_inputs_from_the_policy(trained_on_19, source, llvm19):
    policy = load_policy(trained_on_19, features.PROBLEM)
    with PassOrderEnv.for_policy(source, policy, toolchain=llvm19) as env:
        steps, _ = play(env, policy)
    assert steps["observations"].shape == (2, 57)
    assert steps["observations"][:, -1].tolist() == [2, 1]
    with pytest.raises(ConfigError, match="The policy decides `steps_left`"):
        PassOrderEnv.for_policy(source, policy, steps_left=False)


def test_a_policy_of_56_inputs_searches_too(cli, source, llvm22, tmp_path):
    save_policy(untrained(features.AUTOPHASE), tmp_path / "policy")
    flags = [f"--policy_path={tmp_path / 'policy'}", "--search=guided", "--max_tries=14"]
    paths = [f"--input={source}", f"--output_dir={tmp_path}", f"--clang_path={llvm22.clang}"]
    assert "% fewer" in cli("order_passes", *paths, *flags).stdout


def test_features_bind_by_name(source, llvm22):
    policy = untrained(["steps_left", "TotalFuncs"])
    with PassOrderEnv.for_policy(source, policy, toolchain=llvm22) as env:
        assert env.reset()[0].tolist() == [200, 7]
    with pytest.raises(SpecMismatchError, match="needs feature 'NumFenceInst'"):
        PassOrderEnv.for_policy(source, untrained(["NumFenceInst"]), toolchain=llvm22)


def test_a_policy_from_19_runs_on_22_with_its_lost_pass_masked(
    trained_on_19, source, llvm22, caplog
):
    policy = load_policy(trained_on_19, features.PROBLEM)
    with PassOrderEnv.for_policy(source, policy, toolchain=llvm22, max_steps=30) as env:
        steps, costs = play(env, policy, np.random.default_rng(0))
        assert env.missing == ("tlshoist",)
    assert "which are masked: tlshoist." in caplog.text
    assert set(steps["actions"]) == {1, 2, 3, 4, 5}
    assert costs.min() < costs[0]


def test_order_passes_reports_the_masked_pass(cli, trained_on_19, source, llvm22, tmp_path):
    flags = [f"--policy_path={trained_on_19}", "--search=guided", "--max_tries=14"]
    paths = [f"--input={source}", f"--output_dir={tmp_path}", f"--clang_path={llvm22.clang}"]
    assert "which are masked: tlshoist." in cli("order_passes", *paths, *flags).stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["masked_passes"] == ["tlshoist"]
    assert results["percent_saved"] > 1


def test_training_on_with_22_learns_new_passes_and_keeps_the_observation(
    cli, trained_on_19, corpus, llvm22, tmp_path
):
    flags = [f"--policy_path={trained_on_19}", "--num_rounds=1"]
    said = train(cli, corpus, tmp_path, llvm22, NEW_ACTIONS, False, *flags).stderr
    assert "will now learn: global-merge-func, sink." in said
    policy = load_policy(tmp_path, features.PROBLEM)
    assert policy.spec.actions == (*OLD_ACTIONS, "global-merge-func", "sink")
    assert len(policy.spec.features) == 57
    # New passes start out equal, so only learning can part them.
    assert not np.allclose(*policy.network.layers[-1][0].T[-2:])


def test_a_policy_none_of_whose_passes_remain_is_refused(source, llvm22):
    with pytest.raises(SpecMismatchError, match="has none of the policy's passes"):
        policy = untrained(features.AUTOPHASE, ("tlshoist",))
        PassOrderEnv.for_policy(source, policy, toolchain=llvm22)


def test_rebinding_keeps_each_known_actions_logit():
    policy, rows = untrained(["TotalInsts"], ("a", "b", "c")), np.array([[5], [900]])
    before, after = (
        policy.logits(rows),
        with_actions(policy.network, ["c", "new", "a"]).logits(rows),
    )
    expected = np.column_stack([before[:, 2], before.mean(axis=1), before[:, 0]])
    np.testing.assert_allclose(after, expected, atol=1e-7)
