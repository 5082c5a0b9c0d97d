"""What a team commits is text: a tuned policy names the pretrained networks that it uses."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

from compiler_opt.core.errors import ConfigError, FormatError, LaterFormatError
from compiler_opt.core.spec import Spec
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rule
from compiler_opt.policy.scaling import Scaling
from compiler_opt.workflows.export import ExportConfig, export

RULES = (Rule("main", "skip", "machine-sink"),)
OWN = Network(
    Spec("functions", ("instructions",), ("none", "skip +machine-sink")),
    Scaling.identity(1),
    ((np.float32([[1, 2]]), np.float32([3, 4])),),
)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def edit(folder, **changes):
    manifest = folder / "policy.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


@pytest.fixture
def tuned():
    return store.load_policy("pretrained").with_rules(RULES)


def test_rules_alone_need_no_weights(tmp_path):
    store.save_policy(Policy().with_rules(RULES), tmp_path)
    assert names(tmp_path) == ["policy.json", "rules.txt"]
    assert store.load_policy(tmp_path).network is None


def test_naming_the_pretrained_networks_takes_the_place_of_their_weights(tuned, tmp_path):
    store.save_policy(tuned, tmp_path)
    assert len(names(tmp_path)) == 3
    store.save_policy(tuned, tmp_path, name_pretrained=True)
    assert names(tmp_path) == ["policy.json", "rules.txt"]
    before, after = store.to_arrays(tuned), store.to_arrays(store.load_policy(tmp_path))
    assert before.keys() == after.keys()
    assert all(np.array_equal(before[name], after[name]) for name in before)


def test_only_a_users_own_network_is_in_the_weights(tuned, tmp_path):
    store.save_policy(dataclasses.replace(tuned, functions=OWN), tmp_path, name_pretrained=True)
    with np.load(next(tmp_path.glob("*.npz"))) as weights:
        assert sorted(weights) == ["functions.bias0", "functions.kernel0", "functions.scaling"]
    policy = store.load_policy(tmp_path)
    assert policy.functions.logits(np.array([[1]])).tolist() == [[4, 6]]
    assert policy.spec == tuned.spec


def test_a_networks_digest_never_changes():
    assert store.network_digest(OWN) == "7c4baeb1b457343e"


def test_a_network_of_an_earlier_release_is_found_while_it_ships(tmp_path, monkeypatch):
    first, second, third, mine = (tmp_path / name for name in ("first", "second", "third", "mine"))
    store.save_policy(Policy(functions=OWN), first / "inlining")
    monkeypatch.setattr(store, "PRETRAINED_DIR", first)
    store.save_policy(Policy(functions=OWN), mine, name_pretrained=True)
    assert names(mine) == ["policy.json"]

    shutil.copytree(first / "inlining", second / "inlining-0.1.0")
    store.save_policy(Policy(), second / "inlining")
    monkeypatch.setattr(store, "PRETRAINED_DIR", second)
    assert store.load_policy(mine).functions.spec == OWN.spec

    monkeypatch.setattr(store, "PRETRAINED_DIR", third)
    with pytest.raises(
        LaterFormatError, match=r'7c4baeb1b457343e.*Install.*set "functions" to null'
    ):
        store.load_policy(mine)
    edit(mine, functions=None)
    assert store.load_policy(mine).functions is None


@pytest.mark.parametrize("effort", [-1, 1001, 2.5, "3", True, None])
def test_a_stored_effort_is_a_small_whole_number(effort, tmp_path):
    store.save_policy(Policy(effort=1000), tmp_path)
    assert store.load_policy(tmp_path).effort == 1000
    edit(tmp_path, effort=effort)
    with pytest.raises(FormatError, match="effort is no whole number from 0 to 1000"):
        store.load_policy(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"effort": -1}, "from 0 for none to 1000, not -1"),
        ({"effort": 1001}, "from 0 for none to 1000, not 1001"),
        ({"effort": 1, "format": "saved_model"}, "saved_model cannot make trials"),
    ],
)
def test_an_effort_that_cannot_be_honoured_is_refused(settings, message, tmp_path):
    with pytest.raises(ConfigError, match=message):
        export(ExportConfig("pretrained", tmp_path, **settings), InlineExecutor())


def test_the_flag_takes_the_place_of_the_policys_effort_also_for_cmake(llvm22, tmp_path):
    def exported(stored, flag):
        store.save_policy(Policy(effort=stored), tmp_path / "saved_policy")
        config = ExportConfig(tmp_path / "saved_policy", tmp_path, effort=flag)
        return export(config, InlineExecutor()).path.read_bytes()

    assert exported(7, None) == exported(0, 7) != exported(7, 0)
    assert '"--effort=0")' in (tmp_path / "policy.cmake").read_text()
