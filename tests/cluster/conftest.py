import contextlib

import pytest
from dask_cluster import Cluster
from inlining_programs import make_corpus, misjudged


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    with contextlib.closing(Cluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(scheduler):
    """A scheduler with no workers."""
    yield scheduler
    scheduler.kill(*scheduler.workers)


@pytest.fixture(scope="session")
def graded(tmp_path_factory, llvm22):
    """Six modules, each larger than the one before."""
    sources = {f"m{n}.c": misjudged(f"m{n}", 2 + 4 * n) for n in range(6)}
    return make_corpus(tmp_path_factory.mktemp("graded"), llvm22, sources)
