"""The default search, which shares out a time budget. Its clock here is the test's own."""

import dataclasses
import functools
import types
from unittest import mock

import pytest
import small_program
from tuned_programs import Built, output_of, run, with_rules

from compiler_opt.core.deadline import Deadline
from compiler_opt.policy.rules import OPTION, Rule
from compiler_opt.search import tuning_run
from compiler_opt.search.engine_search import EngineSearch
from compiler_opt.search.flip_search import FlipSearch
from compiler_opt.search.program import LinkResult, Program
from compiler_opt.search.search import Change, Option, Proposal, apply_changes
from compiler_opt.search.tuner import Stage, Tuner
from compiler_opt.search.verifier import LinkVerifier

# So far ahead that whatever reads the real clock has all the time in the world.
START = 2.0**40


@dataclasses.dataclass
class Clock:
    now: float = START

    def __call__(self):
        return self.now


class Sized(LinkResult):
    code_bytes = 0


class Links:
    """A link takes a second, on one worker, and each rule saves what it says it does."""

    def __init__(self, clock):
        self._clock = clock

    def link(self, policies, deadline):
        self._clock.now += 1
        return [self.linked(policy) for policy in policies]

    def linked(self, policy):
        saved = sum(10 if r.choice == "-good" else r.saved for r in policy.rules.named)
        return Sized(policy, types.SimpleNamespace(binary=b""), 10**6 - saved, {}, (), seconds=1)


class Scripted:
    """A search that takes the time that it is given, and saves `gains` round by round."""

    def __init__(self, name, gains, clock, turns):
        self.name, self.trials, self.compiles, self.is_exhausted = name, {}, 0, False
        self._gains, self._clock, self._turns = list(gains), clock, turns

    def propose(self, best, budget):
        if not self._gains:
            return None
        self._clock.now += budget.seconds
        self._turns.append((self.name, budget.seconds))
        gain = self._gains.pop(0)
        rule = Rule(f"f{len(self._turns)}", "skip", self.name, gain)
        changes = [Change({self.name: gain}, [], added=[rule])] if gain else []
        return Proposal(changes, functools.partial(apply_changes, best.policy.rules))


def tuner_for(coarse, fine, clock, turns, options=(), workers=1, least=0):
    links = Links(clock)
    # There is no binary to inspect.
    content = types.SimpleNamespace(links_again=False, violations=lambda linked: [])
    with mock.patch("compiler_opt.search.verifier.Inspector", return_value=content):
        verifier = LinkVerifier(links, links.linked(with_rules()), with_rules(), None)
    stages = [
        Stage(Scripted("coarse", coarse, clock, turns), 0.3, 9, 9, least),
        Stage(Scripted("fine", fine, clock, turns), 1.0, 14, 42),
    ]
    offered = [Option(OPTION, word) for word in options]
    return Tuner(verifier, offered, stages, workers, 0, clock), verifier


def search(budget, coarse, fine, options=(), workers=1):
    """Returns each round of a search with its seconds, the verifier, the tuner and the time."""
    clock, turns = Clock(), []
    tuner, verifier = tuner_for(coarse, fine, clock, turns, options, workers)
    while tuner.timed_round(Deadline(START + budget)):
        assert tuner.rounds < 200
    return turns, verifier, tuner, clock.now - START


def names(turns):
    return "".join(name[0] for name, _ in turns)


@pytest.mark.parametrize("budget", [20, 100, 1000])
def test_both_searches_get_a_turn_and_the_budget_is_used_but_not_passed(budget):
    turns, verifier, _, taken = search(budget, [100] * 99, [100] * 99)
    assert set(names(turns)) == {"c", "f"}
    assert budget - 2 <= taken <= budget
    assert verifier.baseline.cost - verifier.best.cost == 100 * len(turns)


