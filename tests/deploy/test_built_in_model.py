"""The saved_model and aot formats decide inside LLVM as they do in Python."""

import json
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from deploying import run
from inlining_programs import TEMPLATES, arbitrary_policy, constant_policy, make_corpus, misjudged

from compiler_opt.compiler import channel
from compiler_opt.core.errors import ConfigError, FormatError, SpecMismatchError
from compiler_opt.policy import lite, store
from compiler_opt.policy.built_in import LLVM_FEATURES
from compiler_opt.policy.inlining import inlining_spec
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.problems.inlining.runner import CompilationRunner

RUNTIME = (
    "tensorflow/compiler/tf2xla/xla_compiled_cpu_function.cc",
    "xla/cpu_function_runtime.cc",
    "xla/executable_run_options.cc",
    "xla/service/custom_call_status.cc",
)
# The lines of LLVM's build that take the model.
LLVM_BUILD = """
cmake_minimum_required(VERSION 3.20)
project(model NONE)
include(${MODULES}/TensorFlowCompile.cmake)
set(LLVM_HOST_TRIPLE x86_64-unknown-linux-gnu)
if(DEFINED LLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL)
  set(LLVM_INLINER_MODEL_PATH none)
endif()
tf_find_and_compile(${LLVM_INLINER_MODEL_PATH} url default generator serve action
  InlinerSizeModel llvm::InlinerSizeModel)
add_custom_target(model ALL DEPENDS ${GeneratedMLSources})
"""


@pytest.fixture(scope="module")
def trace(llvm22, tmp_path_factory):
    """Every call that clang asks about in some code that uses the standard library."""
    corpus = make_corpus(tmp_path_factory.mktemp("trace"), llvm22, {"a.cpp": TEMPLATES})
    return CompilationRunner.create(llvm22, "channel").compile(corpus.modules[0], None).episode


@pytest.fixture(scope="module")
def decide_in_llvm(llvm22, trace, tmp_path_factory):
    """Returns the decisions that a folder's compiled model takes on `trace`."""
    import tensorflow as tf

    package, scratch = Path(tf.__file__).parent, tmp_path_factory.mktemp("runtime")
    compiler = ["clang++-22", *llvm22.llvm_config("--cxxflags"), "-w", f"-I{package}/include"]
    includes = "".join(f'#include "{package}/xla_aot_runtime_src/{name}"\n' for name in RUNTIME)
    (scratch / "runtime.cpp").write_text(includes)
    run(*compiler, "-c", "runtime.cpp", cwd=scratch)

    def decide(folder):
        inputs = [Path(__file__).with_name("release_runner.cpp"), folder / "InlinerSizeModel.o"]
        libraries = [*llvm22.llvm_config("--ldflags", "--libs"), "-fuse-ld=lld"]
        run(*compiler, f"-I{folder}", *inputs, "runtime.o", *libraries, cwd=scratch)
        rows = [LLVM_FEATURES, *trace.observations_for(inlining_spec(LLVM_FEATURES)).tolist()]
        text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
        printed = subprocess.check_output([scratch / "a.out"], input=text, text=True)
        return list(map(int, printed.split()))

    return decide


def build_as_llvm_does(llvm22, options, folder):
    (folder / "CMakeLists.txt").write_text(LLVM_BUILD)
    (modules,) = llvm22.llvm_config("--cmakedir")
    run("cmake", "-B", "build", f"-DMODULES={modules}", *options, cwd=folder)
    run("cmake", "--build", "build", cwd=folder)
    return folder / "build"


def expected(policy, trace):
    decisions = policy.decide(trace.observations_for(policy.spec))
    assert len(decisions) > 100
    assert 0 < decisions.mean() < 1
    return decisions.tolist()


def test_the_feature_list_is_llvm_s(each_llvm):
    assert channel.feature_names(each_llvm)[:38] == LLVM_FEATURES


