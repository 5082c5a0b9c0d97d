"""Upstream's command lines run on upstream's corpora and saved policies."""

import json
import shutil

import numpy as np
import pytest
from inlining_programs import constant_policy

from compiler_opt.compiler.size import native_size
from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.corpus.corpus import load_corpora
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.decisions.inlining.kind import Inlining
from compiler_opt.search.probe import probing
from compiler_opt.search.unit import TranslationUnit
from compiler_opt.workflows import policies
from compiler_opt.workflows.project import Project

THEIRS = "--gin_files=compiler_opt/rl/inlining/gin_configs"
VOCABULARY = "inlining.config.get_observation_processing_layer_creator.quantile_file_dir"
LOGITS = "CategoricalProjectionNetwork_logits"


def bind(*bindings):
    return [f"--gin_bindings={binding}" for binding in bindings]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A tf-agents policy, saved as upstream saves one. It inlines if cost_estimate is 0 or more.

    So it does the opposite of the heuristic on these corpora.
    """
    import tensorflow as tf
    from tf_agents.networks import actor_distribution_network
    from tf_agents.policies import actor_policy, policy_saver
    from tf_agents.specs import tensor_spec
    from tf_agents.trajectories import time_step

    def bucketed(value):
        return tf.cast(tf.raw_ops.Bucketize(input=value[:, None], boundaries=[0.0]), tf.float32)

    layers = {"cost_estimate": bucketed, "inlining_default": lambda v: tf.zeros([tf.size(v), 0])}
    observation = {name: tf.TensorSpec([], tf.int64, name) for name in layers}
    action = tensor_spec.BoundedTensorSpec([], tf.int64, 0, 1, "inlining_decision")
    network = actor_distribution_network.ActorDistributionNetwork(
        observation,
        action,
        {name: tf.keras.layers.Lambda(layer) for name, layer in layers.items()},
        tf.keras.layers.Concatenate(),
        fc_layer_params=None,
    )
    network.create_variables()
    network.set_weights([np.float32([[0, 20]]), np.float32([10, 0])])
    policy = actor_policy.ActorPolicy(time_step.time_step_spec(observation), action, network)
    folder = tmp_path_factory.mktemp("theirs") / "saved_policy"
    policy_saver.PolicySaver(policy, batch_size=1, use_nest_path_signatures=False).save(str(folder))
    model = tf.lite.TFLiteConverter.from_saved_model(str(folder), ["action"]).convert()
    (folder / "model.tflite").write_bytes(model)
    tensor = {"name": "StatefulPartitionedCall", "port": 0, "type": "int64_t", "shape": [1]}
    described = [{"logging_name": "inlining_decision", "tensor_spec": tensor}]
    (folder / "output_spec.json").write_text(json.dumps(described))
    return folder


def test_upstream_s_recipe_runs_on_a_corpus_from_mlgo_utils(cli, mlgo_corpus, llvm22, tmp_path):
    from tf_agents.specs import tensor_spec

    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/launched\nexec "$@"\n')
    launcher.chmod(0o755)
    tools = bind(
        f"clang_path='{llvm22.clang}'",
        f"llvm_size_path='{llvm22.tool('llvm-size')}'",
        f"launcher_path='{launcher}'",
        "config_registry.get_configuration.implementation=@configs.InliningConfig",
        "problem_config.flags_to_add.add_flags=('-ffunction-sections',)",
        "problem_config.flags_to_delete.delete_flags=('-funwind-tables',)",
        "problem_config.flags_to_replace.replace_flags={'-tune-cpu': 'znver2'}",
    )
    data = f"--data_path={mlgo_corpus}"
    before = {path: path.read_bytes() for path in mlgo_corpus.iterdir()}
    (tmp_path / "vocab").mkdir()
    for name in ("cost_estimate", "callee_users"):
        (tmp_path / f"vocab/{name}.buckets").write_text("-20.0\n0.0\n5.0\n")
    settings = bind(
        f"{VOCABULARY}='vocab'",
        "train_eval.num_policy_iterations=2",
        "train_eval.num_modules=3",
        "train_eval.num_iterations=2",
        "train_eval.batch_size=4",
        "PPOAgent.num_epochs=2",
        "PPOAgent.check_numerics=True",
        "Ppo.clone_heuristic_steps=50",
    )
    words = [data, "--root_dir=out", "--num_workers=1", f"{THEIRS}/ppo_nn_agent.gin"]
    trained = cli("train_locally", *words, *tools, *settings, cwd=tmp_path)
    assert "No effect, as it is always False here: PPOAgent.check_numerics" in trained.stderr
    assert before == {path: path.read_bytes() for path in mlgo_corpus.iterdir()}
    assert json.loads((tmp_path / "out/progress.json").read_text())["rounds"] == 2
    assert load_policy(tmp_path / "out").network.scaling.table.tolist() == [[-20, 0, 5]] * 2
    launched = (tmp_path / "launched").read_text().splitlines()[-1]
    assert "-tune-cpu znver2" in launched
    assert "-ffunction-sections" in launched
    assert "-funwind-tables" not in launched

    rows = np.array([[users, cost] for users in (0, 1, 9) for cost in (-30, -1, 3, 50)])
    ours = load_policy(tmp_path / "out")
    for name in ("saved_policy", "saved_collect_policy"):
        folder = tmp_path / "out" / name
        specs = tensor_spec.from_pbtxt_file(str(folder / "policy_specs.pbtxt"))
        assert specs["collect_data_spec"].action.name == "inlining_decision"
        (folder / "policy.json").unlink()
        theirs = policies.load(folder)
        assert theirs.spec.features == ("callee_users", "cost_estimate")
        assert np.array_equal(theirs.decide(rows), ours.decide(rows[:, ::-1]))
    assert np.allclose(theirs.logits(rows), ours.logits(rows[:, ::-1]), atol=1e-4)


def test_a_saved_policy_steers_either_compiler(saved, each_llvm, tmp_path):
    from inlining_programs import make_corpus, misjudged

    corpus = make_corpus(tmp_path, each_llvm, {"a.c": misjudged("a")})
    episode = (
        CompilationRunner.create(each_llvm).compile(corpus.modules[0], policies.load(saved)).episode
    )
    assert episode.actions.any()
    assert np.array_equal(episode.actions, episode.feature("cost_estimate") >= 0)


def test_a_saved_policy_is_evaluated_and_traced(cli, saved, mlgo_corpus, tmp_path):
    words = [f"--data_path={mlgo_corpus}", f"--policy_path={saved}", "--num_workers=1"]
    cli("evaluate", *words, "--output_dir=.", cwd=tmp_path)
    modules = json.loads((tmp_path / "results.json").read_text())["modules"]
    tracing = [f"{THEIRS}/common.gin", "--module_filter=a", "--keys_file=keys"]
    cli("generate_default_trace", *words, *tracing, "--output_performance_path=p", cwd=tmp_path)
    before, after = (modules["corpus/a.o"][side]["object_bytes"] for side in ("baseline", "policy"))
    assert before != after
    assert (tmp_path / "p").read_text() == f"a.o,default,{before},{after}\n"
    assert (tmp_path / "keys").read_text() == "default\n"


def test_a_saved_model_alone_gives_a_warm_start_that_decides_alike(
    saved, mlgo_corpus, llvm22, tmp_path
):
    released = shutil.copytree(saved, tmp_path / "released")
    (released / "model.tflite").unlink()
    runner, corpora = CompilationRunner.create(llvm22), load_corpora(mlgo_corpus)
    start = policies.starting_policy(released, Project(corpora, runner), InlineExecutor(), seed=0)
    for module in corpora[0].modules:
        assert runner.output(module, start) == runner.output(module, policies.load(saved))
    assert export_plugin(start, llvm22, tmp_path).exists()


def test_a_policy_that_cannot_be_used_is_explained(cli, saved, llvm22, tmp_path):
    words = [f"--policy_path={saved}", f"--output_dir={tmp_path / 'out'}"]
    assert "--data_path to distil" in cli("export_policy", *words, ok=False).stderr
    with pytest.raises(SpecMismatchError, match="can only be run"):
        export_plugin(policies.load(saved), llvm22, tmp_path)
    folder = shutil.copytree(saved, tmp_path / "copy")
    spec = folder / "output_spec.json"
    spec.write_text(spec.read_text().replace("inlining_decision", "index_to_evict"))
    with pytest.raises(SpecMismatchError, match="a policy for index_to_evict"):
        policies.load(folder)
    (folder / "model.tflite").write_bytes(b"not a model")
    with pytest.raises(FormatError, match="Cannot run the policy"):
        policies.load(folder)


def test_a_thinlto_corpus_goes_through_the_plugin(mlgo_thinlto_corpus, llvm22):
    from compiler_opt.policy.policy import Rules

    runner = CompilationRunner.create(llvm22, "plugin")
    (corpus,) = load_corpora(mlgo_thinlto_corpus)
    always, builder = constant_policy(runner.spec, inline=True), Builder(runner, InlineExecutor())
    (baseline,) = builder.baselines([corpus])
    (build,) = builder.under(always, [baseline])
    for module in corpus.modules:
        followed = runner.compile(module, None).episode
        assert followed.cost == native_size(llvm22, baseline.objects[module.name])
        with probing(Inlining(runner, always), TranslationUnit(module)) as prober:
            snapshot = prober.probe(Rules())
        # In b, the callee is one that ThinLTO imported.
        assert len(snapshot.decisions) > 0
    assert build.objects["b.o"] != baseline.objects["b.o"]
    # Compiling without the index changed nothing but let the plugin in.
    assert builder.baselines([corpus.with_indices()])[0].objects == baseline.objects
