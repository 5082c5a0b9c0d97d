import dataclasses
import json

import numpy as np
import pytest
from inlining_programs import make_corpus

from compiler_opt.policy.inlining import inlining_spec
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.policy.store import save_policy
from compiler_opt.train.studies.explanation import feature_importances


def threshold_policy(features, weights, bias):
    kernel = np.column_stack([np.zeros(len(weights)), weights]).astype(np.float32)
    layer = (kernel, np.float32([0, bias]))
    return Policy(Network(inlining_spec(features), Scaling.identity(len(features)), (layer,)))


def test_a_feature_matters_by_the_answers_that_depend_on_it():
    rng = np.random.default_rng(0)
    policy = threshold_policy(["idle", "against", "for"], [0, -1, 0.2], 0)
    found = feature_importances(policy, rng.normal(size=(2000, 3)), rng)
    assert [(row["name"], row["direction"]) for row in found] == [
        ("against", -1),
        ("for", 1),
        ("idle", 0),
    ]
    assert found[0]["changed_percent"] > 40 > found[1]["changed_percent"] > 0
    assert found[2]["changed_percent"] == 0


def test_explain_measures_what_each_departure_saves(cli, projects, corpora, runner, tmp_path):
    policy = threshold_policy(["callee_is_local"], [1], -0.5)
    save_policy(dataclasses.replace(policy, metadata={"projects": ["first"]}), tmp_path)
    words = [f"--data_path={projects}", f"--policy_path={tmp_path}", f"--output_dir={tmp_path}"]
    said = cli("explain", *words, "--num_workers=1").stdout
    results = json.loads((tmp_path / "results.json").read_text())
    helpers, departures = 4 + 5 + 6 + 6, results["departures"]
    # Once one of a helper's two calls is inlined, the heuristic agrees about the last.
    assert (departures["inlines"]["calls"], departures["keeps"]["calls"]) == (helpers, 0)
    assert departures["measured"] == helpers
    # The departures are independent, so they add up to the whole, and the linker's unwind index.
    whole = results["baseline"]["object_bytes"] - results["policy"]["object_bytes"]
    # Each of the four objects also pads its unwind table to eight bytes.
    assert departures["bytes_saved"] == pytest.approx(whole + 8 * helpers, abs=4 * 4)
    assert results["callees"]["best"][0]["name"].startswith("helper_")
    assert "It trained or was tuned on first." in said
    page = (tmp_path / "report.html").read_text()
    assert "second&lt;b&gt;" in page
    assert "<b>" not in page


def test_explaining_code_with_no_calls_is_a_clear_error(cli, llvm22, tmp_path):
    corpus = make_corpus(tmp_path, llvm22, {"a.c": "int a(void) { return 1; }"})
    words = [f"--data_path={corpus.root}", "--policy_path=pretrained", f"--output_dir={tmp_path}"]
    assert "no inlining decision" in cli("explain", *words, "--num_workers=1", ok=False).stderr