def test_the_pretrained_aot_object_matches_python_on_every_row(
    cli, llvm22, trace, decide_in_llvm, tmp_path
):
    words = ["--policy_path=pretrained", "--format=aot", "--output_dir=the model"]
    printed = cli("export_policy", *words, cwd=tmp_path).stdout
    said, _, advice = printed.partition("Configure LLVM with:")
    assert "limits are left behind" in said
    options = [word for word in shlex.split(advice) if word.startswith("-D")]
    policy = store.load_policy(store.PRETRAINED_DIR / "inlining-standard")
    assert decide_in_llvm(build_as_llvm_does(llvm22, options, tmp_path)) == expected(policy, trace)


def test_llvm_s_build_and_litert_take_the_saved_model(llvm22, trace, decide_in_llvm, tmp_path):
    from compiler_opt.export import aot, mlgo_model

    # Some of the features, in another order, because they bind by name.
    policy = arbitrary_policy(trace, inlining_spec(LLVM_FEATURES[:2:-1]), "quantile")
    folder = tmp_path / "model"
    mlgo_model.write_mlgo_model(policy, folder)
    built = build_as_llvm_does(llvm22, aot.cmake_options(folder, compiled=False), tmp_path)
    assert decide_in_llvm(built) == expected(policy, trace)

    (decision,) = json.loads((folder / "output_spec.json").read_text())
    model = (folder / "model.tflite").read_bytes()
    interpreter = lite._interpreter(model)
    assert decision["logging_name"] == "inlining_decision"
    assert [d["name"] for d in interpreter.get_output_details()] == [
        "{name}:{port}".format_map(decision["tensor_spec"])
    ]
    assert "action_callee_users:0" in [d["name"] for d in interpreter.get_input_details()]
    through_litert = lite.read_lite_policy(folder, model, inlining_spec([]))
    assert expected(through_litert, trace) == expected(policy, trace)


def test_a_model_that_llvm_would_feed_too_little_cannot_be_built_in(tmp_path):
    from compiler_opt.export import aot, mlgo_model

    policy = constant_policy(Policy().spec, True)
    with pytest.raises(SpecMismatchError, match="'inlining_default' and 1 more"):
        mlgo_model.write_mlgo_model(policy, tmp_path)
    mlgo_model.write_trained_policy(policy, tmp_path)
    with pytest.raises(FormatError, match="use_export_policy_to_build_this_into_llvm"):
        aot.compile_ahead_of_time(tmp_path / "saved_policy", tmp_path, "x86_64-unknown-linux-gnu")
    with pytest.raises(ConfigError, match="the machine that the compiler will run on"):
        aot.check_triple("thumbv7m-none-eabi")


def test_a_tuned_policy_is_refused_or_else_distilled_with_its_loss(
    cli, llvm22, runner, always, tmp_path
):

    corpus = make_corpus(tmp_path, llvm22, {"a.c": misjudged("a")})
    sites = runner.logged(corpus.modules[0], always)[1].decisions["site"]
    # The network follows the heuristic, so all of the saving is in the rules.
    rules = Rules(dict.fromkeys(sites.tolist(), True))
    store.save_policy(Policy(rules=rules), tmp_path / "tuned")
    export = ["export_policy", "--policy_path=tuned", "--format=saved_model"]

    refusal = cli(*export, "--output_dir=out", ok=False, cwd=tmp_path).stderr
    assert "12 tuned rules" in refusal
    assert "--data_path" in refusal
    assert not (tmp_path / "out").exists()
    data = "--data_path=corpus"
    assert "overwrite" in cli(*export, data, "--output_dir=tuned", ok=False, cwd=tmp_path).stderr

    assert "The loss is 0.00 points" in cli(*export, data, "--output_dir=out", cwd=tmp_path).stdout
    student = store.load_policy(tmp_path / "out")
    assert (student.spec.features, len(student.rules)) == (LLVM_FEATURES, 0)
    measured = student.metadata["distillation"]
    assert measured["distilled_bytes"] == measured["original_bytes"] < measured["baseline_bytes"]
    in_llvm = CompilationRunner.create(llvm22, "channel").compile(corpus.modules[0], student)
    assert np.array_equal(in_llvm.episode.actions, [1] * 12)
