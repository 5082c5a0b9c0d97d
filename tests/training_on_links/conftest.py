import pytest
from linked_programs import PROGRAM
from tuned_programs import FLAGS, Built


@pytest.fixture(scope="session")
def with_lto(tmp_path_factory, llvm22):
    """Its corpus stores no link."""
    return Built(tmp_path_factory.mktemp("with_lto"), llvm22, flags=[*FLAGS, "-flto"])


@pytest.fixture
def source(tmp_path):
    (tmp_path / "a.c").write_text(PROGRAM)
    return tmp_path / "a.c"
