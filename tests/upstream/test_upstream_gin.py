"""ml-compiler-opt's gin files and bindings set what they set there, or say that they do not."""

import logging
import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.cli import configuration, gin_reader, upstream_gin
from compiler_opt.core.errors import ConfigError
from compiler_opt.workflows.inlining_setup import InliningSetup

THEIRS = "compiler_opt/rl/inlining/gin_configs"
COMMON = """
import compiler_opt.rl.inlining.env
config_registry.get_configuration.implementation=@configs.InliningConfig
clang_path=None
launcher_path=None
ir2vec_vocab_path=None
runners.InliningRunner.ir2vec_vocab_path=%ir2vec_vocab_path
inlining.config.get_inlining_signature_spec.ir2vec_vocab_path=%ir2vec_vocab_path
get_observation_processing_layer_creator.ir2vec_with_z_score_normalization=False
runners.InliningRunner.clang_path=%clang_path
runners.InliningRunner.launcher_path=%launcher_path
problem_config.flags_to_delete.delete_flags=('-a', '-b',)
problem_config.flags_to_replace.replace_flags={'-fprofile-use': 'p'}
"""
PPO = f"""
import gin.tf.external_configurables
import tf_agents.agents.ppo.ppo_agent
include '{THEIRS}/common.gin'

RATE = 0.5
train_eval.agent_config_type=@agents.PPOAgentConfig
train_eval.warmstart_policy_dir=''
train_eval.num_policy_iterations=7
train_eval.num_modules=11
train_eval.num_iterations=13
train_eval.batch_size=8
train_eval.train_sequence_length=4
ActorDistributionNetwork.fc_layer_params=(5, 6)
ActorDistributionNetwork.activation_fn=@tf.keras.activations.relu
tf.train.AdamOptimizer.learning_rate = %RATE
PPOAgent.optimizer = @tf.train.AdamOptimizer()
PPOAgent:
  entropy_regularization = 0.25
  gradient_clipping = None
  num_epochs = 2
  normalize_rewards = False
"""


@pytest.fixture
def notes(caplog):
    logger = logging.getLogger(configuration.__name__)
    logger.addHandler(caplog.handler)
    yield caplog
    logger.removeHandler(caplog.handler)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / THEIRS).mkdir(parents=True)
    (tmp_path / THEIRS / "common.gin").write_text(COMMON)
    (tmp_path / THEIRS / "ppo_nn_agent.gin").write_text(PPO)
    monkeypatch.chdir(tmp_path)


def training(files, *bindings):
    from compiler_opt.workflows.registry import CONFIGS

    return configuration.load(CONFIGS, ["train_eval"], files, bindings)[0]


def test_an_upstream_file_sets_up_ppo(checkout, notes):
    config = training([f"{THEIRS}/ppo_nn_agent.gin"], "clang_path='clang-19'", "RATE=0.125")
    ppo, problem = config.learner, config.problem
    assert (config.num_policy_iterations, ppo.tasks_per_round, ppo.steps_per_round) == (7, 11, 13)
    assert (ppo.batch_size, ppo.hidden, ppo.learning_rate) == (32, (5, 6), 0.125)
    assert (ppo.entropy_regularization, ppo.gradient_clipping, ppo.num_epochs) == (0.25, 0, 2)
    assert (problem.features, problem.clang_path) == ("standard", "clang-19")
    assert problem.delete_flags == ("-a", "-b")
    assert problem.replace_flags == {"-fprofile-use": "p"}
    assert notes.text == ""


def test_upstream_s_paths_work_with_no_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = training(["gin_configs/inlining/ppo.gin"])
    assert training([f"{THEIRS}/common.gin", f"/gone/{THEIRS}/ppo_nn_agent.gin"]) == ours


@pytest.mark.parametrize("folder", [THEIRS, "experiments"])
def test_a_file_in_a_checkout_includes_that_checkout_s_files_from_any_folder(
    checkout, tmp_path, monkeypatch, folder
):
    mine = tmp_path / folder / "mine.gin"
    mine.parent.mkdir(exist_ok=True)
    mine.write_text(f"include '{THEIRS}/common.gin'")
    monkeypatch.chdir(tmp_path.parent)
    (setup,) = configuration.load({"Inlining": InliningSetup}, ["Inlining"], [str(mine)], [])
    assert setup.delete_flags == ("-a", "-b")


def test_a_file_that_stands_in_for_upstream_s_is_named(tmp_path, monkeypatch, log):
    monkeypatch.chdir(tmp_path)
    gin_reader.read([], [f"include '{THEIRS}/common.gin'"])
    assert "common.gin is not here" in log.text


