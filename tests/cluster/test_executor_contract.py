"""What holds for the local pool and for a Dask cluster that the command starts."""

import contextlib
import dataclasses

import psutil
import pytest
from worker_jobs import act, baseline, script, wait_until, when

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import CorpusError, ProcessError
from compiler_opt.executors.dask_executor import DaskConfig, DaskExecutor
from compiler_opt.executors.local import LocalExecutor
from compiler_opt.problems.inlining.runner import CompilationRunner

START = {
    "local": lambda: LocalExecutor(1),
    "dask": lambda: DaskExecutor(DaskConfig(num_workers=1)),
}


@pytest.fixture(scope="module", params=START)
def executor(request):
    with contextlib.closing(START[request.param]()) as started:
        yield started


def test_outcomes_keep_the_order_of_jobs_and_a_failure_is_a_value(executor):
    first, failure, last = executor.map(act, [("say", 1), ("fail", "no luck"), ("say", 3)])
    assert (first, last) == (("say", 1), ("say", 3))
    assert (type(failure.error), failure.message) == (CorpusError, "no luck")
    assert list(executor.map(act, [])) == []


def test_a_bug_in_a_job_is_raised_with_the_workers_traceback(executor):
    with pytest.raises(ZeroDivisionError, match="oops") as raised:
        list(executor.map(act, [("bug", "oops")]))
    assert "worker_jobs.py" in str(raised.value.__cause__)


def test_workers_do_not_import_tensorflow(executor, llvm22, graded):
    runner = CompilationRunner.create(llvm22)
    (content,) = executor.map(baseline, [(runner, graded.modules[0])])
    assert content == runner.baseline(graded.modules[0])
    assert list(executor.map(act, [("imported", "tensorflow"), ("imported", "numpy")])) == [
        False,
        True,
    ]


def test_larger_modules_start_first(executor, graded):
    starts = list(executor.map(when, [{"deep": [module]} for module in graded.modules]))
    assert starts == sorted(starts, reverse=True)


def test_an_awaited_batch_overtakes_one_that_was_started_earlier(executor, tmp_path):
    # The earlier batch would outlast the test's patience.
    earlier = executor.map(act, [("say",), *2000 * [("run", "sleep", "0.1")]])
    assert next(earlier) == ("say",)
    assert list(executor.map(act, [("say", 2)], Deadline.after(60))) == [("say", 2)]
    earlier.close()


def test_a_deadline_stops_the_running_job_and_those_that_wait(executor):
    outcomes = executor.map(act, 5 * [("run", "sleep", "600")], Deadline.after(0.3))
    assert [outcome.out_of_time for outcome in outcomes] == 5 * [True]


def test_a_failure_names_the_users_own_files(executor, llvm22, graded, tmp_path):
    damaged = dataclasses.replace(
        graded.modules[0], bitcode=tmp_path / "cut.bc", command=("-Oz", "-c")
    )
    damaged.bitcode.write_bytes(graded.modules[0].bitcode.read_bytes()[:100])
    gone = dataclasses.replace(damaged, bitcode=tmp_path / "gone.bc")
    runner = CompilationRunner.create(llvm22)
    outcomes = executor.map(baseline, [(runner, damaged), (runner, gone)])
    for module, failure in zip((damaged, gone), outcomes, strict=True):
        assert isinstance(failure.error, ProcessError)
        assert str(module.bitcode) in failure.message


def test_a_compiler_that_is_killed_from_outside_runs_again(executor, tmp_path):
    once = script(tmp_path / "once", 'test -e "$0.ran" || { touch "$0.ran"; kill $$; }; echo ok')
    always = script(tmp_path / "always", 'echo >> "$0.ran"; kill -9 $$')
    recovered, failure = executor.map(act, [("run", str(once)), ("run", str(always))])
    assert recovered == "ok\n"
    assert "always crashed (Killed)" in failure.message
    assert (tmp_path / "always.ran").read_text() == "\n\n\n"


def test_only_the_job_that_keeps_killing_its_worker_fails(executor):
    failure, *rest = executor.map(act, [("die",), *(("say", n) for n in range(5))])
    assert "A worker died each of the 3 times" in failure.message
    assert rest == [("say", n) for n in range(5)]


def test_nothing_listens_beyond_loopback_and_there_is_no_dashboard(executor):
    assert list(executor.map(act, [("say",)])) == [("say",)]
    ours = [
        psutil.Process(),
        *(c for c in psutil.Process().children() if "spawn" in str(c.cmdline())),
    ]
    sockets = [s for each in ours for s in each.net_connections() if s.status == "LISTEN"]
    expected = 2 if isinstance(executor, DaskExecutor) else 0
    assert [s.laddr.ip for s in sockets] == expected * ["127.0.0.1"]


@pytest.mark.parametrize("kind", START)
def test_closing_stops_a_running_compiler_and_its_children(kind, tmp_path):
    executor = START[kind]()
    wrapper = script(
        tmp_path / "wrapper", 'sleep 600 & echo $! > "$0.new"; mv "$0.new" "$0.pid"; wait'
    )
    outcomes = executor.map(act, [("run", str(wrapper))])
    wait_until((tmp_path / "wrapper.pid").exists)
    sleeper = psutil.Process(int((tmp_path / "wrapper.pid").read_text()))
    executor.close()
    wait_until(lambda: not sleeper.is_running() or sleeper.status() == "zombie")
    with pytest.raises(RuntimeError, match="closed"):
        list(outcomes)
