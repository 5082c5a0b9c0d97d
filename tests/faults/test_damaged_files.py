"""Whatever is done to a file, its reader gives either a clear error or a usable value."""

import contextlib
import io
import json
import subprocess

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from inlining_programs import FLAGS, make_corpus, misjudged

from compiler_opt.compiler import wire
from compiler_opt.compiler.elf import ElfFile
from compiler_opt.compiler.protocol import read_log
from compiler_opt.compiler.request import InlinerFlag, Mode, Request
from compiler_opt.compiler.server import serving
from compiler_opt.core.episode import Episode
from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.core.run_folder import RunFolder
from compiler_opt.core.spec import Spec
from compiler_opt.policy import store
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining import training_log

SPEC = Spec("inlining", ("a", "b"), ("keep", "inline"))
POLICY = Policy(
    Network.initial(SPEC, Scaling.identity(2), (3,), seed=0), Rules({1: True}, {2: False})
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def damaged(content, rng, count):
    """Yields copies that are cut, have bytes changed, or have a stretch zeroed or dropped."""
    for _ in range(count):
        copy, at = bytearray(content), int(rng.integers(len(content)))
        kind, length = rng.integers(5), int(rng.integers(1, 64))
        if kind == 0:
            del copy[at:]
        elif kind == 1:
            del copy[at : at + length]
        elif kind == 2:
            copy[at : at + length] = bytes(len(copy[at : at + length]))
        else:
            for place in rng.integers(len(copy), size=1 if kind == 3 else 8):
                copy[place] = rng.choice([0, 0xFF, rng.integers(256)])
        yield bytes(copy)


def same_numbers(policy, other):
    ours, theirs = store.to_arrays(policy), store.to_arrays(other)
    return ours.keys() == theirs.keys() and all(np.array_equal(ours[n], theirs[n]) for n in ours)


def test_damaged_weights_are_refused_or_read_exactly(tmp_path):
    store.save_policy(POLICY, tmp_path)
    (weights,) = tmp_path.glob("*.npz")
    whole, refused = weights.read_bytes(), 0
    places = range(0, len(whole), 5)
    flips = (whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :] for at in places)
    for content in (*flips, *damaged(whole, np.random.default_rng(0), 200)):
        weights.write_bytes(content)
        try:
            assert same_numbers(store.load_policy(tmp_path), POLICY)
        except FormatError as error:
            refused += str(tmp_path) in str(error)
    assert refused > len(places) / 2


