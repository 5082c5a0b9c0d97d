"""What each kind of rule does to a compile, and what the limits keep it from."""

import dataclasses
import subprocess

import pytest
from inlining_programs import constant_policy
from tuned_programs import code_of, compile_under, run, stored_bytes, with_rules, work

from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.policy.policy import Safety
from compiler_opt.policy.store import load_policy
from compiler_opt.problems.inlining.runner import CompilationRunner
from compiler_opt.workflows.export import ExportConfig, export
from compiler_opt.workflows.project import ProjectConfig

RULES = [
    "inline pair.c:step_left",
    "keep pair.c:once_left",
    "skip-ir licm,gvn,earlycse,looprotate,indvarsimplify",
    "skip machine-sink,machine-cse,block-placement,branch-folder",
    "add keep-frame-pointer,reg2mem,sroa",
    "schedule list-burr",
    "layout 2:1,relay",
    "registers 30:1,shortest",
]


def pair(folder, attribute=""):
    """Writes a file with `left` and `right`, which share no helper."""
    text = ""
    for name, salt, own in [("left", 3, attribute), ("right", 5, "")]:
        text += f"int probe(int); static int once_{name}(int x) {{ return probe(x + {salt}); }}\n"
        body = work(name, salt, own).replace("step", f"step_{name}")
        text += body.replace("a = probe(n)", f"a = once_{name}(n)")
    (folder / "pair.c").write_text(text)
    return folder / "pair.c"


def output_with(content, plain, folder):
    (folder / "pair.o").write_bytes(content)
    others = [plain.tree / "main.c.o", plain.tree / "helpers.c.o"]
    run(plain.toolchain.clang, "-fuse-ld=lld", *others, "pair.o", "-o", "app", cwd=folder)
    return run(folder / "app")


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_changes_only_its_function_and_not_what_it_computes(llvm22, plain, rule, tmp_path):
    source = pair(tmp_path)
    before, after = (compile_under(p, llvm22, source) for p in (None, with_rules(f"left {rule}")))
    assert code_of(after)["left"] != code_of(before)["left"]
    for name in ("right", "step_right"):
        assert code_of(after)[name] == code_of(before)[name]
    assert output_with(after, plain, tmp_path) == output_with(before, plain, tmp_path)


_THROWING = """
extern "C" int printf(const char *, ...);
#define APART extern "C" __attribute__((noinline))
#define WIDE(n) printf("%d %d %d %d %d %d %d\\n", n, 2, 3, 4, 5, n + 6, 7)
#define STEPS(n) step(n), step(n + 1), step(n + 2), step(n + 3), step(n + 4), step(n + 5)
APART void step(int n) { if (n == 9) throw n; }
APART void many_calls(int n) {
  try { WIDE(n), STEPS(n), STEPS(n + 6), STEPS(n + 12); } catch (int e) { printf("%d\\n", e); }
}
APART void many_arguments(int n) {
  try { WIDE(n), WIDE(n + 1), WIDE(n + 2), WIDE(n + 3), WIDE(n + 4), WIDE(n + 5), step(n); }
  catch (...) {}
}
APART void no_handler(int n) { WIDE(n), STEPS(n), STEPS(n + 6); }
int main(int n, char **) { many_calls(n), many_arguments(n + 8), no_handler(n + 9); }
"""


def test_arguments_are_stored_only_where_pushes_would_cost_more_in_unwind_tables(
    each_llvm, tmp_path
):
    (source := tmp_path / "a.cpp").write_text(_THROWING)
    policies = (None, with_rules("* option store-arguments"))
    before, after = (compile_under(policy, each_llvm, source) for policy in policies)
    changed = [name for name, code in code_of(before).items() if code_of(after)[name] != code]
    assert changed == ["many_calls"]
    outputs, sizes = [], []
    for content in (before, after):
        (tmp_path / "a.o").write_bytes(content)
        run(each_llvm.clang, "a.o", "-lstdc++", "-o", "app", cwd=tmp_path)
        outputs.append(run(tmp_path / "app"))
        sizes.append(stored_bytes(tmp_path / "a.o"))
    assert sizes[1] < sizes[0]
    assert outputs[1] == outputs[0]
    assert "\n9\n" in outputs[0]


def test_a_functions_own_rule_wins_over_that_for_every_function(each_llvm, tmp_path):
    source, policy = pair(tmp_path), with_rules("* add keep-frame-pointer", "left add none")
    before, after = (code_of(compile_under(p, each_llvm, source)) for p in (None, policy))
    assert [after[name] == before[name] for name in ("left", "right")] == [True, False]


@pytest.mark.parametrize(
    ("attribute", "flags", "keep_fast"),
    [("__attribute__((hot))", [], ()), ("", [], ("le?t",)), ("", ["-O2"], ())],
    ids=["hot", "keep_fast", "O2"],
)
def test_no_rule_reaches_a_function_that_is_left_alone(
    llvm22, attribute, flags, keep_fast, tmp_path
):
    source = pair(tmp_path, attribute)
    rules = [f"left {rule}" for rule in RULES]
    rules += ["* option rerun-oz", "* option inline-late", "* add keep-frame-pointer"]

    def left(policy):
        content = compile_under(policy, llvm22, source, *flags)
        (tmp_path / "pair.o").write_bytes(content)
        listing = ["llvm-objdump-22", "--disassemble-symbols=left", "pair.o"]
        return run(*listing, cwd=tmp_path).partition("<left>:")[2]

    assert left(with_rules(*rules, safety=Safety(keep_fast=keep_fast))) == left(None) != ""
    assert left(with_rules(*rules, safety=Safety(all_functions=True))) != left(None)


