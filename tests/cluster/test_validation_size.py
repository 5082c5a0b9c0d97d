"""Validation is part of a round's cost, so it must not grow with the corpus."""

from pathlib import Path

import pytest

from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus.corpus import Corpus, Module
from compiler_opt.evaluation.validation import SplitConfig


def corpora(num_projects, num_modules):
    def project(name):
        modules = (Module(name, f"m{n}", Path(f"m{n}.bc")) for n in range(num_modules))
        return Corpus(name, Path(name), tuple(modules))

    return [project(f"p{n}") for n in range(num_projects)]


@pytest.mark.parametrize(
    ("num_projects", "num_modules", "validated"),
    [(1, 100, 15), (1, 4096, 64), (10, 400, 70), (1000, 4, 64)],
)
def test_validation_stays_small_and_apart_from_training(num_projects, num_modules, validated):
    split = SplitConfig().split(corpora(num_projects, num_modules))
    held = {module.label for corpus in split.validation for module in corpus.modules}
    assert len(held) == validated
    assert len(split.training) == num_projects * num_modules - validated
    assert held.isdisjoint(module.label for module in split.training)


def test_validating_on_no_modules_is_refused():
    with pytest.raises(ConfigError, match="max_modules to 1 or more"):
        SplitConfig(max_modules=0).split(corpora(1, 10))
