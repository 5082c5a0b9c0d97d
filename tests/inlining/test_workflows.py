"""Python does what the commands do, with no flags."""

import re
from pathlib import Path

from inlining_programs import make_corpus, misjudged

from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import built_for
from compiler_opt.workflows.evaluate import EvaluateConfig, evaluate
from compiler_opt.workflows.project import ProjectConfig

REFERENCE = Path(__file__).parents[2] / "docs" / "reference.md"


def test_the_manual_s_example_extracts_tunes_and_exports(llvm22, tmp_path, monkeypatch):
    make_corpus(tmp_path / "made", llvm22, {"a.c": misjudged("a")})
    (tmp_path / "build").symlink_to(tmp_path / "made" / "src")
    monkeypatch.chdir(tmp_path)
    example = re.search(r"### Workflows.*?```python\n(.*?)```", REFERENCE.read_text(), re.S)[1]
    names = {}
    exec(example, names)

    tuned = names["tuned"]
    assert tuned.best.cost < tuned.baseline.cost
    assert built_for(Path("policy/policy.so")) == 22
    config = EvaluateConfig(ProjectConfig(Path("corpus")), Path("run"), Path("report"))
    measured = evaluate(config, InlineExecutor()).results["policy"]["linked_bytes"]
    assert measured == tuned.best.build.sizes.linked_bytes
