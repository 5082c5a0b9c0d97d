import dataclasses
import subprocess

import numpy as np
import pytest
from inlining_programs import (
    FLAGS,
    TEMPLATES,
    arbitrary_policy,
    constant_policy,
    make_corpus,
    misjudged,
)

from compiler_opt.compiler.elf import ElfFile
from compiler_opt.compiler.link import link_objects
from compiler_opt.core.errors import ProcessError, SpecMismatchError, ToolchainError
from compiler_opt.export.plugin import export_plugin
from compiler_opt.policy.inlining import inlining_spec
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.rules import Rules
from compiler_opt.problems.inlining.runner import CompilationRunner


@pytest.mark.parametrize("features", ["standard", "extended"])
def test_following_the_heuristic_through_the_plugin_gives_the_plain_object(
    each_llvm, modules, features
):
    runner = CompilationRunner.create(each_llvm, "plugin", features)
    for module in modules.values():
        assert runner.compile(module, None).object_file == runner.baseline(module)


def test_the_heuristic_as_a_policy_gives_the_plain_object(llvm22, modules):
    runner = CompilationRunner.create(llvm22)
    compiled = runner.compile(modules["one"], Policy())
    assert compiled.object_file == runner.baseline(modules["one"])


def test_following_the_heuristic_through_the_channel_gives_the_plain_object_on_22(llvm22, modules):
    runner = CompilationRunner.create(llvm22, "channel")
    for module in modules.values():
        assert runner.compile(module, None).object_file == runner.baseline(module)


def test_the_broken_default_of_19s_channel_is_refused(llvm19, modules):
    with pytest.raises(ToolchainError, match=r"answer wrongly.*llvm-19-dev"):
        CompilationRunner.create(llvm19, "channel").compile(modules["one"], None)


@pytest.mark.parametrize("scaling", ["log", "quantile"])
def test_both_routes_give_the_same_features_and_object(each_llvm, modules, scaling):
    plugin = CompilationRunner.create(each_llvm, "plugin", "standard")
    channel = CompilationRunner.create(each_llvm, "channel")
    assert len(plugin.spec.features) == 38
    policy = arbitrary_policy(plugin.compile(modules["one"], None).episode, plugin.spec, scaling)
    first, second = (runner.compile(modules["one"], policy) for runner in (plugin, channel))
    assert set(first.episode.actions) == {0, 1}
    np.testing.assert_array_equal(
        first.episode.observations_for(plugin.spec), second.episode.observations_for(plugin.spec)
    )
    assert first.object_file == second.object_file != plugin.baseline(modules["one"])


@pytest.mark.parametrize("route", ["plugin", "channel"])
def test_a_module_with_no_calls_no_code_or_no_optimisation_has_no_decisions(llvm22, modules, route):
    runner = CompilationRunner.create(llvm22, route)
    policy = constant_policy(runner.spec, inline=True)
    assert len(runner.compile(modules["no_calls"], policy, seed=1).episode) == 0
    assert runner.compile(modules["no_code"], policy).episode.cost == 0

    class Unoptimised(type(modules["helpers"])):
        def arguments(self):
            return [*super().arguments(), "-O0"]

    module = Unoptimised(**vars(modules["helpers"]))
    episode = runner.compile(module, policy).episode
    assert len(episode) == 0
    assert episode.cost == runner.baseline_cost(module)


@pytest.mark.parametrize("route", ["plugin", "channel"])
def test_sampling_is_seeded_and_follows_the_logits(llvm22, modules, route):
    runner = CompilationRunner.create(llvm22, route)
    policy = constant_policy(runner.spec, inline=True)
    runs = [runner.compile(modules["one"], policy, seed).episode for seed in (1, 1, 2)]
    assert runs[0].actions.tolist() == runs[1].actions.tolist() != runs[2].actions.tolist()
    # Logits of 0 and 1 inline 73% of the time.
    assert np.concatenate([run.actions for run in runs[1:]]).mean() == pytest.approx(0.73, abs=0.08)


@pytest.mark.parametrize("route", ["plugin", "channel"])
def test_a_missing_feature_is_named(llvm22, modules, route):
    policy = constant_policy(inlining_spec(["callee_users", "phase_of_moon"]), inline=True)
    with pytest.raises(SpecMismatchError, match="'phase_of_moon'"):
        CompilationRunner.create(llvm22, route).compile(modules["one"], policy)


def test_the_channel_refuses_a_tuned_policy(llvm22):
    runner = CompilationRunner.create(llvm22, "channel")
    policy = constant_policy(runner.spec, inline=True)
    with pytest.raises(SpecMismatchError, match="tuned"):
        runner.check(dataclasses.replace(policy, rules=Rules({1: True})))


@pytest.mark.parametrize("route", ["plugin", "channel"])
def test_a_failure_comes_with_a_command_that_reproduces_it(llvm22, tmp_path, route):
    (module,) = make_corpus(tmp_path, llvm22, {"a.c": misjudged("a")}).modules
    module.bitcode.write_bytes(module.bitcode.read_bytes()[:500])
    with pytest.raises(ProcessError) as caught:
        CompilationRunner.create(llvm22, route).compile(module, None)
    command = str(caught.value).partition("To reproduce: ")[2]
    again = subprocess.run(["sh", "-c", command], capture_output=True, text=True)
    assert again.returncode == 1
    assert again.stderr.splitlines()[0] in str(caught.value)