@pytest.mark.parametrize(("budget", "searches"), [(29, {"f"}), (31, {"c", "f"})])
def test_a_search_gets_no_turn_in_a_budget_under_its_least(budget, searches):
    clock, turns = Clock(), []
    tuner, _ = tuner_for([100] * 99, [100] * 99, clock, turns, least=30)
    while tuner.timed_round(Deadline(START + budget)):
        pass
    assert set(names(turns)) == searches


def test_with_time_for_no_link_nothing_is_tried():
    turns, _, _, taken = search(1, [100], [100], ["-good"])
    assert (turns, taken) == ([], 0)


def test_a_coarse_search_gives_way_after_two_rounds_that_find_nothing():
    assert names(search(1000, [100] + [0] * 99, [100] * 3)[0]).startswith("cccfff")


@pytest.mark.parametrize(("gain", "following"), [(40, "f"), (25, "c")])
def test_going_back_to_a_coarser_search_must_pay_twice_as_much(gain, following):
    # The coarse search saves 100 bytes in 51 s, and the fine one `gain` in 31 s.
    clock, turns = Clock(), []
    tuner, _ = tuner_for([100] * 99, [gain] * 99, clock, turns)
    while "f" not in names(turns):
        assert tuner.timed_round(Deadline(START + 1000))
    # More time is given, so that there is a choice left to make.
    tuner.timed_round(Deadline(START + 2000))
    assert names(turns)[-2:] == "f" + following


def test_it_ends_early_when_nothing_is_left():
    turns, _, _, taken = search(1000, [100], [100, 100])
    assert (names(turns), taken) == ("cff", 153)


def test_options_get_a_tenth_of_the_time_first_and_the_rest_when_nothing_else_is_left():
    options = [*(f"-bad{index}" for index in range(30)), "-good"]
    _, busy, tuner, _ = search(100, [100] * 99, [100] * 99, options)
    assert (tuner.option_trials, busy.saved[OPTION]) == (9, 0)
    _, idle, tuner, _ = search(100, [], [], options)
    assert (tuner.option_trials, idle.saved[OPTION]) == (31, 10)


def test_workers_that_a_link_leaves_idle_try_options():
    options = [*(f"-bad{index}" for index in range(18)), "-good"]
    _, verifier, _, _ = search(100, [100] * 99, [100] * 99, options, workers=2)
    assert verifier.saved[OPTION] == 10


def test_tune_with_only_a_budget_saves_bytes_in_every_search_and_resumes(
    llvm22, log, monkeypatch, tmp_path
):
    clock = Clock()

    def at_fixed_speed(propose):
        def timed(search, best, budget):
            clock.now += budget.seconds
            return propose(search, best, dataclasses.replace(budget, seconds=None))

        return timed

    def link(program, policies, deadline, real=Program.link):
        clock.now += 1
        return [dataclasses.replace(each, seconds=1) for each in real(program, policies, deadline)]

    for kind in (FlipSearch, EngineSearch):
        monkeypatch.setattr(kind, "propose", at_fixed_speed(kind.propose))
    monkeypatch.setattr(Program, "link", link)
    monkeypatch.setattr(tuning_run, "Tuner", functools.partial(Tuner, clock=clock))
    built = Built(tmp_path, llvm22, small_program.SOURCES)

    def tune(seconds):
        deadline = Deadline(clock.now + seconds)
        return built.tune(tmp_path / "run", deadline=deadline, num_rounds=None, guided=False)

    tuned = tune(40)
    search = tuned.results["search"]
    assert 35 < clock.now - START < 45
    assert all(seconds > 0 for seconds in search["seconds"].values()) and len(search["seconds"]) > 2
    assert search["kinds"]["inline"]["bytes_saved"] > 0
    assert any(rule.function != "*" for rule in tuned.policy.rules.named)
    assert output_of(tuned.best.build.binary, tmp_path) == run(built.app)
    assert tune(2).best.cost == tuned.best.cost < tuned.baseline.cost
    assert f"Resuming after round {search['rounds']}" in log.text
