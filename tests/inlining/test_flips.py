import itertools

import numpy as np
import pytest
from inlining_programs import constant_policy

from compiler_opt.policy.rules import Rules
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.attribution import attribute
from compiler_opt.search.decisions.inlining.kind import FlipSampling, Inlining
from compiler_opt.search.decisions.inlining.plan import InliningPlan
from compiler_opt.search.flip import pack
from compiler_opt.search.labels import LabelJob, measure_flips
from compiler_opt.search.probe import probing
from compiler_opt.search.sharing import TERM, SharingCounts, Term
from compiler_opt.search.unit import TranslationUnit


@pytest.fixture(scope="module")
def runner(llvm22):
    return CompilationRunner.create(llvm22)


def flipped(prober, plan, flips):
    return prober.probe(plan.trial(flips, Rules())[0])


def test_flips_measured_together_get_the_effects_they_have_alone(runner, modules):
    with probing(Inlining(runner, None), TranslationUnit(modules["one"])) as prober:
        before = prober.probe(Rules())
        plan = InliningPlan(before)
        ordered = Inlining(runner, None).order(plan.flips(), None, np.random.default_rng(0))
        together, alone = [], []
        for batch in pack(ordered, 2):
            for each in attribute(plan, flipped(prober, plan, batch), batch):
                if each.effect is not None:
                    together.append(each.growth)
                    alone.append(flipped(prober, plan, [each.flip]).total - before.total)
    assert np.count_nonzero(alone) >= 10
    assert together == alone


def test_skipping_known_functions_leaves_every_size_as_it_was(runner, modules):
    with probing(Inlining(runner, None), TranslationUnit(modules["one"])) as prober:
        before = prober.probe(Rules())
        plan = InliningPlan(before)
        (batch,) = pack(plan.flips()[::7], 1)
        known = len(prober.known.codes)
        quick = flipped(prober, plan, batch)
        assert 0 < len(prober.known.codes) - known < len(quick.sizes) - 3
        prober.known.codes.clear()
        assert flipped(prober, plan, batch).sizes == quick.sizes


@pytest.mark.parametrize("seed", range(5))
def test_flips_in_a_batch_never_touch_the_same_function(runner, modules, seed):
    with probing(Inlining(runner, None), TranslationUnit(modules["one"])) as prober:
        flips = InliningPlan(prober.probe(Rules())).flips()
    batches = pack(Inlining(runner, None).order(flips, None, np.random.default_rng(seed)), 4)
    assert min(map(len, batches)) > 1
    for batch in batches:
        for first, second in itertools.permutations(batch, 2):
            assert not first.writes & (second.writes | second.reads)


def test_labels_find_the_gain_that_comes_only_with_the_last_call(runner, modules):
    whole = Inlining(runner, None, sampling=FlipSampling(whole_callee=1e9))
    labels = measure_flips(LabelJob(whole, modules["helpers"], 1, 0.6, seed=0))
    assert (labels.num_flips, labels.num_compiles) == (6, 2)
    policy = constant_policy(runner.spec, inline=True)
    saved = (
        runner.baseline_cost(modules["helpers"])
        - runner.compile(modules["helpers"], policy).episode.cost
    )
    # Each of the six helpers also leaves the linker's unwind index, at 8 bytes a row.
    assert saved > 0
    assert labels.terms["saving"].sum() == pytest.approx(saved + 6 * 8, abs=4)


@pytest.mark.parametrize(
    ("kind", "exponent", "saving"),
    [(Term.OWN, 1, 120), (Term.SHARED, 1, 60), (Term.REVIVED, 1, 30), (Term.SHARED, 0, 120)],
)
@pytest.mark.parametrize("passes", [1, 3])
def test_a_shared_function_is_paid_once_over_the_project(kind, exponent, saving, passes):
    sharing = SharingCounts({"app": 4, "other": 1})
    function, none = np.array([7], np.uint64), np.array([], np.uint64)
    for _ in range(passes):
        for emitted in (function, function, none, none):
            sharing.add("app", emitted, called=function)
        sharing.add("other", function, function)
    terms = np.array([(0, 7, 120, kind)], TERM)
    assert sharing.savings(terms, np.array([0]), exponent).tolist() == [saving]