@pytest.mark.parametrize(
    ("rule", "own"),
    [
        ("* option -disable-block-placement", "-disable-block-placement=false"),
        ("* schedule list-burr", "-pre-RA-sched=source"),
        ("* registers shortest", "-regalloc-enable-priority-advisor=default"),
    ],
)
def test_the_users_own_llvm_setting_wins(llvm22, rule, own, tmp_path):
    source, policy = pair(tmp_path), with_rules(rule)
    theirs = compile_under(None, llvm22, source, "-mllvm", own)
    assert compile_under(policy, llvm22, source) != theirs
    assert compile_under(policy, llvm22, source, "-mllvm", own) == theirs


def test_what_an_llvm_lacks_is_reported_by_the_export_and_skipped_by_the_plugin(
    llvm19, saved, log, tmp_path
):
    lacking = ["* option -no-such-option", "left add no-such-pass", "left registers shortest"]
    policy = with_rules(*lacking, "left skip no-such-pass,x86-cf-opt", "right skip none")
    project = ProjectConfig(clang_path=llvm19.clang)
    plugin = export(ExportConfig(saved(policy), tmp_path, project=project), InlineExecutor())
    assert (
        "LLVM 19 lacks: add no-such-pass; option -no-such-option; registers shortest; "
        "skip no-such-pass. " in log.text
    )
    source = pair(tmp_path)
    command = [llvm19.clang, "-Oz", "-ffunction-sections", "-c", source, *plugin.compile_flags]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    for words in ("skipping -no-such-option", "not adding no-such-pass", "register priorities"):
        assert words in said
    expected = compile_under(with_rules("left skip x86-cf-opt"), llvm19, source)
    assert code_of((tmp_path / "pair.o").read_bytes()) == code_of(expected)


_TAIL_CALLS = """
__attribute__((noinline)) int peek(int *p) { __asm__ volatile("" :: "r"(p) : "memory"); return *p; }
static int noted(int n) { int box[2] = {n, n}; return peek(box) + peek(box + 1) + peek(box); }
static int once(int *p) { return peek(p); }
int odd(int n, int sum);
__attribute__((noinline)) int even(int n, int sum) {
  return n ? odd(n - 1, (sum ^ noted(n)) + 1) : sum;
}
__attribute__((noinline)) int odd(int n, int sum) {
  return n ? even(n - 1, sum ^ noted(n + 2)) : sum;
}
int printf(const char *, ...);
int main(void) { int n = 3000000; printf("%d\\n", even(once(&n), 0)); }
"""


def test_a_mutually_recursive_tail_call_stays_one(each_llvm, tmp_path):
    (source := tmp_path / "a.c").write_text(_TAIL_CALLS)

    def ran(policy):
        (tmp_path / "a.o").write_bytes(compile_under(policy, each_llvm, source))
        run(each_llvm.clang, "a.o", "-o", "app", cwd=tmp_path)
        limited = ["prlimit", "--stack=1000000", "--core=0", "./app"]
        result = subprocess.run(limited, cwd=tmp_path, capture_output=True)
        return result.returncode, result.stdout

    always = constant_policy(CompilationRunner.create(each_llvm).spec, inline=True)
    guarded = dataclasses.replace(always, safety=Safety())
    assert ran(None)[0] == 0
    assert ran(guarded) == ran(with_rules("* inline a.c:noted", "* option rerun-oz")) == ran(None)


_DEEP = """
struct node { struct node *child; };
int dispatch(struct node *, int);
void describe(char *, int);
static void note(int depth) { char path[4096]; describe(path, depth); }
#define VISIT(name, k) int name(struct node *n, int d) { \\
  if (!n->child) { note(d + k); return 0; } return dispatch(n->child, d + k + 1) + 1; }
VISIT(visit, 0) VISIT(revisit, 1)
"""


def recursive_frame(policy, toolchain, folder):
    (source := folder / "a.c").write_text(_DEEP)
    usage = folder / "a.su"
    compile_under(policy, toolchain, source, "-Xclang", "-stack-usage-file", "-Xclang", str(usage))
    return next(int(r.split("\t")[1]) for r in usage.read_text().splitlines() if ":visit" in r)


def test_the_pretrained_policy_keeps_a_buffer_out_of_a_recursive_frame(llvm22, tmp_path):
    pretrained = load_policy("pretrained")
    always = constant_policy(pretrained.spec, inline=True)
    for policy in (pretrained, dataclasses.replace(always, safety=pretrained.safety)):
        assert recursive_frame(policy, llvm22, tmp_path) < 64


@pytest.mark.parametrize("rules", [(), ("* option rerun-oz",)])
def test_a_network_may_inline_locals_of_half_the_frame_limit(llvm22, rules, tmp_path):
    always = constant_policy(CompilationRunner.create(llvm22).spec, inline=True)
    always = dataclasses.replace(always, rules=with_rules(*rules).rules)

    def frame(limit):
        policy = dataclasses.replace(always, safety=Safety(max_frame_growth=limit))
        return recursive_frame(policy, llvm22, tmp_path)

    assert frame(8190) < 64
    assert frame(8192) > 4096


def test_with_llvms_skip_policy_only_cold_callers_are_decided(llvm22, tmp_path):
    source = pair(tmp_path, "__attribute__((cold))")
    policy = with_rules("* inline pair.c:step_left", "* inline pair.c:step_right")
    skipping = ["-mllvm", "-ml-inliner-skip-policy=if-caller-not-cold"]
    assert b"step_" not in compile_under(policy, llvm22, source)
    content = compile_under(policy, llvm22, source, *skipping)
    assert (b"step_left" in content, b"step_right" in content) == (False, True)
