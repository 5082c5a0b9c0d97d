"""IR2Vec's embeddings are the same in the plugin, the channel and an exported model."""

import dataclasses
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from deploying import run
from inlining_programs import TEMPLATES, arbitrary_policy, make_corpus

from compiler_opt.core.errors import ConfigError, FormatError, SpecMismatchError, ToolchainError
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy import ir2vec, lite, store
from compiler_opt.policy.built_in import LLVM_FEATURES
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.train.final_reward import FinalRewardConfig
from compiler_opt.workflows.export import ExportConfig, export
from compiler_opt.workflows.inlining_setup import InliningSetup
from compiler_opt.workflows.problem_setup import Recipe, TrainConfig
from compiler_opt.workflows.project import ProjectConfig
from compiler_opt.workflows.train import train

WORDS = {
    "Opcodes": {"Call": [1, 0, -0.3], "Load": [0.1, 1, 0], "Br": [0, -0.7, 1]},
    "Types": {"VoidTy": [0.5, 0.25, 0], "PointerTy": [0, 0.1, 0.9]},
    "Arguments": {"Constant": [-1, 0, 0.2]},
}
VOCABULARY = ir2vec.Vocabulary.parse(json.dumps(WORDS).encode())


@pytest.fixture(scope="module")
def corpus(llvm22, tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("embedded"), llvm22, {"a.cpp": TEMPLATES})


@pytest.fixture(scope="module")
def channel(llvm22):
    return CompilationRunner.create(llvm22, "channel").with_embeddings(VOCABULARY)


@pytest.fixture(scope="module")
def policy(channel, corpus):
    episode = channel.compile(corpus.modules[0], None).episode
    return dataclasses.replace(arbitrary_policy(episode, channel.spec, "log"), ir2vec=VOCABULARY)


@pytest.fixture(scope="module")
def steered(channel, corpus, policy):
    compiled = channel.compile(corpus.modules[0], policy)
    assert 0 < compiled.episode.actions.mean() < 1
    return compiled


def as_llvm_gives(episode):
    """Returns the 38 numbers and the two tensors of each call."""
    rows = dict(zip(episode.spec.features, episode.observations.T, strict=True))
    tensors = {
        name: np.stack([rows[each] for each in ir2vec.elements(name, 3)], 1) / 64
        for name in ir2vec.TENSORS
    }
    return {name: rows[name][:, None] for name in LLVM_FEATURES} | tensors


def test_an_embedding_is_the_weighted_sum_of_a_function_s_words(llvm22, channel, tmp_path):
    text = "void g(void); static void f(void) { g(); } void h(void) { f(); f(); }"
    (module,) = make_corpus(tmp_path, llvm22, {"a.c": text}).modules
    episode = channel.compile(module, None).episode
    # A call, and half of the type of it and of the return.
    assert as_llvm_gives(episode)["callee_embedding"][0].tolist() == [1.5, 0.25, -19 / 64]


def test_the_plugin_sees_what_the_channel_does_and_needs_no_file(
    llvm22, corpus, policy, steered, tmp_path
):
    module = corpus.modules[0]
    compiled = CompilationRunner.create(llvm22, "plugin").compile(module, policy)
    assert compiled.object_file == steered.object_file
    seen = [each.episode.observations_for(policy.spec) for each in (compiled, steered)]
    assert np.array_equal(*seen)
    plugin = export_plugin(policy, llvm22, tmp_path)
    run(llvm22.clang, *module.arguments(), f"-fpass-plugin={plugin}", "-o", tmp_path / "a.o")
    assert (tmp_path / "a.o").read_bytes() == steered.object_file


def test_exported_models_take_llvm_s_tensors(policy, steered, tmp_path):
    store.save_policy(policy, tmp_path / "policy")
    for form in ("emitc", "saved_model"):
        exported = export(
            ExportConfig(tmp_path / "policy", tmp_path / form, form), InlineExecutor()
        )
        written = tmp_path / form / "ir2vec_vocabulary.json"
        assert f"-ir2vec-vocab-path={written}" in exported.compile_flags
        assert json.loads(written.read_text()) == WORDS
    inputs, expected = as_llvm_gives(steered.episode), steered.episode.actions.tolist()

    runner = Path(__file__).with_name("emitc_runner.cpp")
    run("clang++-22", "-std=c++17", "-I.", runner, cwd=tmp_path / "emitc")
    names = [name for name, values in inputs.items() for _ in values.T]
    rows = [names, *np.hstack([values.astype(str) for values in inputs.values()])]
    text = "".join(" ".join(row) + "\n" for row in rows)
    said = subprocess.check_output([tmp_path / "emitc/a.out"], input=text, text=True)
    assert list(map(int, said.split())) == expected

    model = lite._interpreter((tmp_path / "saved_model/model.tflite").read_bytes())
    decide, types = model.get_signature_runner(), {1: np.int64, 3: np.float32}

    def decision(row):
        given = {n: v[row].astype(types[v.shape[1]]) for n, v in inputs.items()}
        return decide(**{n: v if len(v) == 1 else v[None] for n, v in given.items()})

    assert [decision(row)["inlining_decision"][0] for row in range(len(expected))] == expected


def test_training_keeps_the_vocabulary_with_the_policy(corpus, tmp_path):
    (path := tmp_path / "words.json").write_text(json.dumps(WORDS, indent=2), "utf-8-sig")
    problem = InliningSetup(features="standard", ir2vec_vocab_path=str(path))
    recipe = Recipe(problem, FinalRewardConfig(hidden=(4,), compiles=1, steps_per_round=5))
    config = TrainConfig(ProjectConfig(corpus.root), tmp_path / "run", recipe, num_rounds=1)
    train(config, InlineExecutor())
    trained = store.load_policy(tmp_path / "run")
    assert trained.ir2vec == VOCABULARY
    assert trained.spec.features == (*LLVM_FEATURES, *VOCABULARY.features)


def test_embeddings_need_llvm_22_and_their_vocabulary(llvm19, llvm22, policy):
    with pytest.raises(ToolchainError, match="need LLVM 22"):
        CompilationRunner.create(llvm19, "channel").check(policy)
    with pytest.raises(SpecMismatchError, match="'callee_embedding_0' and 5 more"):
        CompilationRunner.create(llvm22).check(dataclasses.replace(policy, ir2vec=None))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Call: [1]", "Expecting value"),
        ("[]", "no section 'Opcodes'"),
        (json.dumps({**WORDS, "Types": {"VoidTy": [1, 2]}}), "both 2 and 3 numbers"),
        (json.dumps({**WORDS, "Types": {"VoidTy": ["1"]}}), "a list of 1 to 1024 numbers"),
        (json.dumps({**WORDS, "Types": {"VoidTy": [float("nan")] * 3}}), "Out of range"),
    ],
)
def test_a_file_that_is_no_vocabulary_is_refused(text, cause, tmp_path):
    (path := tmp_path / "words.json").write_text(text)
    with pytest.raises(FormatError, match=f"{cause}.*seedEmbeddingVocab75D"):
        ir2vec.read_ir2vec(str(path))
    with pytest.raises(ConfigError, match="Cannot read ir2vec_vocab_path"):
        ir2vec.read_ir2vec(str(tmp_path / "missing.json"))
