import pytest
from tuned_programs import FLAGS, Built

from compiler_opt.policy.store import save_policy


@pytest.fixture(scope="session")
def plain(tmp_path_factory, llvm22):
    return Built(tmp_path_factory.mktemp("plain"), llvm22)


@pytest.fixture(scope="session")
def lean(tmp_path_factory, llvm22):
    return Built(tmp_path_factory.mktemp("lean"), llvm22, flags=[*FLAGS, "-flto"])


@pytest.fixture
def saved(tmp_path):
    """Saves a policy, and returns its folder."""

    def save(policy):
        save_policy(policy, tmp_path / "start")
        return tmp_path / "start"

    return save
