"""Training logs, traces and vocabularies that ml-compiler-opt or LLVM wrote are read."""

import io
import json
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.core.errors import FormatError
from compiler_opt.policy.vocabulary import read_vocabulary
from compiler_opt.problems.inlining.training_log import read_training_log

LOGITS = "CategoricalProjectionNetwork_logits"


def training_log(rows, scored=True):
    """Rows are (callee_users, decision). A value of 10 puts a newline among the raw bytes."""

    def tensor(name, kind="int64_t", length=1):
        return {"name": name, "port": 0, "shape": [length], "type": kind}

    features = [
        tensor("callee_users"),
        tensor("embedding", "float", 2),
        tensor("inlining_decision"),
    ]
    header = {"features": features, **({"score": tensor("delta_size")} if scored else {})}
    log = json.dumps(header).encode() + b'\n{"context":"default"}\n'
    for index, (users, decision) in enumerate(rows):
        log += b'{"observation":%d}\n%s\n' % (index, struct.pack("=q2fq", users, 1, 2, decision))
        if scored:
            log += b'{"outcome":%d}\n%s\n' % (index, struct.pack("=q", -index))
    return log


@pytest.mark.parametrize("scored", [True, False])
def test_a_training_log_is_read_as_a_trace(tmp_path, scored):
    from compiler_opt import traces

    (tmp_path / "log").write_bytes(training_log([(10, 1), (-3, 0), (2**40, 1)], scored))
    (tmp_path / "no decisions").write_bytes(training_log([]))
    (episode,) = traces.read_trace(tmp_path)
    assert episode.spec.features == ("callee_users",)
    assert episode.observations.tolist() == [[10], [-3], [2**40]]
    assert episode.actions.tolist() == [1, 0, 1]
    assert (episode.rewards.tolist() if scored else episode.rewards) == (
        [0, -1, -2] if scored else None
    )


@pytest.mark.parametrize(
    "content", [training_log([(1, 1)])[:-4], training_log([(1, 7)]), b'{"features": 3}\n']
)
def test_a_damaged_log_is_named(tmp_path, content):
    from compiler_opt import traces

    (tmp_path / "log").write_bytes(content)
    with pytest.raises(FormatError, match="log is damaged"):
        list(traces.read_trace(tmp_path / "log"))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=4), st.data())
def test_a_log_that_is_cut_anywhere_gives_its_first_steps_or_an_error(values, data):
    whole = training_log([(value, 0) for value in values])
    length = data.draw(st.integers(0, len(whole)))
    try:
        contexts = list(read_training_log(io.BytesIO(whole[:length])))
    except ValueError:
        assert length < len(whole)
        return
    read = [value for _, columns, _ in contexts for (value,) in columns["callee_users"].tolist()]
    assert read == (values if length == len(whole) else values[: len(read)])


def test_a_trace_with_no_context_is_read(tmp_path):
    import tensorflow as tf

    from compiler_opt import traces

    example = tf.train.SequenceExample()
    lists = example.feature_lists.feature_list
    for users, decision in [(4, 0), (1, 1)]:
        for name, value in {"callee_users": users, "inlining_decision": decision}.items():
            lists[name].feature.add().int64_list.value.append(value)
        lists["reward"].feature.add().float_list.value.append(0.5)
        lists[LOGITS].feature.add().float_list.value.extend([1, 2])
        lists["callee_embedding"].feature.add().float_list.value.extend([1, 2, 3])
    with tf.io.TFRecordWriter(str(tmp_path / "trace")) as writer:
        writer.write(b"")
        writer.write(example.SerializeToString())
    (episode,) = traces.read_trace(tmp_path / "trace")
    assert (episode.observations.tolist(), episode.actions.tolist()) == ([[4], [1]], [0, 1])
    assert (episode.rewards.tolist(), episode.logits.tolist()) == ([0.5] * 2, [[1, 2]] * 2)


def test_vocabularies_of_999_and_1000_lines_go_together(tmp_path):
    (tmp_path / "a.buckets").write_text("".join(f"{n}.0\n" for n in range(999)))
    (tmp_path / "b.buckets").write_text("".join(f"{n}\r\n" for n in range(1000)))
    features, scaling = read_vocabulary(tmp_path, ["b", "absent", "a"])
    assert features == ("b", "a")
    assert scaling(np.array([[499, 2000]]))[0, :2].tolist() == [0.5, 1]
    (tmp_path / "b.buckets").write_text("1,5\n")
    with pytest.raises(FormatError, match="one number a line"):
        read_vocabulary(tmp_path, ["b"])
