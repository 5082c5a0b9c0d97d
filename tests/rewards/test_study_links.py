"""A study's score comes from the held-out project's own link."""

import json

import pytest
from inlining_programs import make_corpus, misjudged

from compiler_opt.cli.study_arms import read_setup
from compiler_opt.core.deadline import NEVER
from compiler_opt.core.errors import ConfigError
from compiler_opt.evaluation.stored_link import StoredLink
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.store import PRETRAINED
from compiler_opt.train.studies.link_judge import LinkJudge
from compiler_opt.workflows import policies
from compiler_opt.workflows.compare_rewards import CompareConfig, compare_rewards
from compiler_opt.workflows.evaluate import EvaluateConfig, evaluate
from compiler_opt.workflows.project import ProjectConfig

SHARED = "clang-22 -fuse-ld=lld -shared -nostdlib {objects}"


def study(project, root, **rest):
    setup = read_setup(["counterfactual"], gin_bindings=["Study.curve_points=1"])
    config = CompareConfig(project, root, setup, num_seeds=1, cpu_budget=0.5, **rest)
    return compare_rewards(config, InlineExecutor())


def savings(project, policy, folder):
    rows = evaluate(EvaluateConfig(project, policy, folder), InlineExecutor()).results["projects"]
    return {name: row["percent_saved"]["linked"] for name, row in rows.items()}


@pytest.fixture(scope="module")
def three(tmp_path_factory, llvm22):
    """Projects a, b and c. Only c stores a link, which keeps no function."""
    folder, scratch = tmp_path_factory.mktemp("three"), tmp_path_factory.mktemp("sources")
    for name in "abc":
        make_corpus(scratch / name, llvm22, {"m.c": misjudged(name, 2)}).root.rename(folder / name)
    (folder / "c/hide.map").write_text("{ local: *; };")
    link = f"{SHARED} -Wl,--gc-sections,--version-script=hide.map"
    StoredLink.parse(link, folder / "c").write(folder / "c")
    return folder


def test_each_project_is_judged_by_its_own_link(three):
    project = ProjectConfig(three).load()
    judge = LinkJudge(project.builders(InlineExecutor(), project.corpora[1:]), unseen=True)
    judge.prepare(NEVER)
    score = judge.score(policies.load(PRETRAINED), NEVER)
    assert judge.links == {"c": "command"}
    assert score.details["projects"]["c"] == 0 < score.saving < score.details["projects"]["b"]


def test_one_programs_link_is_refused_for_several(three, tmp_path):
    project = ProjectConfig(three, link_command="clang-22 m.o -o app")
    with pytest.raises(ConfigError, match="2 projects are held out: b, c"):
        study(project, tmp_path / "study", held_out=["b", "c"])
    assert not (tmp_path / "study").exists()


def test_a_single_project_is_linked_whole_and_the_report_says_so(llvm22, tmp_path):
    sources = {f"m{n}.c": misjudged(f"m{n}", 2) for n in range(4)}
    corpus, root = make_corpus(tmp_path / "app", llvm22, sources), tmp_path / "study"
    project = ProjectConfig(corpus.root, link_command=f"{SHARED} -flto")
    results = study(project, root)
    assert results["training"]["modules"] == 3
    assert results["held_out"] == {
        "projects": [corpus.name],
        "modules": 4,
        "unseen": False,
        "links": {corpus.name: "full LTO"},
    }
    policy = root / "runs/counterfactual/seed-0/saved_policy"
    assert results["arms"][0]["projects"] == savings(project, policy, tmp_path / "out")
    assert results["arms"][0]["linked_saving"] != 0
    assert "A link takes the whole program" in (root / "report.html").read_text()

    with pytest.raises(ConfigError, match="the link of"):
        study(ProjectConfig(corpus.root), root)
    run = json.loads((root / "run.json").read_text())
    run["identity"] = {key: value for key, value in run["identity"].items() if "link" not in key}
    (root / "run.json").write_text(json.dumps(run))
    with pytest.raises(ConfigError, match="cannot go on with one"):
        study(project, root)
