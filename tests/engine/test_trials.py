"""The plugin measures in an ordinary build, and nothing but the code decides its output."""

import dataclasses
import subprocess

import pytest
from engine_programs import LTO, at_effort, build, exported, many_functions
from tuned_programs import FLAGS, SourceUnit, compile_under, run, stored_bytes, with_rules, work

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.compiler.request import SearchTask
from compiler_opt.compiler.server import Server
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.engine import EngineJob, run_engine

SOURCES = many_functions(40)


@pytest.fixture(scope="module")
def plugin(llvm22, tmp_path_factory):
    return exported(at_effort(3), llvm22, tmp_path_factory.mktemp("plugin"))


@pytest.fixture(scope="module")
def expected(llvm22, plugin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    return build(llvm22, folder, SOURCES, plugin, [*LTO, "-Wl,--threads=1"])[0].read_bytes()


@pytest.mark.parametrize("flags", [FLAGS, LTO, [*FLAGS, "-flto=thin"]])
def test_more_effort_makes_a_smaller_program_that_prints_the_same(each_llvm, flags, tmp_path):
    sources = many_functions(4)
    plugins = [exported(at_effort(n), each_llvm, tmp_path / str(n)) for n in (0, 12)]
    stock, unmeasured, measured = (
        build(each_llvm, tmp_path / f"build{index}", sources, plugin, flags)[0]
        for index, plugin in enumerate([None, *plugins])
    )
    assert stored_bytes(measured) < stored_bytes(unmeasured) == stored_bytes(stock)
    assert run(measured) == run(stock)


def test_presets_is_the_pretrained_policy_less_its_networks(llvm22, tmp_path):
    whole, bare = map(load_policy, ("pretrained", "presets"))
    assert (bare.network, bare.functions) == (None, None)
    assert (bare.effort, bare.presets, bare.safety) == (3, whole.presets, whole.safety)
    stock, ours = (
        build(llvm22, tmp_path / str(bool(plugin)), many_functions(4), plugin)[0]
        for plugin in (None, exported(bare, llvm22, tmp_path))
    )
    assert stored_bytes(ours) < stored_bytes(stock) and run(ours) == run(stock)


def test_threads_and_a_cold_or_warm_cache_give_one_binary(llvm22, plugin, expected, tmp_path):
    def linked(threads):
        flags = [*LTO, f"-Wl,--threads={threads}"]
        app, said = build(llvm22, tmp_path / "build", SOURCES, plugin, flags, tmp_path / "cache")
        (kept,) = (tmp_path / "cache").iterdir()
        return app.read_bytes(), said, kept.stat().st_ino

    cold = linked(4)
    assert cold[:2] == (expected, "")
    # The file is replaced only if a trial was made.
    assert linked(1) == cold


def test_a_cache_of_other_code_or_options_or_a_damaged_one_changes_nothing(
    llvm22, plugin, expected, tmp_path
):
    def linked(sources, *flags):
        app, _ = build(llvm22, tmp_path / "build", sources, plugin, [*LTO, *flags], tmp_path / "c")
        return app.read_bytes()

    assert linked(many_functions(40, last_salt=70_000)) != expected
    assert linked(SOURCES) == expected
    option = "-Wl,-mllvm,-regalloc=basic"
    alone = build(llvm22, tmp_path / "alone", SOURCES, plugin, [*LTO, option])[0].read_bytes()
    assert alone != expected
    assert linked(SOURCES, option) == alone
    (kept,) = (tmp_path / "c").iterdir()
    content = bytearray(kept.read_bytes())
    content[16::64] = bytes(len(content[16::64]))
    kept.write_bytes(content)
    assert linked(SOURCES, option) == alone


def test_a_cache_that_cannot_be_written_is_named_and_the_build_goes_on(llvm22, plugin, tmp_path):
    (tmp_path / "file").write_text("mine")
    app, said = build(llvm22, tmp_path / "b", many_functions(2), plugin, cache=tmp_path / "file")
    assert "the trials are not kept" in said and "COMPILER_OPT_TRIAL_CACHE" in said
    assert run(app).count("\n") == 2
    assert (tmp_path / "file").read_text() == "mine"


def test_debug_information_changes_no_choice_and_stays_valid(llvm22, plugin, expected, tmp_path):
    def sizes(content):
        return sorted((each.symbols, each.size) for each in ElfFile(content).functions())

    app, _ = build(llvm22, tmp_path, SOURCES, plugin, [*LTO, "-g"])
    assert sizes(app.read_bytes()) == sizes(expected)
    assert "No errors" in run("llvm-dwarfdump-22", "--verify", app)


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "aarch64-linux-gnu", "thumbv7-linux-gnueabihf"]
)
def test_the_bytes_that_trials_say_a_rule_saves_are_those_that_it_does(llvm22, target, tmp_path):
    (source := tmp_path / "a.c").write_text(work("f"))
    flags = (
        f"--target={target}",
        "-mno-outline" if "x86" not in target else "-fno-asynchronous-unwind-tables",
    )
    runner = CompilationRunner.create(llvm22)
    request, kinds = runner.request(with_rules()), ["skip", "add", "registers", "schedule"]
    job = EngineJob(runner, SourceUnit(source, *flags), request, 60, SearchTask(["f"], kinds))
    steps = run_engine(job).steps
    rules = {r.kind: f"f {r.kind} {r.choice or 'none'}" for step in steps for r in step.rules}

    def stored(policy):
        (tmp_path / "a.o").write_bytes(compile_under(policy, llvm22, source, *flags))
        return stored_bytes(tmp_path / "a.o")

    saved = sum(step.saved for step in steps)
    assert stored(None) - stored(with_rules(*rules.values())) == saved > 0


