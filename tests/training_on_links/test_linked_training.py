"""What training learns from the links that projects ship."""

import dataclasses
import shutil

import numpy as np
import pytest
from inlining_programs import misjudged
from linked_programs import network, preset, store_link, train_briefly
from tiny_training import weights
from tuned_programs import FLAGS, LLD, Built, run, stored_bytes, work

from compiler_opt.core.errors import ConfigError
from compiler_opt.evaluation.validation import SplitConfig
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy, Safety
from compiler_opt.policy.scaling import Scaling
from compiler_opt.policy.store import load_policy, save_policy
from compiler_opt.search.label_store import LabelStore
from compiler_opt.search.measurements import read_measurements
from compiler_opt.workflows.export import ExportConfig, export
from compiler_opt.workflows.linked_training import LinkedTraining
from compiler_opt.workflows.project import ProjectConfig


@pytest.fixture(scope="module")
def thumb(tmp_path_factory, llvm22):
    sources = {"left.c": work("left"), "helpers.c": misjudged("a", 3)}
    flags, link = [*FLAGS, "--target=thumbv7m-none-eabi"], ["-e0", "-z", "undefs"]
    folder, linker = tmp_path_factory.mktemp("thumb"), llvm22.tool("ld.lld")
    built = Built(folder, llvm22, sources, flags, link, linker)
    store_link(built)
    return built


@pytest.fixture(scope="module")
def mixed(tmp_path_factory, with_lto, thumb):
    """A program for x86-64 under full LTO, and firmware for Thumb-2 with none."""
    folder = tmp_path_factory.mktemp("mixed")
    shutil.copytree(thumb.corpus.root, folder / "firmware")
    root = shutil.copytree(with_lto.corpus.root, folder / "program")
    store_link(with_lto, root)
    return ProjectConfig(folder)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, mixed):
    root = tmp_path_factory.mktemp("trained")
    train_briefly(mixed, root, num_rounds=3, seed=4, rewrites=3, trace_dir=root / "traces")
    return root


def test_the_policy_has_all_three_networks_and_a_preset_for_each_target(trained):
    policy = load_policy(trained)
    assert {"is_arm", "in_merged_link"} <= {*policy.spec.features} & {
        *policy.functions.spec.features
    }
    kinds = {action.split()[0] for action in policy.functions.spec.actions}
    assert " ".join(sorted(kinds)) == "add late-inline layout none registers rewrite schedule skip"
    assert {"merge_tails gain", "share loss"} < {*policy.rewrites.spec.actions}
    # Each is the mean of two fits.
    assert len(policy.network.layers[0][1]) == len(policy.functions.layers[0][1]) == 16
    choices = {target: {rule.choice for rule in own} for target, own in policy.presets.items()}
    assert sorted(choices) == ["thumb-2", "x86-64"]
    only_x86 = {"store-arguments", "list-burr", "relative-tables", "narrow-switches"}
    assert choices["x86-64"] - choices["thumb-2"] == only_x86
    assert choices["thumb-2"] - choices["x86-64"] == {
        "spare-loops",
        "share-tails",
        "hinted-most-used",
    }
    assert policy.metadata["projects"] == ["firmware", "program"]
    assert policy.safety == Safety()


def test_labels_say_which_target_and_which_part_of_the_build_they_are_from(trained):
    sets, projects = read_measurements(trained)
    assert np.unique(sets.pop("rewrites").projects).tolist() == [0, 1]
    assert (sorted(sets), projects) == (["functions", "inlining"], ["firmware", "program"])
    for rows in sets.values():
        columns = [rows.spec.features.index(n) for n in ("is_x86", "is_arm", "in_merged_link")]
        assert np.unique(rows.observations[:, columns], axis=0).tolist() == [[0, 1, 0], [1, 0, 1]]


def test_a_rebuild_from_source_saves_what_validation_said_and_runs(
    trained, with_lto, thumb, tmp_path
):
    validation = load_policy(trained).metadata["validation"]
    assert validation["measure"] == "stored bytes of 2 links that it also trained on"
    vouched = shutil.copytree(trained / "saved_policy", tmp_path / "vouched")
    (vouched / "rules.txt").write_text("* placement default\n")
    plugin = export(ExportConfig(vouched, tmp_path), InlineExecutor())
    linking = [f"-Wl,--load-pass-plugin={plugin.path}"]
    for name, built, flags in [("program", with_lto, linking), ("firmware", thumb, [])]:
        app = built.build(tmp_path / name, plugin.compile_flags, flags)
        saving = 100 * (1 - stored_bytes(app) / stored_bytes(built.app))
        assert saving == pytest.approx(validation["projects"][name])
    assert stored_bytes(tmp_path / "program/app") < stored_bytes(with_lto.app)
    assert run(tmp_path / "program/app") == run(with_lto.app)


