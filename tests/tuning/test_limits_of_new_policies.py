"""Training saves policies with limits, and an export says which of them it cannot keep."""

import pytest
from inlining_programs import make_corpus, misjudged
from tuned_programs import with_rules

from compiler_opt.core.errors import SpecMismatchError
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.store import load_policy
from compiler_opt.workflows.export import ExportConfig, export
from compiler_opt.workflows.project import ProjectConfig


def test_a_trained_policy_is_validated_with_the_limits_that_it_is_saved_with(llvm22, tmp_path):
    from compiler_opt.train.counterfactual import CounterfactualConfig
    from compiler_opt.workflows.inlining_setup import InliningSetup
    from compiler_opt.workflows.problem_setup import Recipe, TrainConfig
    from compiler_opt.workflows.train import train

    sources = {"a.c": misjudged("a").replace("int first", "__attribute__((hot)) int first")}
    sources["a.c"] = sources["a.c"].replace("int second", "__attribute__((hot)) int second")
    project = ProjectConfig(make_corpus(tmp_path, llvm22, sources).root)

    def trained(name, **limits):
        recipe = Recipe(InliningSetup(**limits), CounterfactualConfig(steps_per_round=1))
        config = TrainConfig(project, tmp_path / name, recipe, "pretrained", num_rounds=1)
        saving = train(config, InlineExecutor()).progress.best_saving
        return load_policy(tmp_path / name).safety, saving

    usual, held_back = trained("default")
    assert usual == Safety()
    safety, saving = trained("all", all_functions=True, max_frame_growth=16)
    assert safety == Safety(16, all_functions=True)
    assert saving > held_back


def test_training_on_code_built_for_speed_says_how_to_change_it(llvm22, log, tmp_path):
    from compiler_opt.workflows.inlining_setup import InliningSetup

    corpus = make_corpus(tmp_path, llvm22, {"a.c": misjudged("a", 1)}, ["-Oz", "-O2"])
    project = ProjectConfig(corpus.root).load()
    InliningSetup(all_functions=True).safety(project)
    assert "all_functions" not in log.text
    InliningSetup().safety(project)
    assert "1 of 1 modules are not built with -Oz or -Os" in log.text


def test_an_export_to_a_built_in_model_says_what_it_leaves_behind(saved, tmp_path):
    policy, said = with_rules("* option rerun-oz", "f registers shortest", "f keep g"), []
    config = ExportConfig(saved(policy), tmp_path / "model", "saved_model")
    with pytest.raises(SpecMismatchError, match=r"3 tuned rules .* \(keep, option, registers\)"):
        export(config, InlineExecutor(), say=said.append)
    assert "limits are left behind" in said[0]
    assert said[1].endswith("these rules are left behind: option, registers.")
