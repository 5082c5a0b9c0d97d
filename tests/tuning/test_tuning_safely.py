"""A search drops what breaks the build, the user's tests or the limits, and keeps the rest."""

import pytest
from inlining_programs import misjudged
from tuned_programs import FLAGS, SOURCES, Built, output_of, run, with_rules, work

from compiler_opt.core.errors import ConfigError
from compiler_opt.policy.store import load_policy

# Stands for tests that only one rule fails: they need this function not to be inlined away.
NEEDS_HELPER = "grep -q helper_a_1 {binary}"


def kept_helpers(tuned):
    return [index for index in range(3) if b"helper_a_%d" % index in tuned.best.build.binary]


def test_a_failing_check_is_narrowed_to_the_guilty_rules_which_are_named(
    lean, saved, log, tmp_path
):
    start = saved(with_rules())
    tuned = lean.tune(
        tmp_path, check_command=NEEDS_HELPER, decisions=["inlining"], policy_path=start
    )
    assert kept_helpers(tuned) == [1]
    dropped = tuned.results["search"]["dropped"]
    assert dropped and all("helper_a_1" in rules for rules in dropped)
    assert all(f"Dropped `{rules}`: --check_command" in log.text for rules in dropped)


def test_a_check_that_is_added_on_resuming_loses_only_the_guilty_rules(plain, saved, tmp_path):
    settings = {"decisions": ["inlining"], "policy_path": saved(with_rules())}
    assert kept_helpers(plain.tune(tmp_path, **settings)) == []
    resumed = plain.tune(tmp_path, check_command=NEEDS_HELPER, **settings)
    assert kept_helpers(resumed) == [1]
    assert "helper_a_1" in "".join(resumed.results["search"]["dropped"])


def test_a_check_that_the_baseline_fails_is_refused(plain, tmp_path):
    with pytest.raises(ConfigError, match="With no policy at all, --check_command"):
        plain.tune(tmp_path, check_command="false")
    assert not (tmp_path / "saved_policy").exists()


_BUFFERED = """
__attribute__((noinline)) int fill(char *p, int n) { __asm__("" : "+r"(p) :: "memory"); return n; }
static int buffered(int n) { char box[400]; return fill(box, n); }
int one(int n) { return buffered(n) + 1; }
int two(int n) { return buffered(n + 1) ^ 3; }
int (*volatile each[])(int) = {one, two};
int main(void) { return each[0](1) + each[1](0) - 4; }
"""


def test_no_frame_grows_beyond_the_limit_and_those_that_grew_are_listed(llvm22, saved, tmp_path):
    built = Built(tmp_path, llvm22, {"main.c": _BUFFERED})
    start = saved(with_rules("* inline main.c:buffered"))

    def growth(limit):
        settings = {"decisions": ["inlining"], "policy_path": start, "max_frame_growth": limit}
        tuned = built.tune(tmp_path / str(limit), **settings)
        assert load_policy(tmp_path / str(limit)).safety.max_frame_growth == (limit or 128)
        output_of(tuned.best.build.binary, tmp_path)
        return {r["name"]: r["policy"] - r["baseline"] for r in tuned.results["frames"]["grew"]}

    assert growth(None) == {}
    assert growth(500) == {"one": 400, "two": 400}


# The file that only borrows Box<int>::open has `fill` until its very last pass.
_BORROWED = """
void use(char *);
inline __attribute__((noinline)) void fill() { char buffer[400]; use(buffer); }
template <class T> struct Box { static void open() { for (T i = 0; i < 9; i++) fill(), use(0); } };
"""


def test_a_shared_functions_frame_is_that_of_the_file_that_has_its_code(llvm22, tmp_path):
    sources = {
        "a.cpp": _BORROWED + "extern template struct Box<int>; int main() { Box<int>::open(); }",
        "b.cpp": _BORROWED + "template struct Box<int>;",
        "c.cpp": "void use(char *) {}",
    }
    tuned = Built(tmp_path, llvm22, sources).tune(tmp_path / "run", decisions=["passes"])
    fill = tuned.baseline.functions["_Z4fillv"]
    assert fill.frame >= 400
    assert "b.cpp" in tuned.baseline.units[fill.unit].label


@pytest.mark.parametrize("lto", ["-flto", "-fno-lto"])
def test_tuning_leaves_hot_and_named_functions_as_they_were(llvm22, lto, tmp_path):
    sources = {**SOURCES, "left.c": work("left", 3, "__attribute__((hot))")}
    built = Built(tmp_path, llvm22, sources, [*FLAGS, lto])
    tuned = built.tune(tmp_path / "run", keep_fast=["righ?"])
    assert tuned.best.cost < tuned.baseline.cost
    assert tuned.results["search"]["left_alone"] == 2
    for name in ("left", "right"):
        assert tuned.best.functions[name] == tuned.baseline.functions[name]


def test_code_built_for_speed_is_changed_only_when_asked(llvm22, tmp_path):
    sources = {"main.c": SOURCES["main.c"] + work("right", 5) + misjudged("a", 3)}
    built = Built(tmp_path, llvm22, {**sources, "left.c": work("left")}, ["-O2"])
    cautious = built.tune(tmp_path / "cautious")
    assert cautious.best.functions == cautious.baseline.functions
    bold = built.tune(tmp_path / "bold", all_functions=True, decisions=["registers"])
    assert bold.best.cost < bold.baseline.cost
    assert output_of(bold.best.build.binary, tmp_path) == run(built.app)


def test_a_rule_that_a_person_adds_outlasts_resuming(plain, saved, tmp_path):
    settings = {"decisions": ["inlining"], "policy_path": saved(with_rules())}
    plain.tune(tmp_path, **settings)
    with (tmp_path / "saved_policy/rules.txt").open("a") as rules:
        rules.write("not_written_yet skip machine-sink\n")
    resumed = plain.tune(tmp_path, **settings)
    assert "not_written_yet skip machine-sink" in map(str, resumed.policy.rules.named)
    assert kept_helpers(resumed) == []