@seeded(120)
@given(st.data())
def test_a_manifest_with_any_value_changed_is_refused_or_usable(tmp_path, data):
    if not (tmp_path / "whole").exists():
        store.save_policy(POLICY, tmp_path)
        (tmp_path / store.MANIFEST).rename(tmp_path / "whole")
    manifest = json.loads((tmp_path / "whole").read_text())
    part = data.draw(st.sampled_from([manifest, manifest["network"], manifest["network"]["spec"]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    (tmp_path / store.MANIFEST).write_text(json.dumps(manifest))
    with contextlib.suppress(FormatError, SpecMismatchError):
        policy = store.load_policy(tmp_path)
        assert policy.network is None or same_numbers(policy, POLICY)
        assert policy.decide(np.ones((1, len(policy.spec.features)))).shape == (1,)
        store.save_policy(policy, tmp_path / "again")


@pytest.mark.parametrize("name", store.to_arrays(POLICY))
@pytest.mark.parametrize("foreign", [np.array("text"), np.zeros((7, 7)), np.float32([np.nan])])
def test_weights_with_a_foreign_array_are_refused(tmp_path, name, foreign):
    store.save_policy(POLICY, tmp_path)
    np.savez(next(tmp_path.glob("*.npz")), **store.to_arrays(POLICY) | {name: foreign})
    with pytest.raises(FormatError, match="damaged"):
        store.load_policy(tmp_path)


def test_a_damaged_checkpoint_is_passed_over_and_never_misread(tmp_path):
    run = RunFolder(tmp_path)
    for index in (1, 2):
        run.save(index, {"round": index}, {"a": np.full(9, index), "b": np.full(3, -index)})
    newest = max(tmp_path.glob("checkpoints/*"))
    rounds = set()
    for content in damaged(newest.read_bytes(), np.random.default_rng(1), 400):
        newest.write_bytes(content)
        record, arrays = run.load()
        index = record["round"]
        assert {n: a.tolist() for n, a in arrays.items()} == {"a": 9 * [index], "b": 3 * [-index]}
        rounds.add(index)
    assert 1 in rounds


def test_a_damaged_trace_is_refused_or_gives_whole_episodes(tmp_path):
    from compiler_opt import traces

    observations = np.arange(6).reshape(3, 2)
    episode = Episode("t", SPEC, observations, np.array([0, 1, 0]), 5.0, 6.0)
    path = tmp_path / "trace"
    traces.write_trace(path, [episode])
    whole = path.read_bytes()
    for content in (*damaged(whole, np.random.default_rng(2), 30), b"\x7fELF" + bytes(60), b"{}"):
        if content and content != whole:
            path.write_bytes(content)
            with pytest.raises(FormatError, match="is damaged or is not a trace"):
                list(traces.read_trace(path))


def test_a_foreign_record_with_a_good_checksum_is_refused_or_consistent(tmp_path):
    import tensorflow as tf

    from compiler_opt import traces

    logits, rewards = np.zeros((3, 2), np.float32), np.zeros(3, np.float32)
    episode = Episode(
        "t", SPEC, np.ones((3, 2), np.int64), np.array([0, 1, 0]), 5, 6, logits, rewards
    )
    whole = traces.to_sequence_example(episode)
    records = list(
        damaged(whole.SerializeToString(deterministic=True), np.random.default_rng(3), 50)
    )
    for name in whole.feature_lists.feature_list:
        shorter = tf.train.SequenceExample.FromString(whole.SerializeToString())
        del shorter.feature_lists.feature_list[name].feature[0]
        records.append(shorter.SerializeToString())
    for record in records:
        with tf.io.TFRecordWriter(str(tmp_path / "trace")) as writer:
            writer.write(record)
        with contextlib.suppress(FormatError):
            for read in traces.read_trace(tmp_path / "trace"):
                columns = [read.observations, read.logits, read.rewards]
                assert {len(column) for column in columns if column is not None} == {len(read)}


def test_a_damaged_training_log_is_refused_or_consistent():
    tensors = [{"name": name, "type": "int64_t", "shape": [1]} for name in ("a", "decision")]
    header = {"features": tensors, "score": {"name": "reward", "type": "float", "shape": [1]}}
    step = b'{"observation":0}\n' + bytes(16) + b'\n{"outcome":0}\n' + bytes(4) + b"\n"
    whole = json.dumps(header).encode() + b'\n{"context":"f"}\n' + 3 * step
    assert [len(s) for *_, s in training_log.read_training_log(io.BytesIO(whole))] == [3]
    with pytest.raises(ValueError, match="cut short"):
        list(training_log.read_training_log(io.BytesIO(whole[:-2])))
    for content in damaged(whole, np.random.default_rng(4), 1500):
        with contextlib.suppress(ValueError):
            for _, columns, scores in training_log.read_training_log(io.BytesIO(content)):
                lengths = {len(column) for column in columns.values()}
                assert len(lengths | (set() if scores is None else {len(scores)})) == 1


def test_a_plugin_log_that_is_cut_anywhere_is_refused(llvm22, tmp_path):
    module = make_corpus(tmp_path, llvm22, {"a.c": misjudged("a", 1)}).modules[0]
    mode = InlinerFlag.STANDARD | InlinerFlag.LOG_DECISIONS
    with serving(llvm22, module.arguments()) as server:
        log = read_log(server.compile(Request(Mode.MEASURE, inliner=mode))[1])
        whole = (server._folder / "0.log").read_bytes()
    assert len(log.decisions) == 2
    for size in range(len(whole)):
        with pytest.raises(ValueError, match=r"cut short|not enough"):
            wire.decode(whole[:size])
    for content in damaged(whole, np.random.default_rng(5), 1500):
        with contextlib.suppress(ValueError):
            log = read_log(wire.decode(content))
            assert log.observations.shape == (len(log.decisions), len(log.feature_names))


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "armv7-linux-gnueabi", "powerpc64-linux"])
def test_a_damaged_object_is_refused_or_measured(llvm22, target):
    source = "void g(); struct A { ~A(); }; inline void h() { A a; g(); } void (*p)() = h;"
    command = [llvm22.clang, f"--target={target}", *FLAGS, "-c", "-xc++", "-", "-o", "-"]
    whole = subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout
    assert [f.names for f in ElfFile(whole).functions()] == [[b"_Z1hv"]]
    for size in range(0, len(whole), 7):
        with pytest.raises(FormatError, match="not a whole ELF file"):
            ElfFile(whole[:size])
    for content in damaged(whole, np.random.default_rng(6), 1200):
        with contextlib.suppress(FormatError):
            elf = ElfFile(content)
            assert min(elf.text_size(), elf.code_size(), *(f.size for f in elf.functions())) >= 0
