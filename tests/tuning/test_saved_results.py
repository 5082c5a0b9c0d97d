"""Nothing replaces a saved result with a worse one: no stop, fresh clone or bad --check_command."""

import dataclasses
import shutil
from pathlib import Path

import pytest
import small_program
from tuned_programs import Built

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError, ProcessError
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.evaluation.check_command import CheckCommand
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.llvm.process import Limits
from compiler_opt.policy import store
from compiler_opt.policy.rules import Rule, Rules, edited
from compiler_opt.search import previous_result, user_tests
from compiler_opt.search.tuner import Tuner
from compiler_opt.search.user_tests import UncheckedError, UserTests
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.shrink import ShrinkConfig, shrink
from compiler_opt.workflows.tune import TuneConfig

QUICK = {"decisions": ["inlining", "registers"], "guided": False}
HANG = "exec sleep 1000"


@pytest.fixture(scope="module")
def built(tmp_path_factory, llvm22):
    return Built(tmp_path_factory.mktemp("small"), llvm22, small_program.SOURCES)


@pytest.fixture(scope="module")
def finished(built):
    built.tune(built.folder / "run", **QUICK)
    assert len(store.load_policy(built.folder / "run").rules.named) > 1
    return built.folder / "run"


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def rules(root):
    return (root / "saved_policy/rules.txt").read_text()


def script(folder, body):
    """Returns a --check_command in which $n counts the calls from 1."""
    count = folder / "count"
    count.write_text("0")
    (folder / "check.sh").write_text(f'n=$(($(cat "{count}") + 1)); echo $n >"{count}"\n{body}\n')
    return f"sh '{folder}/check.sh'"


@pytest.fixture
def saves(monkeypatch):
    """The percentage that each policy saves, as it is written."""
    found, save = [], store.save_policy

    def noting(policy, folder, **options):
        found.append(policy.metadata["tuning"]["percent_saved"])
        save(policy, folder, **options)

    monkeypatch.setattr(store, "save_policy", noting)
    return found


def percent(root):
    return store.load_policy(root).metadata["tuning"]["percent_saved"]


def test_in_a_fresh_clone_tune_goes_on_from_the_committed_rules(
    built, finished, saves, log, tmp_path
):
    shutil.copytree(finished / "saved_policy", tmp_path / "saved_policy")
    built.tune(tmp_path, decisions=[])
    assert "Going on from" in log.text
    assert min(saves) == percent(finished) > 0
    assert rules(tmp_path) == (tmp_path / "previous-rules.txt").read_text() == rules(finished)


def test_rules_that_were_pulled_win_over_an_older_checkpoint(built, root):
    policy = store.load_policy(root)
    theirs = edited(policy.rules.named, (), [Rule("not_here_yet", "skip", "machine-sink")])
    # Their run saved it, so it does not look as if a person had edited it.
    policy = dataclasses.replace(policy, rules=Rules(named=theirs))
    store.save_policy(policy.with_metadata(tuning={"percent_saved": 1.0}), root / "saved_policy")
    assert built.tune(root, **QUICK).policy.rules.named == theirs


def test_a_round_that_lost_its_checkpoint_and_cannot_be_repeated_keeps_its_rules(
    built, finished, root, saves, monkeypatch
):
    RunFolder(root).discard_checkpoints()
    monkeypatch.setattr(Tuner, "fixed_round", lambda *_: False)
    tuned = built.tune(root, **QUICK)
    assert saves == [percent(finished)]
    assert rules(root) == rules(finished)
    assert tuned.best.cost < tuned.baseline.cost


def test_shrink_gives_the_same_rules_if_each_round_is_stopped_before_its_checkpoint(
    saves, tmp_path, monkeypatch
):
    def shrinking(name):
        tuning = TuneConfig(
            ProjectConfig(), Path(name), num_rounds=2, decisions=["registers"], guided=False
        )
        shrink(ShrinkConfig(tuning, small_program.BUILD, advice_budget=0), InlineExecutor())

    def stop_once(folder, index, *rest, save=RunFolder.save, stopped=set()):  # noqa: B006
        if index not in stopped:
            stopped.add(index)
            raise KeyboardInterrupt
        save(folder, index, *rest)

    monkeypatch.chdir(tmp_path)
    small_program.write_sources(tmp_path)
    shrinking("whole")
    saves.clear()
    monkeypatch.setattr(RunFolder, "save", stop_once)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            shrinking("parts")
    shrinking("parts")
    assert rules(Path("parts")) == rules(Path("whole"))
    assert saves == sorted(saves)


