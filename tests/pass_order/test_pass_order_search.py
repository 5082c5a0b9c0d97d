import contextlib
import dataclasses
import json
import math

import numpy as np
import pytest
from benchmarks.pass_order_starts import choose
from pass_order_programs import CHECKED, code_bytes, output_of

from compiler_opt.core.errors import FormatError
from compiler_opt.corpus import samples
from compiler_opt.problems.pass_order import binding, oz, passes, shipped
from compiler_opt.problems.pass_order.evaluator import FAILED, Evaluator
from compiler_opt.problems.pass_order.objective import OBJECTIVES
from compiler_opt.problems.pass_order.program import module_from_file
from compiler_opt.problems.pass_order.search import batch, one_module, starts, strategies
from compiler_opt.problems.pass_order.search.one_module import Settings, compile_baseline, improve
from compiler_opt.problems.pass_order.search.proposals import Proposer
from compiler_opt.problems.pass_order.search.starts import Starts


def baseline_of(path, toolchain, folder, *flags):
    module, _ = module_from_file(path, flags, toolchain, folder / "input.bc")
    return compile_baseline((module, Settings(toolchain)))


@pytest.fixture(scope="module")
def baseline(source, llvm22, tmp_path_factory):
    return baseline_of(source, llvm22, tmp_path_factory.mktemp("baseline"))


@contextlib.contextmanager
def evaluating(outcome, **options):
    program = outcome.program
    with contextlib.closing(program.start_worker()) as worker:
        catalogue = passes.catalogue(program.toolchain)
        yield Evaluator(worker, catalogue, program.read(), outcome.baseline, **options)


def search(outcome, *sequences, **options):
    settings = Settings(outcome.program.toolchain, starts=Starts(sequences), **options)
    return improve((outcome, settings, math.inf))


@pytest.mark.parametrize("strategy", strategies.STRATEGIES)
def test_each_search_improves_on_its_start_and_is_repeatable(baseline, strategy):
    found, again = (search(baseline, strategy=strategy, max_tries=66) for _ in range(2))
    assert found.cost < baseline.cost
    assert (found.passes, found.object_file) == (again.passes, again.object_file)


def test_passes_and_tweaks_that_add_nothing_are_dropped(baseline):
    padded = ("constmerge", "oz<no-licm;no-memcpyopt;slp>", "lcssa", "adce", "globaldce")
    with evaluating(baseline) as evaluator:
        running = strategies.Search(evaluator, None, strategies.Budget(), optimised=False)
        running.best, running.cost = padded, evaluator.cost(padded)
        running.prune()
    assert (running.best, running.pruned) == (("oz<no-licm>",), True)


@pytest.mark.parametrize(("max_tries", "pruned"), [(1, False), (4, False), (40, True)])
def test_pruning_counts_towards_max_tries(baseline, monkeypatch, max_tries, pruned):
    monkeypatch.setattr(one_module, "_OTHER_LEVELS", ())
    measured, cost = [], Evaluator.cost
    monkeypatch.setattr(Evaluator, "cost", lambda self, s: measured.append(s) or cost(self, s))
    found = search(
        baseline, ("oz<no-ipsccp;no-licm;no-memcpyopt;no-tailcallelim;slp>",), max_tries=max_tries
    )
    assert 0 < len(measured) <= found.tries <= max_tries
    assert found.pruned == pruned


@pytest.mark.parametrize(
    ("code", "target", "level"),
    [
        (
            "unsigned f(const unsigned char *p) { unsigned c = 0;"
            "for (int k = 0; k < 70; k++) c = 2 * c + p[k]; return c; }",
            "aarch64-linux-gnu",
            "-Os",
        ),
        (
            "long f(void) { long n = 0; for (int pass = 0; pass < 3; pass++)"
            "while (n < 40) if (n % 4 == 0) n += 4; return n; }",
            "x86_64-linux-gnu",
            "-O2",
        ),
    ],
    ids=["rotated", "folded"],
)
def test_a_loop_that_another_level_makes_smaller_is_as_small(
    each_llvm, tmp_path, code, target, level
):
    (tmp_path / "loop.c").write_text(code)
    flags = [f"--target={target}", level, "-c", tmp_path / "loop.c", "-o", tmp_path / "plain.o"]
    output_of(each_llvm.clang, *flags)
    found = search(baseline_of(tmp_path / "loop.c", each_llvm, tmp_path, flags[0]), max_tries=1)
    assert found.cost <= code_bytes(each_llvm, tmp_path / "plain.o") < found.baseline.cost
    for command in found.commands(tmp_path):
        output_of(*command)
    assert (tmp_path / "output.o").read_bytes() == found.object_file


def test_with_no_time_a_bad_start_gives_way_to_oz(baseline):
    settings = Settings(baseline.program.toolchain, starts=Starts((("default<Oz>", "reg2mem"),)))
    found = improve((baseline, settings, 0.0))
    assert (found.object_file, found.by_opt) == (baseline.object_file, False)