def test_the_same_seed_and_rounds_give_the_same_policy_resumed_or_not(trained, mixed, tmp_path):
    train_briefly(mixed, tmp_path, num_rounds=1, seed=4, rewrites=3)
    assert weights(tmp_path) != weights(trained)
    train_briefly(mixed, tmp_path, num_rounds=3, seed=4, rewrites=3)
    assert weights(tmp_path) == weights(trained)


def test_traces_of_both_problems_read_back(trained):
    from compiler_opt.traces import read_trace

    calls, choices = (list(read_trace(trained / name)) for name in ("traces", "traces/functions"))
    for episodes, problem in [(calls, "inlining"), (choices, "functions")]:
        assert {episode.spec.problem for episode in episodes} == {problem}
        assert {episode.task.split("/")[0] for episode in episodes} == {"firmware", "program"}
    labels = read_measurements(trained)[0]["functions"]
    for field, expected in [
        ("observations", labels.observations),
        ("actions", labels.actions),
        ("rewards", labels.savings),
    ]:
        assert np.array_equal(np.concatenate([getattr(e, field) for e in choices]), expected)


def test_with_no_link_a_start_that_lacks_the_target_still_learns_and_takes_no_link_later(
    llvm22, tmp_path
):
    flags, linker = [*FLAGS, "--target=i386-none-elf"], llvm22.tool("ld.lld")
    built = Built(tmp_path, llvm22, {"a.c": misjudged("a")}, flags, ["-e0"], linker)
    project = ProjectConfig(built.corpus.root)
    spec = project.load().runner.spec
    start = Policy(Network.initial(spec, Scaling.identity(len(spec.features), "log"), (8,), seed=0))
    learned = {"functions": network({}), "presets": {"x86-64": preset("option inline-late")}}
    save_policy(dataclasses.replace(start, **learned), tmp_path / "start")
    settings = {"root": tmp_path / "run", "policy_path": str(tmp_path / "start")}
    result = train_briefly(project, **settings)
    assert (result.policy.functions, result.policy.presets) == (None, {})
    assert result.progress.best_saving > 0

    store_link(built)
    with pytest.raises(ConfigError, match="training on links was False and is now True"):
        train_briefly(project, **settings, num_rounds=2)


def test_lto_under_another_linker_is_refused(with_lto, tmp_path):
    command = with_lto.link_command.replace("-fuse-ld=lld", "-fuse-ld=bfd")
    project = ProjectConfig(with_lto.corpus.root, link_command=command, link_dir=with_lto.tree)
    with pytest.raises(ConfigError, match=r"optimises, but not in lld.*Link with -fuse-ld=lld"):
        train_briefly(project, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("collects", [True, False])
def test_a_function_that_the_link_drops_gives_no_label(llvm22, collects, tmp_path):
    from compiler_opt.train.counterfactual import CounterfactualConfig
    from compiler_opt.train.learner import Setting

    # `main` has no argument and no call, and nothing uses the functions that have one.
    sources = {"a.c": misjudged("a", 2) + "volatile int r; int main(void) { return r * r + 3; }"}
    built = Built(tmp_path, llvm22, sources, link=LLD if collects else ["-fuse-ld=lld"])
    store_link(built)
    project = ProjectConfig(built.corpus.root).load()
    linked = LinkedTraining(project, InlineExecutor(), SplitConfig(), Safety())
    learner = CounterfactualConfig().create(
        Setting(project.runner, project.modules, 0, link=linked.link)
    )
    work = learner.propose(0, learner.policy())
    (outcome,) = map(work.fn, work.jobs)

    arguments = outcome.choices.observations[:, outcome.choices.spec.features.index("arguments")]
    assert set(arguments) == ({0} if collects else {0, 1})
    calls = LabelStore(project.runner.spec, {built.corpus.name: 1}, max_rows=99)
    calls.add([outcome.calls])
    assert calls.measurements(1.0, 0.7).savings.any() != collects
