import pytest
from inlining_programs import TEMPLATES, make_corpus
from pass_order_programs import repetitive


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "repetitive.c"
    path.write_text(repetitive("a"))
    return path


@pytest.fixture(scope="session")
def small_corpus(tmp_path_factory, llvm19):
    """Captured by the older compiler, so that both can read it."""
    sources = {
        "one.c": repetitive("one"),
        "two.c": repetitive("two"),
        "rows.cpp": TEMPLATES.replace("NAME", "rows"),
        "no_code.c": "extern int nothing;",
    }
    return make_corpus(tmp_path_factory.mktemp("small"), llvm19, sources)
