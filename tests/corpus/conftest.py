import pytest
from builds import LIBRARY, MAIN, write


@pytest.fixture
def tree(tmp_path):
    """A folder with a.c and main.c, which make a program."""
    return write(tmp_path / "tree", {"a.c": LIBRARY, "main.c": MAIN})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "corpus"
