"""The Gymnasium environment, its embeddings and its log, and training on it."""

import concurrent.futures
import contextlib
import json
import pickle
import sqlite3

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from learn_superopt_vectors import learn

from compiler_opt.core.errors import ConfigError, FormatError
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.superopt import embedding, step_log, words
from compiler_opt.problems.superopt.environment import StokeEnv
from compiler_opt.problems.superopt.proposals import TRANSFORMS

CODE = """
f:  movl %edi, -4(%rsp)
    movl -4(%rsp), %eax
    subl $1, %eax
    cmpl %esi, %edi
    jb 1f
    andl -4(%rsp), %eax
1:  ret
"""


@pytest.fixture
def make_env(tmp_path):
    with contextlib.ExitStack() as stack:

        def make(code=CODE, **config):
            (tmp_path / "f.s").write_text(code)
            sets = {"def_in": "{ %edi %esi }", "live_out": "{ %eax }"}
            return stack.enter_context(StokeEnv({"input": tmp_path / "f.s", **sets, **config}))

        yield make


def allowed(observation):
    return [name for name, on in zip(TRANSFORMS, observation["action_mask"], strict=True) if on]


def rows_of(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT TIME, RESULT, REWARD FROM STOKE ORDER BY TIME").fetchall()


@pytest.mark.parametrize("state_function", embedding.EMBEDDINGS)
def test_it_passes_gymnasiums_checks_with_supersonics_spaces(make_env, state_function):
    env = make_env(state_function=state_function)
    check_env(env, skip_render_check=True)
    shapes = {name: space.shape for name, space in env.observation_space.items()}
    assert (shapes, env.action_space.n) == ({"obs": (100,), "action_mask": (9,)}, 9)


def test_rewards_add_up_to_the_fall_in_the_chosen_cost(make_env):
    env = make_env(reward_function="40*correctness + 10*size", max_steps=40)
    assert env.reset(seed=0)[1]["cost"] == 70
    steps = [env.step(action) for action in [1, 4, 8, 8] * 10]
    assert [step[3] for step in steps] == [False] * 39 + [True]
    assert sum(step[1] for step in steps) == 70 - steps[-1][4]["cost"]
    assert (
        steps[-1][4]["best_cost"]
        == 10 * len([n for n in env.best_code().split("\n") if ":" not in n])
        < 70
    )


def test_the_mask_follows_the_code_and_the_action_function(make_env):
    env = make_env("movl %edi, %eax")
    assert allowed(env.reset(seed=0)[0]) == [
        "add_nops",
        "delete",
        "instruction",
        "opcode",
        "operand",
        "weighted",
    ]
    # Nops fill the program to its greatest length.
    assert allowed(env.step(0)[0]) == list(TRANSFORMS[1:])
    limited = make_env(action_function="delete, weighted")
    assert allowed(limited.reset(seed=0)[0]) == ["delete", "weighted"]
    assert [limited.step(4)[1] for _ in range(5)] == [0] * 5


def test_a_restored_state_replays_the_same_steps(make_env):
    def play(env):
        return [(o["obs"].tolist(), *rest) for o, *rest in map(env.step, [8, 2, 4, 1] * 5)]

    env = make_env(max_steps=21)
    env.reset(seed=3)
    seen = env.step(8)[0]
    state = pickle.loads(pickle.dumps(env.get_state()))
    first = play(env)
    assert len({str(step) for step in first}) > 3
    for other in (env, make_env(max_steps=21)):
        assert (other.set_state(state)["obs"] == seen["obs"]).all()
        assert play(other) == first


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"state_function": "word2vek"}, "Did you mean 'word2vec'"),
        ({"action_function": ["delete", "rotat"]}, "Did you mean 'rotate'"),
        ({"reward_function": "size +"}, "reward_function is not a cost expression"),
        ({"sqlpath": "x"}, "Did you mean 'sql_path'"),
        ({"max_steps": 0}, "max_steps must be a positive number"),
        ({"input": None}, "either `input`"),
    ],
)
def test_a_bad_config_says_what_is_wrong(make_env, config, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make_env(**config)


@pytest.mark.parametrize("name", embedding.EMBEDDINGS)
def test_text_embeds_as_the_engines_own_code_does(make_env, name):
    embed = embedding.embedding_named(name)
    seen = make_env(state_function=name).reset(seed=0)[0]["obs"]
    assert np.allclose(embed(words.words_of_text(CODE)), seen)
    assert np.allclose(embed(words.words_of_text(CODE.replace("%esi", "%r9d"))), seen)
    assert not np.allclose(embed(words.words_of_text(CODE.replace("andl", "fadd"))), seen)


def test_learned_vectors_put_words_that_keep_the_same_company_together():
    texts = [f"cmpl %esi, %edi; {op}" for op in ("sete %al", "cmovel %esi, %eax")]
    texts += [f"movl %edi, %eax; {op} %eax; incl %eax" for op in ("negl", "notl")]
    learned = learn(map(words.words_of_text, texts), rarest=1)
    vector = {word: row.astype(float) for word, row in learned.items()}
    assert vector["neg*"] @ vector["not*"] > vector["neg*"] @ vector["set?"] + 0.2


def test_each_step_is_logged_without_nops(make_env, tmp_path):
    env = make_env(sql_path=tmp_path / "logs/steps.db")
    env.reset(seed=0)
    rewards = [env.step(action)[1] for action in (0, 1, 4, 8)]
    rows = rows_of(tmp_path / "logs/steps.db")
    assert [row[2] for row in rows] == rewards
    assert rows[0][1].splitlines()[:2] == ["movl %edi, -4(%rsp)", "movl -4(%rsp), %eax"]
    assert "nop" not in rows[0][1]


def test_no_row_is_lost_when_writers_share_a_time(tmp_path, monkeypatch):
    def write(writer):
        with contextlib.closing(step_log.StepLog(tmp_path / "steps.db")) as log:
            for step in range(50):
                log.add("'); DROP TABLE STOKE; --", 50 * writer + step)

    monkeypatch.setattr(step_log.time, "time", lambda: 1.8e9)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(write, range(4)))
    assert sorted(row[2] for row in rows_of(tmp_path / "steps.db")) == list(range(200))


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("Not a database, but worth keeping.")
    with pytest.raises(FormatError, match="Choose another sql_path"):
        step_log.StepLog(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "Not a database, but worth keeping."


def test_train_locally_trains_a_policy_that_superoptimize_takes(cli, tmp_path):
    settings = (
        "generated_kernels=6 max_steps=16 state_function='word2vec' action_function='rewrite'"
    )
    bindings = [f"--gin_bindings=Superopt.{setting}" for setting in settings.split()]
    bindings += ["--gin_bindings=Ppo.tasks_per_round=4", "--gin_bindings=Ppo.steps_per_round=4"]
    flags = "--gin_files=gin_configs/superopt/ppo.gin --root_dir=run --num_rounds=2 --num_workers=1"
    cli("train_locally", *flags.split(), *bindings, cwd=tmp_path)
    policy = load_policy(tmp_path / "run", "superopt")
    assert policy.spec.actions == ("delete", "instruction", "opcode", "operand")
    assert policy.network.layers[-1][1].any()
    assert len(rows_of(tmp_path / "run/steps.db")) == 2 * 4 * 16

    (tmp_path / "f.s").write_text(CODE)
    flags = "--input=f.s --output_dir=out --policy_path=run --max_proposals=4e4 --time_budget=999"
    cli("superoptimize", *flags.split(), cwd=tmp_path)
    assert json.loads((tmp_path / "out/results.json").read_text())["improved"]