@pytest.mark.parametrize(
    "bindings",
    [
        ["pretrained_policy_path='warm'"],
        ["es_trainer_lib.train.pretrained_policy_path='warm'"],
        ["train.pretrained_policy_path=%pretrained_policy_path", "pretrained_policy_path='warm'"],
    ],
)
def test_pretrained_policy_path_is_the_warm_start(bindings):
    config = training(["compiler_opt/es/inlining/gin_configs/blackbox_learner.gin"], *bindings)
    assert (config.warmstart_policy_dir, config.learner.relative_noise) == ("warm", True)


def test_upstream_s_es_settings_set_up_es(tmp_path, monkeypatch, notes):
    monkeypatch.chdir(tmp_path)
    names = ("inlining", "blackbox_learner")
    config = training(
        [f"compiler_opt/es/inlining/gin_configs/{name}.gin" for name in names],
        "BlackboxLearnerConfig.total_steps=7",
        "BlackboxLearnerConfig.total_num_perturbations=9",
        "BlackboxLearnerConfig.precision_parameter=0.25",
        "BlackboxLearnerConfig.step_size=0.125",
        "BlackboxLearnerConfig.estimator_type=%blackbox_optimizers.EstimatorType.ANTITHETIC",
        "ActorDistributionNetwork.fc_layer_params=(3, 4)",
        "InliningWorker.clang_path='clang-19'",
        "compiler_opt.es.es_trainer_lib.train.delete_compilation_flags=('-a',)",
    )
    es, problem = config.learner, config.problem
    assert (config.num_policy_iterations, es.directions_per_round, es.hidden) == (7, 9, (3, 4))
    assert (es.noise, es.learning_rate, es.relative_noise) == (0.25, 0.125, True)
    assert (problem.features, problem.clang_path) == ("standard", "clang-19")
    assert problem.delete_flags == ("-a",)
    assert notes.text == ""


def test_upstream_s_dqn_settings_set_up_dqn_but_not_on_a_trace(tmp_path, monkeypatch):
    from compiler_opt.train.cloning import CloningConfig

    monkeypatch.chdir(tmp_path)
    files = [f"{THEIRS}/dqn_nn_agent.gin"]
    bindings = ["DqnAgent.gamma=0.5", "DqnAgent.reward_scale_factor=4.0"]
    bindings += ["train_eval.batch_size=8", "train_eval.train_sequence_length=3"]
    config = training(files, *bindings, "QNetwork.fc_layer_params=None")
    dqn = config.learner
    assert (dqn.discount_factor, dqn.reward_unit, dqn.batch_size, dqn.hidden) == (0.5, 0.25, 16, ())
    assert config.problem.reward == "final"
    with pytest.raises(ConfigError, match="offline DQN"):
        configuration.load({"Cloning": CloningConfig}, ["Cloning"], files, [])


def test_the_same_names_reach_the_cloner():
    from compiler_opt.train.cloning import CloningConfig

    bindings = ["train_eval.num_iterations=9", "train_eval.batch_size=3"]
    bindings += ["train_eval.agent_name=%constant.AgentName.BEHAVIORAL_CLONE"]
    bindings += ["QNetwork.fc_layer_params=(2,)"]
    (config,) = configuration.load({"Cloning": CloningConfig}, ["Cloning"], [], bindings)
    assert (config.steps, config.batch_size, config.hidden) == (9, 3, (2,))


@pytest.mark.parametrize(
    ("learner", "binding", "note"),
    [
        ("ppo", "PPOAgent.normalize_rewards=True", "always False here: PPOAgent.normalize_rewards"),
        ("ppo", "RandomNetworkDistillation.learning_rate=1.0", "no random network distillation"),
        ("ppo", "QNetwork.activation_fn=@tf.nn.tanh", "always relu here"),
        ("ppo", "Cloning.steps=1", "does not use Cloning: Cloning.steps"),
        ("counterfactual", "PPOAgent.discount_factor=0.5", "does not use Ppo"),
        ("counterfactual", "Ppo.learning_rate=0.5", "does not use Ppo: Ppo.learning_rate"),
    ],
)
def test_a_binding_with_no_effect_is_reported(notes, learner, binding, note):
    training([f"gin_configs/inlining/{learner}.gin"], binding)
    assert note in notes.text


