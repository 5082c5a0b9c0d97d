"""How a policy with a network for functions and presets is stored, joined and exported."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linked_programs import choosing, network, preset

from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.core.spec import Spec
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy import store
from compiler_opt.policy.ensemble import joined
from compiler_opt.policy.network import Network
from compiler_opt.policy.scaling import Scaling
from compiler_opt.workflows.export import ExportConfig, export

FUNCTIONS = network({"skip +machine-sink": (1, 2, 3), "registers =shortest": (4, 5, 6)})
PRESETS = {"riscv": preset("option save-restore", "layout 2,relay"), "x86-64": ()}
WHOLE = choosing(FUNCTIONS, "f add sink", presets=PRESETS)


def test_both_networks_the_presets_and_the_rules_come_back(tmp_path):
    store.save_policy(WHOLE, tmp_path)
    checkpoint = store.pack_policy("best", WHOLE)
    for policy in (store.load_policy(tmp_path), store.unpack_policy("best", checkpoint)):
        assert (policy.presets, policy.rules) == (PRESETS, WHOLE.rules)
        assert policy.functions.spec == FUNCTIONS.spec
        assert policy.functions.logits(np.array([[1, 10]])).tolist() == [[-5, 19, 55]]
        assert policy.network is None


@pytest.mark.parametrize(
    "change",
    [{"functions": {}}, {"functions": 3}, {"presets": 3}, {"presets": {"riscv": [["layout"]]}}],
)
def test_damage_to_either_is_named(change, tmp_path):
    store.save_policy(WHOLE, tmp_path)
    manifest = tmp_path / "policy.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(FormatError, match="is damaged"):
        store.load_policy(tmp_path)


@pytest.mark.parametrize("depth", range(4))
@settings(max_examples=15, deadline=None, derandomize=True)
@given(widths=st.lists(st.integers(1, 5), min_size=5, max_size=5), count=st.integers(1, 4))
def test_joined_logits_are_the_mean_of_the_members(depth, widths, count):
    widths, rng = widths[: depth + 2], np.random.default_rng(widths)
    spec = Spec("any", tuple("abcde"[: widths[0]]), tuple("vwxyz"[: widths[-1]]))
    shape = Network.initial(spec, Scaling.identity(widths[0]), widths[1:-1], seed=0)
    members = [
        tuple(tuple(np.float32(rng.normal(size=a.shape)) for a in layer) for layer in shape.layers)
        for _ in range(count)
    ]
    rows = rng.normal(size=(20, widths[0]))
    mean = np.mean([dataclasses.replace(shape, layers=m).logits(rows) for m in members], axis=0)
    logits = dataclasses.replace(shape, layers=joined(members)).logits(rows)
    assert logits.dtype == np.float32
    np.testing.assert_allclose(logits, mean, atol=1e-4)


def test_an_export_to_a_built_in_model_names_the_kinds_that_it_leaves_behind(tmp_path):
    store.save_policy(choosing(FUNCTIONS, presets=PRESETS), tmp_path)
    config, said = ExportConfig(tmp_path, tmp_path / "model", "saved_model"), []
    with pytest.raises(SpecMismatchError, match="distil it"):
        export(config, InlineExecutor(), say=said.append)
    assert said[-1].endswith("left behind: layout, option, registers, skip.")
