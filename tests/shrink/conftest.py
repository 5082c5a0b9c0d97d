import contextlib

import pytest

from compiler_opt.executors.local import LocalExecutor


@pytest.fixture(scope="session")
def executor():
    with contextlib.closing(LocalExecutor(1)) as pool:
        yield pool
