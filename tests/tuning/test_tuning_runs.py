"""What a tuning run measures and says, and how it stops and resumes."""

import contextlib
import re
import signal
import subprocess
import sys

import pytest
from tuned_programs import Built, run, stored_bytes, with_rules, work

from compiler_opt.cli.tuning import print_outcome
from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError, OutOfTimeError
from compiler_opt.executors.local import LocalExecutor
from compiler_opt.policy.store import load_policy
from compiler_opt.search.tuner import Tuner
from compiler_opt.search.verifier import LinkVerifier

_COLLECTED = """
volatile int r[8];
int store(int x) { r[0] = x; r[1] = x + 1; r[2] = x + 2; r[3] = x + 3; return r[4]; }
void _start(void) { for (;;) r[5] = store(r[6]); }
"""
# A call is 8 bytes in the object and 2 once linked, so inlining these loops only seems to pay.
_RELAXED = """
typedef volatile int *port;
static void wait_idle(port p) { while (p[0] & 1) {} }
static void wait_ready(port p) { while (!(p[1] & 2)) {} }
#define FOUR(f) f(*q); f(*q); f(*q); f(*q);
void run(port volatile *q) { FOUR(wait_idle) FOUR(wait_ready) }
void _start(void) { for (;;) run((port volatile *)0x1000); }
"""
# Beside each gain that only seems to be one, a true one, which the link must keep.
_TRUE_GAIN = """
__attribute__((used, retain)) void sort(int *v, int n) {
  for (int i = 0; i < n; i++)
    for (int j = i + 1; j < n; j++)
      if (v[j] < v[i]) { int t = v[i]; v[i] = v[j] * (n + 3); v[j] = t; }
}
"""


def firmware(folder, toolchain, source, flags, link=()):
    flags = [*flags, "-ffunction-sections"]
    return Built(folder, toolchain, {"a.c": source}, flags, link, toolchain.tool("ld.lld"))


@pytest.mark.parametrize(
    ("source", "flags", "link"),
    [
        (_COLLECTED, "--target=thumbv7m-none-eabi -Os", ["--gc-sections"]),
        (_RELAXED, "--target=riscv32-unknown-elf -march=rv32imac -Oz -mno-outline", []),
    ],
    ids=["gc-sections", "relaxation"],
)
def test_progress_claims_only_what_the_link_keeps(llvm22, source, flags, link, log, tmp_path):
    built = firmware(tmp_path, llvm22, source + _TRUE_GAIN, flags.split(), link)
    tuned = built.tune(tmp_path / "run", num_rounds=2)
    (tmp_path / "best").write_bytes(tuned.best.build.binary)
    before, after = stored_bytes(built.app), stored_bytes(tmp_path / "best")
    claims = [float(claim) for claim in re.findall(r"(-?[\d.]+)% saved", log.text)]
    assert after < before
    assert max(claims) == claims[-1] == round(100 * (before - after) / before, 2) > 0


def test_padding_that_hides_a_gain_is_pointed_out_and_sections_see_past_it(
    llvm22, capsys, tmp_path
):
    script = tmp_path / "padded.ld"
    script.write_text("SECTIONS { .text : { *(.text*) } .pad : { BYTE(0) . = ALIGN(1024); } }")
    flags = ["--target=x86_64-none-elf", "-Oz", "-fno-asynchronous-unwind-tables"]
    link = ["-e0", "--unresolved-symbols=ignore-all", "-T", str(script)]
    built = firmware(tmp_path, llvm22, work("left"), flags, link)
    whole = built.tune(tmp_path / "whole", decisions=["passes"])
    print_outcome(whole)
    assert whole.best.cost == whole.baseline.cost == 1024
    assert "which padding hides" in capsys.readouterr().out

    text = built.tune(tmp_path / "text", decisions=["passes"], sections=[".te*"])
    print_outcome(text)
    listed = re.search(r"^\.text +(\d+)", run("llvm-size-22", "-A", built.app), re.MULTILINE)
    assert text.best.cost < text.baseline.cost == int(listed[1])
    assert f"Size of .te*: {listed[1]} to {text.best.cost} bytes" in capsys.readouterr().out
    with pytest.raises(ConfigError, match=r"no section '\.txet'\. Choose --sections from .*\.text"):
        built.tune(tmp_path / "typo", sections=[".txet"])


