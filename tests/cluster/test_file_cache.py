from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.executors.file_cache import FileCache, name_for


def put(cache, content):
    name = name_for(content, ".bc")
    with cache.holding([name], {name: content}) as missing:
        assert missing == []
        assert cache.path(name).read_bytes() == content
    return name


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 1), st.binary(max_size=100)), max_size=20))
def test_workers_that_share_a_cache_keep_to_one_limit(tmp_path_factory, additions):
    root = tmp_path_factory.mktemp("cache")
    workers = [FileCache(root, 150), FileCache(root, 150)]
    assert workers[0].identity() == workers[1].identity()
    for worker, content in additions:
        put(workers[worker], content)
        assert sum(file.stat().st_size for file in root.rglob("*.bc")) <= 150


def test_a_file_in_use_is_not_evicted_by_another_worker(tmp_path):
    ours, theirs = FileCache(tmp_path, 150), FileCache(tmp_path, 150)
    name = put(ours, 100 * b"a")
    with ours.holding([name], {}) as missing:
        put(theirs, 100 * b"b")
        assert (missing, ours.path(name).read_bytes()) == ([], 100 * b"a")
    put(theirs, 100 * b"c")
    with ours.holding([name], {}) as missing:
        assert missing == [name]


def test_a_damaged_file_is_asked_for_again(tmp_path):
    name = put(FileCache(tmp_path, 1000), b"whole")
    restarted = FileCache(tmp_path, 1000)
    restarted.path(name).write_bytes(b"whale")
    with restarted.holding([name], {}) as missing:
        assert missing == [name]
    put(restarted, b"whole")
