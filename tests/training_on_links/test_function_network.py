"""What the plugin makes of a network for functions."""

import dataclasses
import subprocess

import numpy as np
import pytest
from linked_programs import PROGRAM, choosing, network, preset
from tuned_programs import FLAGS, SourceUnit, compile_under, run, with_rules

from compiler_opt.compiler import server
from compiler_opt.compiler.request import SearchTask
from compiler_opt.core.spec import Spec
from compiler_opt.export.plugin import export_plugin
from compiler_opt.llvm.process import DEFAULT_LIMITS
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.scaling import Scaling
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.search.engine import EngineJob, run_engine
from compiler_opt.search.function_network import logged_choices

COMMON = ("* skip early-machinelicm", "* schedule 25:1")
BY_HAND = network(
    {
        "skip +machine-sink": (1, 0, -1.5),
        "skip +machine-cse": (0, 1, -0.5),
        "skip +branch-folder": (0, 0, 0),
        "add +keep-frame-pointer": (-1, 0, 0.5),
        "schedule =list-burr": (1, 0, -0.5),
        "schedule =source": (2, 0, -1.75),
    }
)
ALWAYS = network({"add +keep-frame-pointer": (0, 0, 1)})


def logged(policy, toolchain, source, *flags):
    """Returns the object and the plugin's log."""
    request = dataclasses.replace(
        CompilationRunner.create(toolchain).request(policy), uses_names=True
    )
    command = server.compiler_command(toolchain, [*FLAGS, *flags, "-c", str(source)])
    content, (report,) = server.run_once(command, request, DEFAULT_LIMITS)
    return content, report.log


def features_of(name, toolchain, source, *flags):
    """Returns the features' names, and their values as the engine labels a function."""
    runner = CompilationRunner.create(toolchain)
    unit, request = SourceUnit(source, *flags), runner.request(with_rules())
    job = EngineJob(runner, unit, request, 2, SearchTask([name], ["skip"], is_labelling=True))
    rows = run_engine(job).measurements
    return rows.spec.features, rows.observations[0]


def as_rules(chosen):
    return [f"{name} {kind} {choice}" for name in chosen for kind, choice in chosen[name].items()]


def output_of(content, folder):
    (folder / "a.o").write_bytes(content)
    run("clang-22", "-fuse-ld=lld", "a.o", "-o", "app", cwd=folder)
    return run(folder / "app")


def test_plus_adds_to_the_rule_for_all_and_the_best_equals_replaces_it(llvm22, source, tmp_path):
    content, log = logged(choosing(BY_HAND, *COMMON), llvm22, source)
    chosen = logged_choices(log)
    assert chosen == {
        "left": {"skip": "early-machinelicm,machine-cse,machine-sink", "schedule": "source"},
        "main": {"skip": "early-machinelicm,machine-cse", "add": "keep-frame-pointer"},
        "probe": {"schedule": "list-burr"},
        "a.c:step": {"schedule": "list-burr"},
    }
    assert content == compile_under(with_rules(*COMMON, *as_rules(chosen)), llvm22, source)
    assert content != compile_under(with_rules(*COMMON), llvm22, source)
    assert output_of(content, tmp_path) == output_of(compile_under(None, llvm22, source), tmp_path)


@pytest.mark.parametrize("seed", range(3))
def test_the_plugin_takes_just_the_actions_that_numpys_logits_favour(llvm22, source, seed):
    functions = ["left", "main", "probe", "a.c:step"]
    (names, *_), values = zip(
        *(features_of(name, llvm22, source) for name in functions), strict=True
    )
    # Features bind by name.
    rows = np.stack(values)[:, ::-1]
    words = np.array(["machine-sink", "machine-cse", "shrink-wrap", "consthoist", "opt-phis"])
    spec = Spec("functions", names[::-1], ("none", *(f"skip +{word}" for word in words)))
    arbitrary = Network.initial(spec, Scaling.fit("log", rows), (16, 8), seed)
    logits = arbitrary.logits(rows)
    favoured = logits[:, 1:] > logits[:, :1]
    assert favoured.any() and not favoured.all()
    assert logged_choices(logged(choosing(arbitrary), llvm22, source)[1]) == {
        name: {"skip": ",".join(sorted(words[taken]))}
        for name, taken in zip(functions, favoured, strict=True)
        if taken.any()
    }


def test_a_stored_networks_unsafe_action_is_never_taken(llvm22, source):
    stored = network({"add +gvn-hoist": (0, 0, 1), "add +sink": (0, 0, 1)})
    assert logged_choices(logged(choosing(stored), llvm22, source)[1])["main"] == {"add": "sink"}


def test_a_functions_own_rule_wins_over_the_network(llvm22, source):
    content = compile_under(choosing(ALWAYS, "left add none"), llvm22, source)
    every = "* add keep-frame-pointer"
    assert content == compile_under(with_rules(every, "left add none"), llvm22, source)
    assert content != compile_under(choosing(ALWAYS), llvm22, source)


_SPARED = """
int probe(int), odd(int);
int usual(int x) { return probe(x) + 1; }
int fast(int x) { return probe(x) + 2; }
__attribute__((hot)) int hot(int x) { return probe(x) + 3; }
int assembly(int x) { __asm__ volatile("" : "+r"(x)); return probe(x) + 4; }
__attribute__((noinline)) int even(int n) { return n ? odd(probe(n)) : 1; }
__attribute__((noinline)) int odd(int n) { return n ? even(probe(n) - 1) : 0; }
"""


def test_what_is_left_alone_or_has_assembly_or_a_tail_call_cycle_gets_no_choice(llvm22, source):
    source.write_text(_SPARED)
    policy = choosing(ALWAYS, safety=Safety(keep_fast=("fast",)))
    content, log = logged(policy, llvm22, source)
    assert list(logged_choices(log)) == ["usual"]
    assert content == compile_under(with_rules("usual add keep-frame-pointer"), llvm22, source)
    assert logged_choices(logged(policy, llvm22, source, "-O2")[1]) == {}


def test_features_are_the_same_with_debug_information(each_llvm, source):
    def features(*flags):
        names = ("left", "main", "boxed")
        return [features_of(name, each_llvm, source, *flags)[1].tolist() for name in names]

    source.write_text(PROGRAM + "int boxed(int n) { int box[9] = {n}; return called(box, n) + 1; }")
    assert features("-g") == features()
    assert len(set(map(tuple, features()))) == 3


def test_llvm_19_skips_what_it_lacks_in_silence_and_does_the_rest(llvm19, source, tmp_path):
    actions = ["add +scalarizer<load-store>", "add +keep-frame-pointer", "registers =shortest"]
    functions = network(dict.fromkeys(actions, (0, 0, 1)))

    def compiled(policy):
        plugin = export_plugin(policy, llvm19, tmp_path)
        command = [llvm19.clang, *FLAGS, f"-fpass-plugin={plugin}", "-c", source, "-o", "-"]
        result = subprocess.run(command, capture_output=True, check=True)
        return result.stdout, result.stderr

    expected = compile_under(with_rules("* add keep-frame-pointer"), llvm19, source)
    presets = {"x86-64": preset("layout 2", "option -no-such-option")}
    assert compiled(choosing(functions, presets=presets)) == (expected, b"")
    # A tuned policy has rules beside the network.
    assert compiled(choosing(functions, "left skip none")) == (expected, b"")
