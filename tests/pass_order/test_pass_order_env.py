import os
import signal

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pass_order_programs import front_end, instructions_after, output_of, oz_code_bytes

from compiler_opt.core.errors import ConfigError, CorpusError
from compiler_opt.problems.pass_order import features, oz, passes
from compiler_opt.problems.pass_order.env import PassOrderEnv
from compiler_opt.problems.pass_order.objective import Baseline, Sizes, instruction_score
from compiler_opt.problems.pass_order.problem import search_rewards

COUNTED = """
declare i32 @probe(i32)
define i32 @f(i32 %x) {
entry:
  %low = icmp slt i32 %x, 0
  br i1 %low, label %then, label %join
then:
  %got = call i32 @probe(i32 %x)
  %more = add i32 %got, 1
  br label %join
join:
  %either = phi i32 [ %x, %entry ], [ %more, %then ]
  ret i32 %either
}
"""


def step(env, name):
    return env.step(env.actions.index(name))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("objective", "steps_left"), [("bytes", False), ("instructions", True)])
def test_gymnasiums_checker_passes_with_no_warning(source, each_llvm, objective, steps_left):
    options = {"objective": objective, "steps_left": steps_left, "toolchain": each_llvm}
    with PassOrderEnv(source, **options) as env:
        check_env(env, skip_render_check=True)
        assert env.observation_space.shape == ((57,) if steps_left else (56,))


def test_observation_is_the_autophase_counts(tmp_path, each_llvm):
    (tmp_path / "counted.ll").write_text(COUNTED)
    with PassOrderEnv(tmp_path / "counted.ll", toolchain=each_llvm) as env:
        counts = dict(zip(env.features, env.reset()[0].tolist(), strict=True))
    expected = """
        BBNumArgsLo=1 onePred=1 onePredOneSuc=1 oneSuccessor=1 twoPred=1 twoSuccessor=1 BB03Phi=1
        BBNoPhi=2 BeginPhi=1 BranchCount=2 returnInt=1 CriticalCount=1 NumEdges=3 const32Bit=2
        numConstZeroes=1 numConstOnes=1 UncondBranches=1 binaryConstArg=1 NumAddInst=1 BlockLow=3
        NumBrInst=2 NumCallInst=1 NumICmpInst=1 NumPHIInst=1 NumRetInst=1 TotalBlocks=3
        TotalInsts=7 TotalMemInst=1 TotalFuncs=2 ArgsPhi=2
    """
    assert [f"{name}={count}" for name, count in counts.items() if count] == expected.split()


@pytest.mark.parametrize("prefix", [(), ("default<Oz>",)])
def test_opt_reproduces_an_episode_of_every_default_action(source, tmp_path, each_llvm, prefix):
    bitcode = front_end(each_llvm, source, tmp_path / "in.bc")
    with PassOrderEnv(bitcode, objective="instructions", prefix=prefix, toolchain=each_llvm) as env:
        total = env.reset()[1]["score"]
        for action in np.random.default_rng(0).permutation(len(env.actions)):
            _, reward, _, _, info = env.step(action)
            assert "error" not in info
            total += reward
        assert info["cost"] == instructions_after(each_llvm, env.pipeline(), bitcode)
        assert total == pytest.approx(info["score"])


def test_oz_scores_one_and_merging_scores_more(source, tmp_path, llvm22):
    bitcode = front_end(llvm22, source, tmp_path / "in.bc")
    with PassOrderEnv(bitcode, actions=["oz<slp>", "mergefunc"], toolchain=llvm22) as env:
        env.reset()
        expected = {"cost": oz_code_bytes(llvm22, bitcode, tmp_path), "score": 1}
        assert step(env, "oz<slp>")[-1] == expected
        assert step(env, "mergefunc")[1] > 0.4
        assert env.action_masks().tolist() == [False, True]


def test_episode_is_truncated_when_no_steps_are_left(small_corpus, llvm22):
    module = small_corpus.modules[0]
    with PassOrderEnv(module, steps_left=True, max_steps=2, toolchain=llvm22) as env:
        assert env.reset()[0][-1] == 2
        steps = [step(env, "sroa") for _ in range(2)]
        assert [(s[0][-1], s[2], s[3]) for s in steps] == [(1, False, False), (0, False, True)]
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(0)


