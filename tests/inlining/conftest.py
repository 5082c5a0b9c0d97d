import pytest
from inlining_programs import TEMPLATES, make_corpus, misjudged


@pytest.fixture(scope="session")
def mixed_corpus(tmp_path_factory, llvm19):
    """Captured by the older compiler, so that both can read it."""
    sources = {
        "one.cpp": TEMPLATES.replace("NAME", "one"),
        "two.cpp": TEMPLATES.replace("NAME", "two"),
        "helpers.c": misjudged("a"),
        "no_calls.c": "int square(int x) { return x * x; }",
        "no_code.c": "extern int nothing;",
    }
    return make_corpus(tmp_path_factory.mktemp("mixed"), llvm19, sources)


@pytest.fixture(scope="session")
def modules(mixed_corpus):
    return {module.name.partition(".")[0]: module for module in mixed_corpus.modules}


@pytest.fixture(scope="session")
def misjudged_corpus(tmp_path_factory, llvm22):
    sources = {f"m{index}.c": misjudged(f"m{index}") for index in range(5)}
    return make_corpus(tmp_path_factory.mktemp("misjudged"), llvm22, sources)