@pytest.mark.parametrize("fails", ["$n -eq 2", "$((n % 2)) -eq 0"])
def test_saved_rules_that_pass_a_flaky_check_once_are_kept(built, finished, root, log, fails):
    built.tune(root, check_command=script(root, f"[ ! {fails} ]"), **QUICK)
    assert "--check_command is flaky" in log.text
    assert rules(root) == rules(finished)


@pytest.mark.parametrize(
    "body",
    [
        "[ $n -eq 1 ]",
        'if [ $n -eq 1 ]; then cp "$1" "$0.bin"; fi; [ $n -gt 10 ] || cmp "$1" "$0.bin"',
    ],
    ids=["fails from then on", "fails for a while"],
)
def test_a_flaky_check_that_would_drop_saved_rules_is_an_error(built, finished, root, body):
    with pytest.raises(ConfigError, match=r"is flaky.*left as they are"):
        built.tune(root, check_command=script(root, body), **QUICK)
    assert rules(root) == rules(finished)


def test_a_check_that_passes_its_time_limit_drops_no_saved_rule(built, finished, root, monkeypatch):
    def impatient(command, binary, seconds, run=CheckCommand.run):
        return run(command, binary, 0.1 if (root / "count").read_text() != "0" else seconds)

    monkeypatch.setattr(CheckCommand, "run", impatient)
    with pytest.raises(ProcessError, match=r"did not end within 0\.1 s\n.*left as they are"):
        built.tune(root, check_command=script(root, f"[ $n -eq 1 ] || {HANG}"), **QUICK)
    assert rules(root) == rules(finished)


def test_a_check_that_hangs_ends_with_the_budget_and_drops_no_saved_rule(built, finished, tmp_path):
    shutil.copytree(finished / "saved_policy", tmp_path / "saved_policy")
    check = script(tmp_path, f"[ $n -eq 1 ] || {HANG}")
    with pytest.raises(UncheckedError, match=r"while --check_command was running.*left as they"):
        built.tune(tmp_path, deadline=Deadline.after(0), check_command=check, **QUICK)
    assert rules(tmp_path) == rules(finished)


def test_saved_rules_that_there_is_no_time_to_sort_out_are_left(
    built, finished, tmp_path, monkeypatch
):
    shutil.copytree(finished / "saved_policy", tmp_path / "saved_policy")
    monkeypatch.setattr(previous_result, "_SALVAGE_LINKS", 1)
    check = script(tmp_path, 'if [ $n -eq 1 ]; then cp "$1" "$0.bin"; fi; cmp "$1" "$0.bin"')
    with pytest.raises(UncheckedError, match="rules that still hold"):
        built.tune(tmp_path, deadline=Deadline.after(0), check_command=check, **QUICK)
    assert rules(tmp_path) == rules(finished)


def test_a_new_candidate_that_hangs_is_wrong_unless_the_budget_ends_first(tmp_path, monkeypatch):
    def tests(deadline):
        check = script(tmp_path, f"[ $n -eq 1 ] || {HANG}")
        return UserTests(CheckCommand.parse(check, tmp_path, "app", Limits()), b"", deadline)

    late, early = tests(Deadline.after(0)), tests(Deadline())
    for name in ("_GRACE_SECONDS", "_HANG_SECONDS"):
        monkeypatch.setattr(user_tests, name, 0.1)
    assert "did not end within" in early.complaint(b"")
    monkeypatch.setattr(user_tests, "_HANG_SECONDS", 300)
    with pytest.raises(UncheckedError):
        late.complaint(b"")


def test_a_check_that_hangs_on_advice_ends_with_the_advice_s_budget(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_program.write_sources(tmp_path)
    check = script(tmp_path, f"[ $n -eq 1 ] || {HANG}")
    settings = {"num_rounds": 1, "decisions": [], "guided": False, "check_command": check}
    tuning = TuneConfig(ProjectConfig(), Path("R"), **settings)
    shrunk = shrink(ShrinkConfig(tuning, small_program.BUILD, advice_budget=3), InlineExecutor())
    assert shrunk.results["advice_unmeasured"]
    assert "did not end within" not in log.text
