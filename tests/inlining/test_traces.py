import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from inlining_programs import arbitrary_policy

from compiler_opt import traces
from compiler_opt.core.episode import Episode
from compiler_opt.core.spec import Spec
from compiler_opt.export.saved_model import write_saved_model
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.inlining.runner import CompilationRunner


def assert_same(first, second):
    for field in dataclasses.fields(Episode):
        ours, theirs = getattr(first, field.name), getattr(second, field.name)
        if isinstance(ours, np.ndarray):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        else:
            assert ours == theirs


@st.composite
def episodes(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    steps, width, choices = (draw(st.integers(low, 4)) for low in (0, 1, 1))
    spec = Spec("game", tuple(f"f{i}" for i in range(width)), tuple(map(str, range(choices))))
    whole = rng.integers(-(2**63), 2**63 - 1, (steps, width))

    def maybe(array):
        return draw(st.sampled_from([None, array]))

    return Episode(
        draw(st.text()),
        spec,
        whole if draw(st.booleans()) else rng.normal(size=whole.shape).astype(np.float32),
        rng.integers(choices, size=steps),
        draw(st.floats(0, 1e15)),
        draw(st.none() | st.floats(0, 1e15)),
        maybe(rng.normal(size=(steps, choices)).astype(np.float32)),
        maybe(rng.normal(size=steps).astype(np.float32)),
        maybe(rng.random((steps, choices)) < 0.5),
    )


@given(episodes())
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
def test_an_episode_survives_a_sequence_example(episode):
    serialised = traces.to_sequence_example(episode).SerializeToString()
    assert_same(
        episode, traces.from_sequence_example(tf.train.SequenceExample.FromString(serialised))
    )


def test_a_real_episode_is_stored_in_upstreams_layout(llvm22, modules, tmp_path):
    runner = CompilationRunner.create(llvm22, features="standard")
    episode = runner.compile(modules["helpers"], None).episode
    episode = dataclasses.replace(episode, cost=74.99, baseline_cost=99.99)
    traces.write_trace(tmp_path / "trace", [episode])
    (record,) = tf.data.TFRecordDataset(str(tmp_path / "trace")).as_numpy_iterator()
    lists = tf.train.SequenceExample.FromString(record).feature_lists.feature_list
    assert set(lists) == {*runner.spec.features, "inlining_default", "inlining_decision", "reward"}
    assert [step.float_list.value[0] for step in lists["reward"].feature] == [0.25] * 12
    assert_same(episode, *traces.read_trace(tmp_path / "trace"))


@pytest.mark.parametrize(("features", "scaling"), [("standard", "quantile"), ("extended", "log")])
def test_numpy_the_plugin_and_the_saved_model_decide_alike(
    llvm22, modules, tmp_path, features, scaling
):
    runner = CompilationRunner.create(llvm22, features=features)
    policy = arbitrary_policy(runner.compile(modules["one"], None).episode, runner.spec, scaling)
    write_saved_model(policy, tmp_path)
    episode = runner.compile(modules["one"], policy).episode
    rows = episode.observations_for(policy.spec)
    action = tf.saved_model.load(str(tmp_path)).signatures["action"]
    from_saved_model = [
        int(
            action(**dict(zip(policy.spec.features, row[:, None], strict=True)))[
                "inlining_decision"
            ][0]
        )
        for row in rows
    ]
    assert 0.1 < episode.actions.mean() < 0.9
    assert (
        episode.actions.tolist() == load_policy(tmp_path).decide(rows).tolist() == from_saved_model
    )