def test_a_policy_that_inlines_everything_cannot_exhaust_the_compiler(llvm22, tmp_path):
    chain = "".join(f"static void f{i}(void) {{ f{i - 1}(); f{i - 1}(); }}" for i in range(1, 40))
    source = f"void f0(void); {chain} void top(void) {{ f39(); }}"
    (module,) = make_corpus(tmp_path, llvm22, {"a.c": source}).modules
    runner = CompilationRunner.create(llvm22)
    # Unchecked, there would be 2**39 calls of five bytes each.
    assert runner.compile(module, constant_policy(runner.spec, inline=True)).episode.cost < 50_000


def test_callees_that_move_into_their_only_caller_do_not_count_as_growth(llvm22, tmp_path):
    calls = "work();" * 200
    chain = "".join(f"inline void f{i}() {{ {calls} f{i - 1}(); }}" for i in range(1, 16))
    source = f"void work(), f0(); {chain} void top() {{ f15(); }}"
    (module,) = make_corpus(tmp_path, llvm22, {"a.cpp": source}).modules
    runner = CompilationRunner.create(llvm22)
    episode = runner.compile(module, constant_policy(runner.spec, inline=True)).episode
    assert episode.feature("inlining_default").tolist() == [0] * 15
    assert episode.actions.tolist() == [1] * 15


def test_exported_plugin_builds_from_source_what_was_measured_on_the_corpus(each_llvm, tmp_path):
    (module,) = make_corpus(tmp_path, each_llvm, {"a.cpp": TEMPLATES}).modules
    runner = CompilationRunner.create(each_llvm)
    policy = arbitrary_policy(runner.compile(module, None).episode, runner.spec, "log")
    plugin = export_plugin(policy, each_llvm, tmp_path / "out dir")
    assert plugin.read_bytes() == export_plugin(policy, each_llvm, tmp_path / "again").read_bytes()

    def build(*flags):
        command = [each_llvm.clang, *FLAGS, *flags, "-c", "a.cpp", "-o", "-"]
        flag = f"-fpass-plugin={plugin}"
        return subprocess.check_output([*command, flag], cwd=tmp_path / "src", env={})

    built = build()
    assert built == build()
    expected = runner.compile(module, policy).episode.cost
    assert ElfFile(built).text_size() == expected != runner.baseline_cost(module)
    assert ElfFile(build("-g")).text_size() == expected


@pytest.mark.parametrize(
    "target", ["x86_64-linux-gnu", "i386-linux-gnu", "thumbv7m-none-eabi", "aarch64_be-linux-gnu"]
)
def test_in_process_size_equals_llvm_size(llvm22, tmp_path, target):
    source = (
        f'{misjudged("a")} int data = 1, zero; const char *s = "text"; const int table[9] = {{1}};'
    )
    command = [llvm22.clang, f"--target={target}", *FLAGS, "-x", "c", "-c", "-", "-o", "-"]
    content = subprocess.check_output(command, input=source.encode())
    for file in (content, link_objects(llvm22, [content])):
        (tmp_path / "file").write_bytes(file)
        table = subprocess.check_output([llvm22.tool("llvm-size"), tmp_path / "file"], text=True)
        assert ElfFile(file).text_size() == int(table.splitlines()[1].split()[0])


def test_a_functions_size_is_what_it_adds_to_the_binary(llvm22):
    def compiled(source):
        command = [llvm22.clang, *FLAGS, "-x", "c", "-c", "-", "-o", "-"]
        return subprocess.check_output(command, input=source.encode())

    first = "int first(int x) { return x * x; }"
    both = compiled(first + "int second(int x) { return first(x) / 7; }")
    sizes = {function.names[0]: function.size for function in ElfFile(both).functions()}
    with_it, without = (
        ElfFile(link_objects(llvm22, [o])).text_size() for o in (both, compiled(first))
    )
    # The linker pads .eh_frame's last entry.
    assert sizes[b"second"] == pytest.approx(with_it - without, abs=4)


def test_growth_counts_every_use_and_the_callee_that_would_go(each_llvm, tmp_path):
    source = """
    static int twice(int *p) { return ((p[0] + 3) ^ p[1]) + (p[2] & p[3]) - p[4]; }
    __attribute__((visibility("hidden")))
    int stays(int *p) { return ((p[0] + 4) ^ p[1]) + (p[2] & p[3]) - p[4]; }
    int a(int *p) { return twice(p); }
    int b(int *p) { return twice(p) + 1; }
    int c(int *p) { return stays(p) + stays(p + 1); }
    """
    module = make_corpus(tmp_path, each_llvm, {"a.c": source}).modules[0]
    episode = CompilationRunner.create(each_llvm).compile(module, None).episode
    names = ("callee_is_local", "uses_refused", "callee_code_size", "site_growth", "total_growth")
    assert set(zip(*(episode.feature(name).tolist() for name in names), strict=True)) == {
        (1, 0, 11, 8, 2 * 8 - (11 + 8)),
        (1, 1, 11, 8, 2 * 8),
        (0, 0, 11, 8, 2 * 8),
        (0, 2, 11, 8, 2 * 8),
    }
