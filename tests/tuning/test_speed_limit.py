"""Tuning leaves hot code as it was and keeps to --max_slowdown, and later runs keep the limits."""

import shutil
from pathlib import Path

import pytest
from inlining_programs import misjudged
from tuned_programs import FLAGS, Built, run, with_rules, work

from compiler_opt.cli.tuning import print_outcome
from compiler_opt.core.errors import ConfigError, FormatError
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.store import load_policy
from compiler_opt.workflows.export import write_plugin
from compiler_opt.workflows.saved_result import speed_note

# With an argument, it spins in `left` for a tenth of a second of CPU time.
_MAIN = """
#include <stdio.h>
#include <time.h>
int table[64], left(int *, int), right(int *, int), first_a_0(int *), second_a_0(int *);
__attribute__((noinline)) int probe(int x) { return (x * 37 + 11) & 1023; }
int (*volatile each[])(int *) = {first_a_0, second_a_0};
int (*volatile both[])(int *, int) = {left, right};
int main(int count, char **words) {
  for (int i = 0; i < 64; i++) table[i] = probe(i);
  while (count > 1 && clock() < CLOCKS_PER_SEC / 10)
    for (int i = 0; i < 3000; i++) both[0](table, 50);
  for (int i = 0; i < 2; i++) printf("%d %d\\n", each[i](table), both[i](table, 50));
}
"""
# A benchmark that counts: the program is slower once the helper has been inlined away.
_NEEDS_HELPER = 'grep -q helper_a_0 "$1" && echo benchmark_time: 100 || echo benchmark_time: 150'
_INLINES_HELPER = "* inline main.c:helper_a_0"


@pytest.fixture(scope="module")
def built(tmp_path_factory, llvm22):
    # LLVM inlines a static function that is called once.
    hot = work("left").replace("step(p + 2)", "2")
    cold = work("right", 15).replace("step(p + 2)", "3").replace("step", "stride")
    sources = {"main.c": _MAIN + hot + cold + misjudged("a", 1)}
    return Built(tmp_path_factory.mktemp("speed"), llvm22, sources, [*FLAGS, "-flto"])


@pytest.fixture(autouse=True)
def less_work(monkeypatch):
    monkeypatch.setattr("compiler_opt.workflows.tuning_results._MOST_CODE_TO_READ", 0)
    monkeypatch.setattr("compiler_opt.search.tuner._OPTIONS_WITH_NO_CLOCK", 1)


@pytest.fixture
def tuning(built, saved, tmp_path):
    """Tunes from a few rules and searches nothing, with a shell script as the benchmark."""
    start = saved(with_rules(_INLINES_HELPER, "* option reassign-registers", "* layout 2,relay"))

    def tune(script=None, counts=None, **settings):
        if script:
            (tmp_path / "bench.sh").write_text(script)
            settings["benchmark_command"] = f"sh {tmp_path / 'bench.sh'}"
        if counts:
            settings["profile"] = tmp_path / "a.proftext"
            settings["profile"].write_text(
                "".join(f"{f}\n1\n1\n{n}\n\n" for f, n in counts.items())
            )
        return built.tune(tmp_path / "run", **{"decisions": [], "policy_path": start, **settings})

    return tune