def test_a_search_stops_before_its_clock_runs_out(baseline):
    with evaluating(baseline) as evaluator:
        # Each new module takes one second by this clock.
        budget = strategies.Budget(lambda: 60.0 - len(evaluator))
        proposer = Proposer(evaluator, passes.SAFE, [], False, np.random.default_rng(0))
        running = strategies.Search(evaluator, proposer, budget, optimised=False)
        running.run(strategies.HILL_CLIMBING, [("oz<no-licm>",)])
        assert 0 <= budget.seconds_left() < 20
        assert running.cost <= evaluator.cost(["oz<no-licm>"])


def test_a_sequence_that_loses_an_exported_symbol_fails(baseline):
    with evaluating(baseline) as evaluator:
        assert evaluator.cost(["default<Oz>", "internalize"]) == FAILED
        assert evaluator.failures == {"The exported symbols changed.": 1}


def test_costs_do_not_depend_on_how_much_bitcode_is_kept(baseline):
    rng = np.random.default_rng(0)
    tried = [["sroa", *rng.choice(["instcombine", "gvn", "mergefunc"], 3)] for _ in range(8)]
    with evaluating(baseline) as roomy, evaluating(baseline, kept_bytes=6000) as cramped:
        costs = [roomy.cost(sequence) for sequence in tried]
        assert [cramped.cost(sequence) for sequence in tried] == costs
    assert len(set(costs)) > 1


def test_the_policy_steers_the_passes_that_are_drawn(baseline):
    policy = shipped.load("pretrained")
    kernel, _ = policy.network.layers[-1]
    favourite = np.float32([name == "reg2mem" for name in policy.spec.actions])
    layers = (*policy.network.layers[:-1], (0 * kernel, 50 * favourite))
    policy = dataclasses.replace(policy, network=dataclasses.replace(policy.network, layers=layers))
    with evaluating(baseline) as evaluator:

        def draws(guide):
            proposer = Proposer(evaluator, passes.SAFE, [], False, np.random.default_rng(0), guide)
            return sum("reg2mem" in proposer.extended((oz.OZ,), 1) for _ in range(40))

        assert draws(policy) >= 30
        assert draws(None) <= 12


def test_searchable_sequences_keep_a_programs_behaviour_and_symbols(tmp_path, each_llvm):
    (tmp_path / "checked.cpp").write_text(CHECKED)
    program = baseline_of(tmp_path / "checked.cpp", each_llvm, tmp_path).program
    catalogue, rng = passes.catalogue(each_llvm), np.random.default_rng(0)
    tried = [
        starts.read_starts(shipped.folder(objective) / starts.FILE).fitted(catalogue, False)[0]
        for objective in OBJECTIVES
    ]
    for _ in range(3):
        sequence = [oz.variant(tweak for tweak in oz.TWEAKS if rng.random() < 0.3)]
        tried.append(sequence + rng.permutation(catalogue.safe).tolist())
    bitcode, object_file, binary = (tmp_path / name for name in ("out.bc", "out.o", "out"))
    for sequence in tried:
        assert passes.is_sound(sequence, optimised=False)
        program.execute(program.opt_command(catalogue.pipeline(sequence), program.bitcode, bitcode))
        program.execute(program.codegen_command(bitcode, object_file))
        output_of(each_llvm.clang, "--driver-mode=g++", "-fuse-ld=lld", object_file, "-o", binary)
        assert output_of(binary) == "early\n9041 936 36 16295 65 21 28 0\n"
        symbols = output_of(each_llvm.tool("llvm-nm"), "-jg", "--defined-only", object_file).split()
        assert {"main", "_Z5firsti", "_Z6secondi", "_Z11replaceablev"} <= set(symbols)


def test_another_target_is_measured_as_clang_compiles_it(source, llvm22, tmp_path):
    outcome = baseline_of(source, llvm22, tmp_path, "--target=thumbv7em-none-eabi")
    with evaluating(outcome) as evaluator:
        assert evaluator.cost([oz.CLANG_OZ]) == (outcome.sizes.code, outcome.sizes.total)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_what_ships_never_saw_a_benchmark_project(objective):
    policy = shipped.load("pretrained", objective)
    origin = json.loads((shipped.folder(objective) / starts.FILE).read_text())
    recipes = samples.load_recipes()
    assert binding.EpisodeConfig.of(policy).objective == origin["objective"] == objective
    assert {recipes[n].group for n in policy.metadata["projects"] + origin["projects"]} == {"extra"}


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ("default<Oz>", "must be lists of pass names"),
        ([["default<Oz>", "internalize"]], "which a search may not use"),
        ([["sroa"]], "must run default<Oz>"),
    ],
)
def test_unsafe_starts_are_refused(tmp_path, sequences, message):
    starts.write_starts(tmp_path / "starts.json", Starts(sequences), {})
    with pytest.raises(FormatError, match=message):
        starts.read_starts(tmp_path / "starts.json")


def test_starts_are_chosen_to_complement_each_other():
    assert choose(np.array([[5, 5, 0], [5, 4, 0], [0, 0, 1]]), 3) == [0, 2]


@pytest.mark.parametrize(
    ("costs", "workers", "shares"), [([1, 3], 1, [2, 6]), ([1, 1, 30], 2, [4, 4, 8])]
)
def test_time_is_shared_by_cost_and_no_job_gets_more_than_one_worker(costs, workers, shares):
    assert batch.share_time(costs, 8, workers) == shares
