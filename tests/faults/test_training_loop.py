"""The shared loop's promises, with a learner that needs no compiler and remembers everything."""

import dataclasses
import logging

import numpy as np
import pytest

from compiler_opt.core.deadline import NEVER
from compiler_opt.core.errors import ConfigError, FormatError, ProcessError, TrainingError
from compiler_opt.core.problem import Score
from compiler_opt.core.run_folder import open_run
from compiler_opt.core.spec import Spec
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.train.learner import Work
from compiler_opt.train.loop import Trainer

SPEC = Spec("inlining", ("x",), ("keep", "inline"))


def policy_of(number):
    layer = (np.zeros((1, 2), np.float32), np.float32([number, 0]))
    return Policy(Network(SPEC, Scaling.identity(1), (layer,)))


def number_of(policy):
    return float(policy.network.layers[0][1][0])


@dataclasses.dataclass
class Summing:
    """Its policy depends on every result, and each result on the policy that ran."""

    broken: dict = dataclasses.field(default_factory=dict)
    nan_in: int = -1
    kill_in: int = -1
    number: float = 1.0
    ran: list = dataclasses.field(default_factory=list)

    def policy(self):
        return policy_of(self.number)

    def propose(self, round_index, policy):
        jobs = [(round_index, task, number_of(policy)) for task in range(10)]
        return Work(self._run, jobs, [f"task{task}" for task in range(10)])

    def _run(self, job):
        self.ran.append(job)
        round_index, task, number = job
        if round_index >= self.broken.get(task, np.inf):
            raise ProcessError("clang crashed")
        return number * task + round_index

    def learn(self, round_index, results):
        if round_index == self.kill_in:
            raise KeyboardInterrupt
        self.number = (
            np.nan if round_index == self.nan_in else (3 * self.number + sum(results)) % 997
        )
        return {"compiles": len(results)}

    def state(self):
        return {"number": np.array(self.number)}

    def restore(self, state):
        self.number = float(state["number"])


class HigherIsBetter:
    description = "the number"

    def prepare(self, deadline):
        pass

    def score(self, policy, deadline):
        return Score(number_of(policy))


def train(root, num_rounds, learner=None, **options):
    """Returns the last number, the saved one, and the tasks that were set aside."""
    learner = learner or Summing()
    with open_run(root, {}) as run:
        trainer = Trainer(
            learner, HigherIsBetter(), InlineExecutor(), run, lambda *_: None, **options
        )
        trainer.train(NEVER, num_rounds)
    return learner.number, number_of(store.load_policy(root)), list(trainer.progress.set_aside)


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("compiler_opt"), "propagate", True)
    return caplog


@pytest.mark.parametrize(("keep_last", "saved"), [(False, 367), (True, 71)])
def test_the_saved_policy_is_the_best_or_if_asked_the_last(tmp_path, keep_last, saved):
    assert train(tmp_path, 6, keep_last=keep_last)[:2] == (71, saved)


def test_a_round_runs_the_policy_of_two_rounds_before(tmp_path):
    learner = Summing()
    train(tmp_path, 4, learner)
    assert [number for _, task, number in learner.ran if task == 0] == [1, 1, 48, 199]


@pytest.mark.parametrize("stop", range(1, 11))
def test_a_run_that_is_killed_or_continued_ends_as_an_unbroken_one(tmp_path, stop):
    broken = {3: 2}
    unbroken = train(tmp_path / "unbroken", 11, Summing(broken))
    assert unbroken[2] == ["task3"]

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "killed", 11, Summing(broken, kill_in=stop))
    resumed = Summing(broken)
    assert train(tmp_path / "killed", 11, resumed) == unbroken
    assert resumed.ran[0][0] == stop

    shorter = train(tmp_path / "continued", stop, Summing(broken))
    assert train(tmp_path / "continued", stop, Summing(broken)) == shorter
    assert train(tmp_path / "continued", 11, Summing(broken)) == unbroken


def test_a_failed_task_is_reported_and_not_run_again(tmp_path, said):
    learner = Summing({3: 1})
    train(tmp_path, 5, learner)
    assert [round_index for round_index, task, _ in learner.ran if task == 3] == [0, 1]
    assert said.text.count("Setting task3 aside: clang crashed") == 1


def test_when_everything_starts_failing_the_run_stops_and_blames_no_task(tmp_path):
    with pytest.raises(TrainingError, match="Every task of a round failed"):
        train(tmp_path / "run", 5, Summing(dict.fromkeys(range(10), 2)))
    assert train(tmp_path / "run", 5) == train(tmp_path / "unbroken", 5)


def test_nan_stops_the_run_and_leaves_the_last_good_policy(tmp_path):
    with pytest.raises(TrainingError, match="NaN or infinite in round 3"):
        train(tmp_path, 5, Summing(nan_in=2))
    assert number_of(store.load_policy(tmp_path)) == 199
    assert train(tmp_path, 2) == (199, 199, [])


@pytest.mark.parametrize("name", ["saved_model.pb", "model.tflite"])
def test_a_better_policy_removes_the_exports_of_an_earlier_one(tmp_path, name):
    train(tmp_path, 1)
    (tmp_path / "saved_policy" / name).touch()
    train(tmp_path, 2)
    assert not (tmp_path / "saved_policy" / name).exists()


def test_losing_every_checkpoint_does_not_cost_the_saved_policy(tmp_path):
    _, saved, _ = train(tmp_path, 4)
    for checkpoint in (tmp_path / "checkpoints").iterdir():
        checkpoint.write_bytes(b"")
    with pytest.raises(FormatError, match=r"Every checkpoint .* is damaged"):
        train(tmp_path, 5)
    assert number_of(store.load_policy(tmp_path)) == saved


def test_a_damaged_first_checkpoint_starts_the_run_again(tmp_path, said):
    train(tmp_path, 1)
    (tmp_path / "checkpoints" / "round-00000001.npz").write_bytes(b"PK")
    assert train(tmp_path, 2) == (199, 199, [])
    assert "starting from the first round" in said.text


def test_another_run_is_refused_with_each_difference_named(tmp_path):
    earlier = {"the compiler": "22.1.0", "Ppo.hidden": (8, 4), "--seed": 0}
    with open_run(tmp_path, earlier) as run:
        run.save(1, {}, {})
    with (
        pytest.raises(ConfigError) as refusal,
        open_run(tmp_path, earlier | {"the compiler": "19.1.7", "--seed": 1}),
    ):
        pass
    assert str(refusal.value).splitlines()[1:-1] == [
        "  the compiler was 22.1.0 and is now 19.1.7",
        "  --seed was 0 and is now 1",
    ]
    (tmp_path / "run.json").unlink()
    with pytest.raises(FormatError, match=r"run\.json"), open_run(tmp_path, {"--seed": 1}):
        pass


def test_opening_a_run_clears_its_own_partial_files_only(tmp_path):
    name = ".round-00000001.npz.1.partial"
    ours, theirs = (tmp_path / folder / name for folder in ("checkpoints", "corpus"))
    for path in (ours, theirs):
        path.parent.mkdir()
        path.touch()
    with open_run(tmp_path, {}):
        assert (ours.exists(), theirs.exists()) == (False, True)
