"""Our corpora and policies are what ml-compiler-opt's readers expect, and it may lie beside us."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from inlining_programs import FLAGS, TEMPLATES, arbitrary_policy, make_corpus

from compiler_opt.corpus import command_file
from compiler_opt.policy.built_in import LLVM_FEATURES
from compiler_opt.policy.inlining import inlining_spec
from compiler_opt.policy.vocabulary import read_vocabulary
from compiler_opt.problems.inlining.runner import CompilationRunner


@pytest.fixture(scope="module")
def module(llvm22, tmp_path_factory):
    sources, flags = {"a.cpp": TEMPLATES}, [*FLAGS, "-g", "-mllvm", "-inline-threshold=7"]
    return make_corpus(tmp_path_factory.mktemp("ours"), llvm22, sources, flags).modules[0]


def test_a_module_s_command_is_a_front_end_line_that_gives_our_baseline(module, llvm22, tmp_path):
    words = module.bitcode.with_suffix(".cmd").read_text().split("\0")
    assert words[0] == "-cc1"
    command = [llvm22.clang, *words, "-x", "ir", module.bitcode, "-o", "a.o"]
    assert subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT) == b""
    assert (tmp_path / "a.o").read_bytes() == CompilationRunner.create(llvm22).baseline(module)
    assert "-fPIC" in module.stored_command()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters(min_codepoint=1, max_codepoint=300)), min_size=1, max_size=3))
def test_the_driver_s_flags_come_back_unless_the_line_is_edited(flags):
    text = os.fsdecode(command_file.encode(flags, ["-cc1", "-Oz"], "a.thinlto.bc"))
    assert command_file.decode(text) == flags
    edited = command_file.decode(text.replace("-Oz", "-Os", 1))
    assert edited[:3] == ["-cc1", "-Os", "-fthinlto-index=a.thinlto.bc"]


def test_a_saved_policy_warm_starts_a_network_of_upstream_s_shape(module, llvm22, tmp_path):
    import tensorflow as tf
    from tf_agents.networks import actor_distribution_network
    from tf_agents.policies import actor_policy, policy_loader
    from tf_agents.specs import tensor_spec
    from tf_agents.trajectories import time_step

    from compiler_opt.export.mlgo_model import write_mlgo_model

    episode = CompilationRunner.create(llvm22, features="standard").compile(module, None).episode
    spec = inlining_spec(LLVM_FEATURES)
    ours = arbitrary_policy(episode, spec, "quantile")
    expected = ours.decide(episode.observations_for(spec))
    write_mlgo_model(ours, tmp_path)
    loaded = policy_loader.load(str(tmp_path))
    first = {name: episode.feature(name)[0] for name in LLVM_FEATURES}
    assert loaded.action(time_step.restart(first)).action == expected[0]

    def bucketed(boundaries):
        def scale(value):
            ranks = tf.raw_ops.Bucketize(input=value[:, None], boundaries=boundaries)
            share = tf.cast(ranks, tf.float32) / len(boundaries)
            return tf.concat([share, share * share], axis=-1)

        return tf.keras.layers.Lambda(scale)

    names, quantiles = read_vocabulary(tmp_path / "vocab", LLVM_FEATURES)
    assert len(names) == 35
    observation = {name: tf.TensorSpec([], tf.int64, name) for name in names}
    action = tensor_spec.BoundedTensorSpec([], tf.int64, 0, 1)
    network = actor_distribution_network.ActorDistributionNetwork(
        observation,
        action,
        dict(zip(names, map(bucketed, quantiles.table.tolist()), strict=True)),
        tf.keras.layers.Concatenate(),
        fc_layer_params=(16, 8),
    )
    theirs = actor_policy.ActorPolicy(time_step.time_step_spec(observation), action, network)
    theirs.update(loaded)
    step = time_step.restart({name: episode.feature(name) for name in names}, len(episode))
    decided = theirs.distribution(step).action.mode().numpy()
    assert 0.2 < expected.mean() < 0.8
    assert np.mean(decided == expected) > 0.9


def test_a_checkout_on_the_python_path_is_named_as_the_cause(tmp_path):
    (tmp_path / "compiler_opt").mkdir()
    (tmp_path / "compiler_opt" / "__init__.py").touch()
    script = tmp_path / "bin" / "train_bc"
    script.parent.mkdir()
    script.write_text("from compiler_opt_start import main; main()")

    def run(*folders):
        path = os.pathsep.join(map(str, [*folders, Path(__file__).parents[2]]))
        options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": path}, "text": True}
        return subprocess.run([sys.executable, script, "--help"], capture_output=True, **options)

    assert run().stdout.startswith("usage: compiler-opt train_bc")
    hidden = run(tmp_path)
    assert hidden.returncode == 1
    assert f"Take {tmp_path} off PYTHONPATH" in hidden.stderr
    assert "Traceback" not in hidden.stderr
