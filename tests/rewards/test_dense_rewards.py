"""The estimator, and what each reward pays a decision."""

import dataclasses
import json

import numpy as np
import pytest
from inlining_programs import constant_policy, make_corpus, misjudged

from compiler_opt import traces
from compiler_opt.compiler.protocol import read_log
from compiler_opt.compiler.request import InlinerFlag, Request
from compiler_opt.compiler.server import serving
from compiler_opt.core import files
from compiler_opt.core.errors import FormatError, SpecMismatchError
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.decisions.inlining.kind import Inlining
from compiler_opt.search.probe import probing
from compiler_opt.search.unit import TranslationUnit
from compiler_opt.train.studies import ir2native
from compiler_opt.train.studies.dense import EstimatedRunner, MeasuredRunner
from compiler_opt.train.studies.ir2native import Estimator, load_estimator, save_estimator

# The passes between decisions find nothing to simplify here, so only inlining changes the module.
# `leaf` is in a comdat, whose deletion LLVM does not report, and `kept` is never deleted.
PLAIN = """
void tick(int) noexcept;
inline void leaf() noexcept { tick(1); tick(2); tick(3); }
static void middle() noexcept { tick(4); leaf(); tick(5); }
[[gnu::visibility("hidden")]] void kept() noexcept { tick(6); tick(7); }
void one() noexcept { middle(); kept(); leaf(); tick(8); }
void two() noexcept { middle(); tick(9); }
"""
_COUNTS = InlinerFlag.EXTENDED | InlinerFlag.LOG_DECISIONS | InlinerFlag.LOG_ESTIMATOR_FEATURES


def counting(feature):
    """An estimator that takes a function's size to be one of its counts."""
    layer = (np.ones((1, 1), np.float32), np.zeros(1, np.float32))
    network = Network(ir2native.estimator_spec([feature]), Scaling.identity(1), (layer,))
    return Estimator(network, 22, ("x86_64",))


def compile_once(toolchain, module, policy, mode):
    with serving(toolchain, module.arguments()) as server:
        content, log = server.compile(Request(policy=policy or Policy(), inliner=mode))
    return content, read_log(log)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, llvm19):
    return make_corpus(tmp_path_factory.mktemp("plain"), llvm19, {"a.cpp": PLAIN}).modules[0]


def test_a_decision_is_paid_its_caller_and_callee_before_less_after(each_llvm, plain):
    runner = EstimatedRunner.of(CompilationRunner.create(each_llvm), counting("instructions"))
    (episode,) = runner.run(plain, constant_policy(runner.spec, True), None)
    # leaf into middle; then middle, kept and the last leaf into one; then the last middle into two.
    assert sorted(episode.rewards.tolist()) == sorted([-2, -4, -1, 4 - 2, 6 - 4])
    assert (episode.initial_cost, episode.cost) == (19, 22)
    (episode,) = runner.run(plain, constant_policy(runner.spec, False), None)
    assert episode.rewards.tolist() == [0] * 5


@pytest.mark.parametrize("features", ["extended", "standard"])
def test_dense_rewards_add_up_to_the_estimated_change_in_the_whole_module(
    llvm22, plain, estimator, features
):
    runner = EstimatedRunner.of(CompilationRunner.create(llvm22, features=features), estimator)
    policy = constant_policy(runner.spec, True)
    (episode,) = runner.run(plain, policy, None)
    counts = runner.logged(plain, policy, InlinerFlag.LOG_ESTIMATOR_FEATURES)[1].estimator
    before, after = (
        estimator.sizes(counts.names, counts.rows[bodies["row"]]).sum()
        for bodies in (counts.first, counts.last)
    )
    assert (len(counts.first), len(counts.last), np.count_nonzero(episode.rewards)) == (5, 3, 5)
    assert episode.rewards.sum() == pytest.approx(before - after, abs=0.01)
    assert (episode.initial_cost, episode.cost) == pytest.approx((before, after), abs=0.01)


def test_a_sequence_example_holds_rewards_that_add_up_to_its_costs(runner, templates, estimator):
    (episode,) = EstimatedRunner.of(runner, estimator).run(templates, None, None)
    example = traces.to_sequence_example(episode)
    steps = example.feature_lists.feature_list["reward"].feature
    rewards = np.array([step.float_list.value[0] for step in steps])
    read = traces.from_sequence_example(example)
    assert len(set(rewards)) > 20
    assert not rewards[episode.actions == 0].any()
    assert rewards.sum() == pytest.approx(read.initial_cost - read.cost, abs=0.01)


def test_logging_counts_changes_no_code_and_an_estimate_needs_none(each_llvm, templates):
    usual, log = compile_once(
        each_llvm, templates, None, InlinerFlag.EXTENDED | InlinerFlag.LOG_DECISIONS
    )
    logged, _ = compile_once(each_llvm, templates, None, _COUNTS)
    nothing, early = compile_once(
        each_llvm, templates, None, _COUNTS | InlinerFlag.SKIP_CODE_GENERATION
    )
    assert (logged, nothing) == (usual, b"")
    assert early.decisions.tolist() == log.decisions.tolist()
    assert len(early.estimator.inlinings) == log.decisions["inlined"].sum() > 50
    assert not len(log.estimator.rows)