def test_a_label_is_the_bytes_that_having_a_word_saves(llvm22, tmp_path):
    (source := tmp_path / "a.c").write_text("int leaf(int x) { return x + 1; }")
    runner, task = (
        CompilationRunner.create(llvm22),
        SearchTask(["leaf"], ["add"], is_labelling=True),
    )
    unit = SourceUnit(source, "-fno-asynchronous-unwind-tables")
    log = run_engine(EngineJob(runner, unit, runner.request(with_rules()), 1000, task))
    rows = log.measurements
    labels = {rows.spec.actions[a]: s for a, s in zip(rows.actions, rows.savings, strict=True) if s}
    # A push, a move and a pop.
    assert (labels, log.steps) == ({"add +keep-frame-pointer": -5}, [])


def test_a_function_with_computed_gotos_is_not_searched(llvm22, tmp_path):
    (source := tmp_path / "a.c").write_text("""
    int probe(int);
    int run(const char *code) {
      static const void *const labels[] = {&&stop, &&add, &&mix};
      int value = 1;
      goto *labels[*code++];
    add: value += probe(value); goto *labels[*code++];
    mix: value ^= probe(value * 3); goto *labels[*code++];
    stop: return value;
    }""")
    runner, task = CompilationRunner.create(llvm22), SearchTask(["run"], ["add"])
    job = EngineJob(runner, SourceUnit(source), runner.request(with_rules()), 100, task)
    assert not run_engine(job).trials


def test_a_crash_costs_the_trials_of_its_own_function_alone(llvm22, log, monkeypatch, tmp_path):
    def crashing_on_f(server, request, real=Server.compile):
        policy = with_rules("f add trigger-crash-function")
        if "f" in request.search.functions:
            request = dataclasses.replace(request, policy=dataclasses.replace(policy, effort=2))
        return real(server, request)

    monkeypatch.setattr(Server, "compile", crashing_on_f)
    (source := tmp_path / "a.c").write_text(work("f") + work("g", 5).replace("step", "other"))
    runner, task = CompilationRunner.create(llvm22), SearchTask(["f", "g"], ["skip", "add"])
    found = run_engine(
        EngineJob(runner, SourceUnit(source), runner.request(with_rules()), 20, task)
    )
    assert {rule.function for step in found.steps for rule in step.rules} == {"g"}
    assert log.text.count("Those trials are lost") == 1


def test_a_function_that_cannot_be_compiled_alone_is_left_and_the_others_are_tried(
    llvm22, plugin, tmp_path
):
    sources = many_functions(2)
    sources["f0.c"] += """
    __asm__(".macro bump r\\n incl \\\\r\\n .endm");
    __attribute__((used)) int bumped(int x) { __asm__("bump %0" : "+r"(x)); return x; }
    """
    stock, _ = build(llvm22, tmp_path / "stock", sources, None, FLAGS)
    app, said = build(llvm22, tmp_path / "ours", sources, plugin, FLAGS)
    assert (run(app), said) == (run(stock), "")
    assert stored_bytes(app) < stored_bytes(stock)


def test_trials_print_no_diagnostic_a_second_time(llvm22, plugin, tmp_path):
    (source := tmp_path / "a.c").write_text(work("f"))
    command = [llvm22.clang, *FLAGS, "-Wframe-larger-than=1", f"-fpass-plugin={plugin}", "-c"]
    done = subprocess.run([*command, source], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.count("warning: stack frame size") == 1
