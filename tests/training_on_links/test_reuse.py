"""What `tune` takes from the networks, and what it leaves for training to reuse."""

import shutil

import numpy as np
import pytest
from inlining_programs import misjudged
from linked_programs import PROGRAM, train_briefly
from tuned_programs import Built

from compiler_opt.core import files
from compiler_opt.core.errors import FormatError
from compiler_opt.policy.policy import Policy
from compiler_opt.search.measurements import add_measurements, read_measurements
from compiler_opt.workflows.project import ProjectConfig


@pytest.fixture(scope="module")
def small(tmp_path_factory, llvm22):
    sources = {"a.c": PROGRAM, "b.c": misjudged("b", 3)}
    return Built(tmp_path_factory.mktemp("small"), llvm22, sources, link=["-fuse-ld=lld"])


@pytest.fixture(scope="module")
def unguided(tmp_path_factory, small):
    """Returns the run's folder, its result, and the networks that it asked."""
    root, asked, logits = tmp_path_factory.mktemp("unguided"), [], Policy.logits
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Policy, "logits", lambda *given: asked.append(given[0]) or logits(*given))
        return root, small.tune(root, guided=False), asked


def test_unguided_tuning_uses_no_network(unguided):
    _, tuned, asked = unguided
    assert tuned.best.cost < tuned.baseline.cost
    assert tuned.policy.network is None
    assert (tuned.policy.functions, tuned.policy.presets, asked) == (None, {}, [])


def test_guided_tuning_starts_from_both_networks_with_the_presets_as_rules(small, tmp_path):
    policy = small.tune(tmp_path).policy
    assert policy.functions and policy.network
    assert not any(policy.presets.values())
    assert "option" in {rule.kind for rule in policy.rules.named}
    assert len(read_measurements(tmp_path)[0]["functions"]) > 0


def test_tuning_keeps_its_trials_with_the_sign_of_their_gain(unguided):
    sets, projects = read_measurements(unguided[0])
    assert projects == ["corpus"]
    calls = sets["inlining"]
    # The heuristic keeps the helpers, and inlining them pays.
    kept = calls.observations[:, calls.spec.features.index("inlining_default")] == 0
    assert calls.savings[kept].max() > 0
    assert sets["functions"].savings.any()


def test_training_on_a_link_command_learns_from_them_and_lists_their_project(
    unguided, with_lto, tmp_path
):
    corpus = shutil.copytree(with_lto.corpus.root, tmp_path / "program")
    project = ProjectConfig(corpus, link_command=with_lto.link_command, link_dir=with_lto.tree)
    alone, reusing = (
        train_briefly(project, tmp_path / name, reuse).policy
        for name, reuse in [("alone", []), ("reusing", [unguided[0]])]
    )
    assert alone.metadata["validation"]["measure"].startswith("stored bytes of 1 link")
    assert alone.metadata["projects"] == ["program"]
    assert reusing.metadata["projects"] == ["corpus", "program"]
    # Only the tuned project's rows are from outside a link, so only they can vary this feature.
    for before, after in [(alone.network, reusing.network), (alone.functions, reusing.functions)]:
        row = before.spec.features.index("in_merged_link")
        assert after.scaling.table[row, 0] < before.scaling.table[row, 0] == np.float32(np.log(2))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-99])


def lacking(name):
    def change(path):
        files.write_arrays(path, {n: a for n, a in files.read_arrays(path).items() if n != name})

    return change


def later(path):
    files.write_arrays(path, files.read_arrays(path) | {"version": np.array(2)})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (cut_short, r"Cannot read .*measurements\.npz"),
        (lacking("functions.actions"), r"measurements\.npz is damaged"),
        (lacking("seen"), r"measurements\.npz is damaged"),
        (later, "Upgrade compiler-opt"),
    ],
)
def test_a_damaged_or_later_file_is_refused_by_training_and_left_alone_by_tuning(
    unguided, small, change, said, tmp_path, log
):
    path = tmp_path / "measurements.npz"
    shutil.copy(unguided[0] / path.name, path)
    change(path)
    with pytest.raises(FormatError, match=said):
        train_briefly(ProjectConfig(small.corpus.root), tmp_path / "run", [tmp_path])
    before = path.read_bytes()
    add_measurements(tmp_path, read_measurements(unguided[0])[0].values(), "corpus")
    assert path.read_bytes() == before
    assert "trials are not kept" in log.text


def test_a_folder_with_no_measurements_is_refused(small, tmp_path):
    with pytest.raises(FormatError, match=r"There is no measurements\.npz in .*finished tune"):
        train_briefly(ProjectConfig(small.corpus.root), tmp_path / "run", [tmp_path])


def test_a_longer_tuning_adds_to_the_trials_that_it_kept(unguided, tmp_path):
    sets = read_measurements(unguided[0])[0]
    add_measurements(tmp_path, sets.values(), "corpus")
    add_measurements(tmp_path, [sets["functions"]], "corpus")
    found = read_measurements(tmp_path)[0]
    assert found["functions"].savings.tolist() == 2 * sets["functions"].savings.tolist()
    assert found["inlining"].savings.tolist() == sets["inlining"].savings.tolist()