def test_an_estimated_episode_never_reaches_code_generation(runner, llvm22, tmp_path):
    source = misjudged("a", 1) + 'void bad(void) { __asm__("no_such_instruction"); }'
    module = make_corpus(tmp_path, llvm22, {"a.c": source}).modules[0]
    (episode,) = EstimatedRunner.of(runner, counting("instructions")).run(module, None, None)
    assert len(episode) == 2


def test_a_measured_reward_is_what_the_other_answer_would_have_cost(runner, llvm22, tmp_path):
    module = make_corpus(tmp_path, llvm22, {"a.c": misjudged("a", 1)}).modules[0]
    with probing(Inlining(runner, None), TranslationUnit(module)) as prober:
        kept = prober.probe(Rules())
        first, second = kept.decisions["site"].tolist()
        one = prober.probe(Rules({first: True, second: False})).total - kept.total
        both = prober.probe(Rules({first: True, second: True})).total - kept.total
    assert one > 0 > both
    (episode,) = MeasuredRunner.of(runner, 3).run(module, None, None)
    # Each call is reversed alone, and with the other.
    assert episode.rewards[0] == (one + both / 2) / 2
    assert episode.cost == kept.total


def test_a_trace_tells_unmeasured_decisions_from_those_with_no_effect(runner, templates):
    policy = Policy(
        Network.initial(runner.spec, Scaling.identity(len(runner.spec.features), "log"), (), 0)
    )
    (episode,) = MeasuredRunner.of(runner, 1).run(templates, policy, 5)
    assert 0 < episode.rewarded.sum() < len(episode) == len(episode.logits)
    assert not episode.rewards[~episode.rewarded].any()
    read = traces.from_sequence_example(traces.to_sequence_example(episode))
    assert read.rewarded.tolist() == episode.rewarded.tolist()


@pytest.mark.parametrize("flags", [["-O0"], ["-Oz"]])
def test_a_module_with_no_decisions_is_an_empty_episode(runner, llvm22, tmp_path, flags):
    module = make_corpus(tmp_path, llvm22, {"a.c": "int a(void) { return 1; }"}).modules[0]
    module = dataclasses.replace(module, edits=dataclasses.replace(module.edits, add=tuple(flags)))
    policy = constant_policy(runner.spec, True)
    for dense in (EstimatedRunner.of(runner, counting("blocks")), MeasuredRunner.of(runner, 2)):
        (episode,) = dense.run(module, policy, 1)
        assert (len(episode), len(episode.rewards), episode.logits.shape) == (0, 0, (0, 2))


def test_the_estimator_beats_instruction_count_on_an_unseen_project(estimator_folder):
    errors = json.loads((estimator_folder / "results.json").read_text())
    assert (errors["trained_on"]["projects"], errors["tested_on"]["projects"]) == (
        ["seen"],
        ["unseen"],
    )
    functions, decisions = errors["functions"], errors["decisions"]
    assert functions["count"] == 40 + 18
    assert functions["median_error_percent"] < 10
    assert functions["median_error_percent"] < functions["instruction_count_median_error_percent"]
    # Inlining one of a helper's two calls costs bytes, as the heuristic knows too.
    assert decisions["count"] == 12
    assert decisions["right_sign_percent"] == decisions["heuristic_right_sign_percent"] == 100
    assert "Where the estimator misleads" in (estimator_folder / "report.html").read_text()


def test_a_missing_or_mismatched_estimator_is_a_clear_error(cli, projects, estimator, tmp_path):
    def complaint(*bindings):
        words = [f"--gin_bindings=Inlining.{b}" for b in ("reward='ir2native'", *bindings)]
        words += [f"--data_path={projects}", f"--output_path={tmp_path / 'trace'}"]
        return cli("generate_default_trace", *words, ok=False).stderr

    assert "needs an estimator. Make one with train_ir2native" in complaint()
    path = f"estimator_path={str(tmp_path)!r}"
    assert f"There is no estimator at {tmp_path}" in complaint(path)
    save_estimator(dataclasses.replace(estimator, llvm_major=19), tmp_path)
    assert "was trained with LLVM 19, and the compiler is clang 22" in complaint(path)
    assert not (tmp_path / "trace").exists()


def test_an_estimator_for_another_target_or_other_features_is_refused(runner, estimator, plain):
    with pytest.raises(SpecMismatchError, match="the corpus is for riscv64"):
        estimator.check(runner.toolchain, ["riscv64-linux-gnu"], "e")
    with pytest.raises(SpecMismatchError, match="The estimator needs feature 'opcode_Gone'"):
        EstimatedRunner.of(runner, counting("opcode_Gone")).run(plain, None, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": np.array("other")}, "is not an estimator"),
        ({"format_version": np.array(3)}, "Upgrade compiler-opt"),
        ({"network.bias0": np.array([np.nan])}, "is damaged"),
        ({"network.manifest": np.array("{")}, "is damaged"),
    ],
)
def test_a_foreign_or_damaged_estimator_is_refused(tmp_path, change, message):
    save_estimator(counting("blocks"), tmp_path)
    path = tmp_path / ir2native.FILE_NAME
    assert load_estimator(path).checksum == counting("blocks").checksum
    files.write_arrays(path, files.read_arrays(path) | change)
    with pytest.raises(FormatError, match=message):
        load_estimator(tmp_path)