def test_with_nothing_to_inline_it_says_why(llvm22, capsys, tmp_path):
    flags = ["--target=thumbv7m-none-eabi", "-Oz", "-fno-inline-functions"]
    built = firmware(tmp_path, llvm22, _RELAXED, flags)
    print_outcome(built.tune(tmp_path / "run", decisions=["inlining"]))
    assert "look for -fno-inline or -fno-inline-functions" in capsys.readouterr().out


def test_time_that_runs_out_while_building_is_reported_as_that(lean, tmp_path):
    with pytest.raises(OutOfTimeError, match="ran out before the first round"):
        lean.tune(tmp_path, deadline=Deadline.after(0), num_rounds=None)


def test_time_that_runs_out_in_the_first_round_is_reported_as_that(
    plain, saved, monkeypatch, capsys, tmp_path
):
    def late(*_):
        raise OutOfTimeError("The budget is spent.")

    monkeypatch.setattr(Tuner, "try_defaults", late)
    monkeypatch.setattr(Tuner, "timed_round", late)
    print_outcome(plain.tune(tmp_path, num_rounds=None, policy_path=saved(with_rules())))
    said = capsys.readouterr().out
    assert "Time ran out before the first round" in said
    assert "Nothing beat" not in said


def test_a_stop_leaves_the_best_policy_so_far(plain, monkeypatch, tmp_path):
    command = [sys.executable, "-m", "compiler_opt", *plain.flags(tmp_path), "--num_workers=1"]
    with subprocess.Popen(
        [*command, "--num_rounds=99"], stderr=subprocess.PIPE, text=True
    ) as child:
        line = next(line for line in child.stderr if "Round 1:" in line)
        child.send_signal(signal.SIGTERM)
        assert "Traceback" not in child.stderr.read()
    assert child.returncode != 0
    best = load_policy(tmp_path)
    claimed = float(re.search(r"([\d.]+)% saved", line)[1])
    assert round(best.metadata["tuning"]["percent_saved"], 2) >= claimed > 0

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(LinkVerifier, "submit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        plain.tune(tmp_path)
    assert load_policy(tmp_path).rules == best.rules


@pytest.fixture(scope="module")
def two_rounds(lean, tmp_path_factory):
    """From the pretrained policy, the first round would leave nothing to find."""
    root = tmp_path_factory.mktemp("two_rounds")
    return lean.tune(root, num_rounds=2, seed=6, guided=False), (
        root / "saved_policy/rules.txt"
    ).read_text()


def test_the_same_seed_and_rounds_give_the_same_result_resumed_on_more_workers(
    lean, two_rounds, tmp_path
):
    whole, rules = two_rounds
    with contextlib.closing(LocalExecutor(2)) as executor:
        first = lean.tune(tmp_path, executor, num_rounds=1, seed=6, guided=False)
        resumed = lean.tune(tmp_path, executor, num_rounds=2, seed=6, guided=False)
    assert first.policy.rules != whole.policy.rules
    assert (tmp_path / "saved_policy/rules.txt").read_text() == rules
    assert resumed.best.build.binary == whole.best.build.binary
    for name in ("starting_linked_bytes", "kinds", "rounds"):
        assert resumed.results["search"][name] == whole.results["search"][name]


def test_full_lto_on_dask_gives_the_same_rules(cli, lean, two_rounds, tmp_path):
    cli(
        *lean.flags(tmp_path),
        "--num_rounds=2",
        "--seed=6",
        "--noguided",
        "--executor=dask",
        "--num_workers=2",
    )
    assert (tmp_path / "saved_policy/rules.txt").read_text() == two_rounds[1]