def test_a_command_that_trains_nothing_takes_a_training_file(checkout, notes):
    files = ["gin_configs/inlining/ppo.gin", f"{THEIRS}/ppo_nn_agent.gin"]
    (setup,) = configuration.load({"Inlining": InliningSetup}, ["Inlining"], files, [])
    assert setup.delete_flags == ("-a", "-b")
    assert "train_eval.num_modules" in notes.text
    configuration.load({}, [], files, ["clang_path='clang'"])
    assert "clang_path" in notes.text


def test_upstream_s_ir2vec_macro_names_the_vocabulary(checkout):
    files = [f"{THEIRS}/ppo_nn_agent.gin"]
    assert training(files).problem.ir2vec_vocab_path is None
    for name in ("", "InliningWorker.", "Inlining."):
        recipe = training(files, f"{name}ir2vec_vocab_path='words.json'")
        assert recipe.problem.ir2vec_vocab_path == "words.json"


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("PPOAgent.entropy_regularisation=1", "Did you mean 'PPOAgent.entropy_regularization'?"),
        ("clang_pth='x'", "Did you mean 'clang_path'?"),
        ("clang_path=/usr/bin/clang", "quotes around text"),
        ("config_registry.get_configuration.implementation=@configs.Regalloc", "InliningConfig"),
        ("train_eval.agent_config_type=@agents.DistributedPPOAgentConfig", "PPOAgentConfig and"),
        ("InliningRunner.ir2vec_vocab_path=%missing", "nothing defines %missing"),
        ("create_agent.policy_network=@q_rnn_network.QRnnNetwork", "does not have: recurrent"),
        (f"include '{THEIRS}/dqn_rnn_agent.gin'", "does not have: recurrent"),
        (f"include '{THEIRS}/imitation_learning.gin'", "does not have: imitation learning"),
        ("lib.ModuleWorker.policy_paths=[]", "does not have: imitation learning"),
        ("BlackboxLearnerConfig.blackbox_optimizer=%Algorithm.TRUST_REGION", "only MONTE_CARLO"),
        ("train_eval.batch_size='8'", "whole numbers above 0"),
        ("train_eval.num_modules=%N", "nothing defines %N"),
        ("N=%N", "defined by itself"),
        ("problem_config.flags_to_add.add_flags='-O2'", "must be a list"),
        ("include 'compiler_opt/rl/regalloc/gin_configs/common.gin'", "There is no gin file"),
    ],
)
def test_a_binding_that_cannot_work_is_an_error(binding, message):
    with pytest.raises(ConfigError) as caught:
        training(["gin_configs/inlining/ppo.gin"], binding)
    assert message in str(caught.value)


def test_every_parameter_of_the_ppo_agent_is_known():
    import inspect

    from tf_agents.agents.ppo.ppo_agent import PPOAgent

    # Upstream's code supplies these, so no gin file can.
    supplied = {"time_step_spec", "action_spec", "actor_net", "value_net", "train_step_counter"}
    names = set(inspect.signature(PPOAgent.__init__).parameters) - supplied - {"self"}
    assert {f"PPOAgent.{name}" for name in names} - set(upstream_gin.KNOWN) == set()


def test_a_file_from_windows_includes_its_neighbour_but_not_itself(tmp_path):
    (tmp_path / "a.gin").write_bytes("include 'b.gin'\r\nA.x = 1 # é\r\n".encode("utf-16"))
    (tmp_path / "b.gin").write_bytes(b"\xef\xbb\xbfB.y = (\r\n 2,)")
    read = gin_reader.read([str(tmp_path / "a.gin")], [])
    assert [(binding.target, binding.value) for binding in read] == [("B.y", (2,)), ("A.x", 1)]
    (tmp_path / "b.gin").write_text("include 'a.gin'")
    with pytest.raises(ConfigError, match="includes itself"):
        gin_reader.read([str(tmp_path / "a.gin")], [])


def test_a_file_is_utf_8_in_any_locale(tmp_path):
    (tmp_path / "a.gin").write_bytes("A.x = 'é'  # Café.".encode())
    script = "from compiler_opt.cli.gin_reader import *; print(ascii(read(['a.gin'], [])[0].value))"
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=ascii_only)
    assert printed == b"'\\xe9'\n"


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(), max_size=3))
def test_any_text_reaches_the_flags_unchanged(added):
    bindings = [f"FLAGS={added!r}", "problem_config.flags_to_add.add_flags=%FLAGS"]
    (setup,) = configuration.load({"Inlining": InliningSetup}, ["Inlining"], [], bindings)
    assert setup.add_flags == added