@pytest.mark.parametrize("fault", ["abort", "kill"])
def test_episode_goes_on_after_the_worker_dies(source, llvm22, fault):
    actions = ["sroa", "trigger-crash-module", "instcombine"]
    catalogue = passes.catalogue(llvm22)
    options = {"objective": "instructions", "actions": actions, "toolchain": llvm22}
    with pytest.MonkeyPatch.context() as patch:
        # LLVM's own crashing pass is hidden from users.
        patch.setitem(catalogue._nesting, "trigger-crash-module", "{}")
        with PassOrderEnv(source, **options) as env:
            env.reset()
            before = step(env, "sroa")[0]
            expected = step(env, "instcombine")[0]
            env.reset()
            step(env, "sroa")
            if fault == "kill":
                os.kill(env._worker.pid, signal.SIGKILL)
            observation, reward, _, _, info = step(env, actions[1 if fault == "abort" else 0])
            assert "crashed" in info["error"]
            assert (observation.tolist(), reward) == (before.tolist(), 0)
            assert step(env, "instcombine")[0].tolist() == expected.tolist()
            assert env.history == ["sroa", "instcombine"]


def test_passes_skip_optnone_functions_as_in_opt(source, tmp_path, llvm22, caplog):
    output_of(llvm22.clang, "-c", "-emit-llvm", source, "-o", tmp_path / "O0.bc")
    with PassOrderEnv(tmp_path / "O0.bc", objective="instructions", toolchain=llvm22) as env:
        before = env.reset()[0][features.INSTRUCTIONS]
        assert step(env, "sroa")[-1]["cost"] == before
    assert "was made at -O0" in caplog.text


def test_passes_are_found_from_the_llvm_in_use(llvm19, llvm22):
    old, new = passes.catalogue(llvm19), passes.catalogue(llvm22)
    names = ["tlshoist", "global-merge-func", "simplifycfg<switch-to-arithmetic>", "lowerswitch"]
    assert [name in old for name in names] == [True, False, False, True]
    assert [name in new for name in names] == [False, True, True, True]
    assert new.safe == passes.SAFE
    assert new.text("licm") == "function(loop-mssa(licm))"


def test_every_tweak_changes_oz_and_parses(each_llvm):
    catalogue = passes.catalogue(each_llvm)
    spelled = oz.edit(catalogue._spelled_oz, frozenset())
    texts = {tweak: catalogue.text(oz.variant([tweak])) for tweak in oz.TWEAKS}
    assert [tweak for tweak, text in texts.items() if text == spelled] == []
    rng = np.random.default_rng(0)
    mixed = [oz.variant(t for t in oz.TWEAKS if rng.random() < p) for p in (0.2, 0.5, 0.8, 1)]
    pipeline = catalogue.pipeline(mixed)
    assert instructions_after(each_llvm, pipeline, os.devnull) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": ["instcombin"]}, "Did you mean 'instcombine'"),
        ({"actions": ["gvn<nonsense>"]}, "has no pass 'gvn<nonsense>'"),
        ({"actions": "sroa"}, "Passes go in a list"),
        ({"actions": []}, "is empty"),
        ({"actions": ["sroa", "sroa"]}, "Name each pass once"),
        ({"objective": "byte"}, "Did you mean 'bytes'"),
        ({"max_steps": 0}, "1 or more"),
    ],
)
def test_a_wrong_option_is_explained(source, llvm22, options, message):
    with pytest.raises(ConfigError, match=message):
        PassOrderEnv(source, toolchain=llvm22, **options)


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("broken.c", b"int f( {", [], "does not compile"),
        ("notes.txt", b"hello", [], "is not C, C\\+\\+, LLVM IR or bitcode"),
        ("cut.bc", b"BC\xc0\xde\x35\x14", [], "cannot read its bitcode"),
        ("fine.c", b"int x;", ["-fsanitize=address"], "instrumentation would be lost"),
        ("fine.c", b"int x;", ["other.c"], "not a compiler flag"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, llvm22, name, content, flags, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CorpusError, match=message):
        PassOrderEnv(tmp_path / name, flags=flags, toolchain=llvm22)


@pytest.mark.parametrize(("count", "unoptimised", "score"), [(34, 100, 1.1), (30, 40, 1.25)])
def test_instruction_score_is_compiler_gyms(count, unoptimised, score):
    assert instruction_score(count=count, unoptimised=unoptimised, baseline=40) == score


@pytest.mark.parametrize(
    ("sizes", "cost"), [((90, 150, 200), 90), ((90, 150, 201), 101), ((90, 153, 190), 103)]
)
def test_less_code_counts_only_if_the_object_does_not_grow(sizes, cost):
    assert Baseline("bytes", 100, 0, Sizes(100, 150, 200)).byte_cost(Sizes(*sizes)) == cost


def test_training_pays_for_a_new_best_and_charges_part_of_a_loss():
    rewards = search_rewards(np.array([100, 99, 100, 99, 90]), loss_weight=0.5, limit=2)
    assert rewards.tolist() == [1, -0.5, 0, 2]