def test_what_the_benchmark_finds_hot_stays_as_it_was_in_a_build_with_no_profile(
    built, llvm22, tmp_path, capsys
):
    script = tmp_path / "bench.sh"
    script.write_text('test -n "$COMPILER_OPT_SAMPLES" && "$1" spin; echo benchmark_time: 7\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("compiler_opt.evaluation.speed.sampling._ENOUGH_SAMPLES", 1)
        settings = {"benchmark_command": f"sh {script}", "decisions": ["options"]}
        tuned = built.tune(tmp_path, **settings)
    before, after = tuned.baseline.functions, tuned.best.functions
    kept = load_policy(tmp_path).safety.keep_fast
    assert {"left", "step"} <= set(kept) and not {"right", "stride"} & set(kept)
    assert after["left"].size == before["left"].size
    assert after["right"].size < before["right"].size
    # An option that reaches `left` did not cost the pretrained start.
    assert tuned.policy.network is not None
    print_outcome(tuned)
    assert "Run time: 1.000 times the baseline's (1.000 to 1.000," in capsys.readouterr().out

    exported = write_plugin(load_policy(tmp_path), llvm22, tmp_path, tmp_path / "saved_policy")
    rebuilt = built.build(tmp_path / "again", exported.compile_flags, exported.link_flags)
    assert rebuilt.read_bytes() == tuned.best.build.binary
    assert run(rebuilt) == run(built.app)


def test_a_slow_result_keeps_more_functions_fast_and_later_runs_remember(tuning, capsys):
    counts = {"left": 990, "first_a_0": 5, "second_a_0": 5, "right": 0}
    tuned = tuning(_NEEDS_HELPER, counts, max_slowdown=1.03, keep_fast=["mine*"])
    speed = tuned.results["speed"]
    assert speed["retreats"] == ["keeps less busy functions fast too"]
    assert (speed["verdict"], speed["timing"]["ratio"]) == ("confirmed", 1)
    assert tuned.policy.safety.keep_fast == ("mine*", "first_a_0", "left", "second_a_0", "step")
    assert tuned.best.cost < tuned.baseline.cost

    resumed = tuning()
    assert resumed.best.build.binary == tuned.best.build.binary
    print_outcome(resumed)
    assert "Pass --benchmark_command to hold --max_slowdown 1.03." in capsys.readouterr().out

    assert tuning(counts={"right": 9}).policy.safety.keep_fast == ("mine*", "right", "stride")


def test_a_result_that_stays_too_slow_is_not_saved_and_its_rules_are_not_lost(
    tuning, tmp_path, capsys
):
    tuned = tuning(_NEEDS_HELPER)
    assert tuned.best.build.binary == tuned.baseline.build.binary
    assert not load_policy(tmp_path / "run").rules
    assert _INLINES_HELPER in (tmp_path / "run/previous-rules.txt").read_text()
    print_outcome(tuned)
    said = capsys.readouterr().out
    assert "was 1.500 times" in said and "The binary was not profiled" in said


@pytest.mark.parametrize(
    ("smaller", "larger", "retreats", "ratio"),
    [(101, 100, False, 1.01), (105, 108, False, 1.05), (105, 101, True, 1.01)],
)
def test_noisy_timings_cost_bytes_only_if_they_seem_too_slow_and_that_helps(
    built, tuning, tmp_path, capsys, monkeypatch, smaller, larger, retreats, ratio
):
    monkeypatch.setattr("compiler_opt.evaluation.speed.timing.MAX_TURNS", 5)
    (tmp_path / "runs").touch()
    # Each binary has its own least time, and takes a fifth longer in every other turn.
    noisy = f"""cd {tmp_path}; test -n "$COMPILER_OPT_SAMPLES" || echo >>runs
        grep -q helper_a_0 "$1" && least={larger} || least={smaller}
        cmp -s "$1" {built.app} && least=100
        echo benchmark_time: $((least + $(wc -l <runs) / 2 % 2 * 20))"""
    tuned = tuning(noisy, {"left": 990, "first_a_0": 5, "second_a_0": 5, "right": 0})
    speed, timing = tuned.results["speed"], tuned.results["speed"]["timing"]
    assert speed["retreats"] == ["keeps less busy functions fast too"] * retreats
    assert (b"helper_a_0" in tuned.best.build.binary) == retreats
    assert ("first_a_0" in load_policy(tmp_path / "run").safety.keep_fast) == retreats
    assert timing["low"] < 1.02 < timing["high"] and timing["ratio"] == ratio
    print_outcome(tuned)
    assert "--max_slowdown 1.02 is NOT confirmed" in capsys.readouterr().out
    assert "NOT confirmed" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_slowdown": 1.1}, "needs something to time"),
        ({"max_slowdown": 0.05, "script": "true"}, "For 5% slower, pass 1.05"),
        ({"max_slowdown": float("nan"), "script": "true"}, "cannot be nan"),
        ({"benchmark_command": "no-such-program"}, "Correct --benchmark_command"),
        ({"counts": {"stranger": 5, "left": 0}}, "No function of this program ran"),
    ],
)
def test_settings_that_cannot_keep_speed_are_refused(tuning, tmp_path, settings, message):
    with pytest.raises(ConfigError, match=message):
        tuning(**settings)
    assert not (tmp_path / "run/saved_policy").exists()


def test_limits_outlast_a_resume_and_a_first_profile_takes_back_llvms_options(tuning, tmp_path):
    settings = {"decisions": ["options"], "policy_path": Path("pretrained")}
    tuning(max_frame_growth=64, keep_fast=["mine"], all_functions=True, **settings)
    resumed = tuning(**settings)
    assert resumed.policy.safety == Safety(64, ("mine",), True)
    assert "-enable-pre=false" in {rule.choice for rule in resumed.policy.rules.named}
    assert resumed.best.functions["left"].size < resumed.baseline.functions["left"].size

    # The checkpoint has the limits too.
    shutil.rmtree(tmp_path / "run/saved_policy")
    profiled = tuning(counts={"left": 9}, all_functions=False, **settings)
    assert profiled.policy.safety == Safety(64, ("mine", "left", "step"), False)
    assert "-enable-pre=false" not in {rule.choice for rule in profiled.policy.rules.named}
    assert profiled.best.functions["left"].size == profiled.baseline.functions["left"].size


@pytest.mark.parametrize("note", [{"max_slowdown": "fast"}, {"max_slowdown": 0.5}, {"hot": 3}, []])
def test_a_damaged_note_of_speed_is_refused(note):
    with pytest.raises(FormatError, match=r"`speed` in the policy's policy\.json is damaged"):
        speed_note(with_rules().with_metadata(tuning={"speed": note}))
