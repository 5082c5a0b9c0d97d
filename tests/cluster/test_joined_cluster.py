"""The Dask executor on a scheduler and workers that were started apart from it."""

import contextlib
import dataclasses
import logging
import operator
import signal
import socket
import subprocess
from pathlib import Path

import dask
import pytest
from dask_cluster import Cluster
from inlining_programs import constant_policy, misjudged
from worker_jobs import act, baseline, meet, script, wait_until, where

from compiler_opt.core.deadline import Deadline
from compiler_opt.core.errors import ConfigError
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.edits import FlagEdits
from compiler_opt.evaluation.sizes import Builder
from compiler_opt.executors import dask_roster
from compiler_opt.executors.dask_executor import DaskConfig, DaskExecutor, Tls
from compiler_opt.executors.dask_roster import ClusterError
from compiler_opt.executors.inline import InlineExecutor
from compiler_opt.problems.inlining.runner import CompilationRunner


def join(cluster, **options):
    return contextlib.closing(DaskExecutor(DaskConfig(cluster.address, **options)))


def sightings(executor, modules):
    return list(executor.map(where, [{"nested": [module]} for module in modules]))


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("compiler_opt"), "propagate", True)
    return caplog


def test_modules_travel_once_and_work_goes_where_they_are(cluster, graded):
    cluster.add_workers("a", "b")
    with join(cluster) as executor:
        assert executor.num_workers == 2
        first = sightings(executor, graded.modules)
        assert executor.traffic.files == 6
    for module, (_, returned, words, content) in zip(graded.modules, first, strict=True):
        assert (returned, content) == (module, module.bitcode.read_bytes())
        assert words[:-1] == module.arguments()[:-1]
        assert Path(words[-1]).parents[2] in (cluster.cache("a"), cluster.cache("b"))

    # Another command finds them there, by content, though the other worker is idle too.
    homes = {pid: module for module, (pid, *_) in zip(graded.modules, first, strict=True)}
    assert len(homes) == 2
    with join(cluster) as executor:
        for order in (list(homes), list(homes)[::-1]):
            renamed = [dataclasses.replace(homes[pid], name="other") for pid in order]
            assert [pid for pid, *_ in sightings(executor, renamed)] == order
        for pid, module in homes.items():
            assert sightings(executor, [module])[0][0] == pid
        assert executor.traffic.files == 0


def test_a_file_that_an_outcome_names_can_go_out_again(cluster, graded):
    cluster.add_workers("courier")
    module = graded.modules[0]
    with join(cluster) as executor:
        (path,) = executor.map(operator.attrgetter("bitcode"), [module])
        assert path == module.bitcode
        (seen,) = executor.map(str, [path])
        assert Path(seen).parents[2] == cluster.cache("courier")
        assert executor.traffic.files == 1


def test_a_small_cache_stays_small_and_evicted_modules_are_sent_again(cluster, graded):
    cluster.add_workers("small")
    limit = 2 * graded.modules[-1].bitcode.stat().st_size
    with join(cluster, cache_bytes=limit) as executor:
        for _ in range(2):
            contents = [content for *_, content in sightings(executor, graded.modules)]
            assert contents == [module.bitcode.read_bytes() for module in graded.modules]
        assert executor.traffic.files > 6
    assert 0 < sum(f.stat().st_size for f in cluster.cache("small").rglob("*.bc")) <= limit


def test_a_worker_needs_no_headers_and_builds_the_same_bytes(cluster, graded, llvm22, tmp_path):
    cluster.add_workers("bare", threads=2)
    runner = CompilationRunner.create(llvm22)
    policy = constant_policy(runner.spec, inline=True)
    profile = tmp_path / "outside the corpus.prof"
    profile.write_text("first_m0_0:100:1\n 1: 100\n")
    edits = FlagEdits(add=(f"-fprofile-sample-use={profile}",))
    profiled = dataclasses.replace(graded.modules[0], edits=edits)
    (tmp_path / "t.c").write_text(misjudged("t"))
    summary = [llvm22.tool("ld.lld"), "-shared", "--thinlto-index-only", "t.bc"]
    for command in ([llvm22.clang, "-Oz", "-flto=thin", "-c", "t.c", "-ot.bc"], summary):
        subprocess.run(command, cwd=tmp_path, check=True)
    thin = Module("thin", "t", tmp_path / "t.bc", tmp_path / "t.bc.thinlto.bc", command=("-Oz",))

    def objects(executor):
        builder = Builder(runner, executor)
        (build,) = builder.under(policy, builder.baselines([graded]))
        return build.objects, list(executor.map(baseline, [(runner, profiled), (runner, thin)]))

    with join(cluster) as executor:
        assert objects(executor) == objects(InlineExecutor())
        for _, _, words, _ in sightings(executor, [profiled, thin]):
            assert sum(str(cluster.cache("bare")) in word for word in words) == 2
    assert not (cluster.cache("bare") / "native").exists()


def test_jobs_wait_for_a_worker_and_outlive_it(cluster, tmp_path, said):
    gate = tmp_path / "gate"
    held = script(tmp_path / "held", f'touch "$0.ran"; until [ -e {gate} ]; do sleep 0.05; done')
    with join(cluster) as executor:
        (late,) = executor.map(act, [("say",)], Deadline.after(0.2))
        assert late.out_of_time
        outcomes = executor.map(act, [("run", str(held)), *(("say", n) for n in range(20))])
        cluster.add_workers("doomed")
        wait_until((tmp_path / "held.ran").exists)
        cluster.kill("doomed")
        gate.touch()
        cluster.add_workers("relief")
        assert list(outcomes) == ["", *(("say", n) for n in range(20))]
        assert "Dask worker doomed has left" in said.text

        cluster.workers["relief"].send_signal(signal.SIGSTOP)
        (frozen,) = executor.map(act, [("say",)], Deadline.after(0.2))
        assert frozen.out_of_time


def test_a_run_says_when_all_workers_are_paused_and_finishes_on_another(
    cluster, tmp_path, said, monkeypatch
):
    monkeypatch.setattr(dask_roster, "PATIENCE_SECONDS", 0.1)
    cluster.add_workers("glutton", memory="300MB")
    # The second job waits behind the first, where Dask alone would leave it.
    jobs = [("hoard", 250_000_000, str(tmp_path / "gate")), ("say", 1)]
    with join(cluster) as executor:
        outcomes = executor.map(act, jobs)
        wait_until(lambda: "Pausing worker" in cluster.log("glutton"))
        (tmp_path / "gate").touch()
        wait_until(lambda: "is paused, for lack of memory" in said.text)
        cluster.add_workers("frugal")
        assert list(outcomes) == jobs
        more = [("say", n) for n in range(50)]
        assert list(executor.map(act, more)) == more
    assert "Resuming worker" not in cluster.log("glutton")
    assert said.text.count("is paused") == 1


def test_jobs_on_one_file_spread_out_and_it_travels_once_to_each_cache(cluster, tmp_path):
    cluster.add_workers("left", "right")
    (tar := tmp_path / "inputs.tar").write_bytes(bytes(20_000_000))
    (folder := tmp_path / "met").mkdir()
    with join(cluster) as executor:
        list(executor.map(str, [tar]))
        calls = [executor.map(meet, 4 * [(tar, str(folder))]) for _ in range(3)]
        seen = {outcome for call in reversed(calls) for outcome in call}
        assert seen == {(worker.pid, 20_000_000) for worker in cluster.workers.values()}
        assert executor.traffic.files == 2


def test_a_worker_with_another_clang_is_refused_by_name(cluster, graded, llvm22, said, monkeypatch):
    runner = CompilationRunner.create(llvm22)
    jobs = [(runner, module) for module in graded.modules]
    cluster.add_workers("oldster", COMPILER_OPT_CLANG="clang-19")
    monkeypatch.setattr(dask_roster, "PATIENCE_SECONDS", 0.1)
    refusal = r"(?s)Every Dask worker was refused.*oldster.*needs.*version 22.*is.*version 19"
    with join(cluster) as executor, pytest.raises(ClusterError, match=refusal):
        list(executor.map(baseline, jobs))

    monkeypatch.setattr(dask_roster, "PATIENCE_SECONDS", 120)
    cluster.add_workers("modern")
    said.clear()
    with join(cluster) as executor:
        assert list(executor.map(baseline, jobs)) == list(map(baseline, jobs))
        assert executor.num_workers == 1
    assert said.text.count("Refusing Dask worker oldster") == 1


def test_unfit_workers_are_refused_and_a_wrong_clock_is_allowed_for(cluster, tmp_path, said):
    for name, code in (
        ("bereft", "import sys; sys.modules['compiler_opt'] = None"),
        ("ahead", "import time; time.time = lambda: time.time_ns() / 1e9 + 3600"),
    ):
        (tmp_path / f"{name}.py").write_text(code)
        preload = repr([str(tmp_path / f"{name}.py")])
        cluster.add_workers(name, DASK_DISTRIBUTED__WORKER__PRELOAD=preload)
    with join(cluster) as executor:
        (left,) = executor.map(act, [("seconds left",)], Deadline.after(1000))
    assert 800 < left < 1200
    assert "Refusing Dask worker bereft" in said.text


def test_a_tls_cluster_takes_only_its_own_keys_and_its_loss_is_an_error(tmp_path):
    def certify(name):
        key, cert = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
        subprocess.run([*request, "-keyout", key, "-out", cert], check=True, capture_output=True)
        return Tls(cert, cert, key)

    ours, stranger = certify("ours"), certify("stranger")
    flags = [f"--tls-ca-file={ours.ca_file}", f"--tls-cert={ours.cert}", f"--tls-key={ours.key}"]
    with contextlib.closing(Cluster(tmp_path, *flags)) as cluster:
        cluster.add_workers("secure")
        with pytest.raises(ConfigError, match="needs --tls_ca_file"):
            join(cluster)
        with pytest.raises(ConfigError, match="Cannot load the TLS files"):
            join(cluster, tls=Tls(ours.ca_file, ours.cert, stranger.key))
        with pytest.raises(ClusterError, match="Cannot join"):
            join(cluster, tls=stranger)
        with join(cluster, tls=ours) as executor:
            assert list(executor.map(act, [("say",)])) == [("say",)]
            outcomes = executor.map(act, [("run", "sleep", "600")])
            cluster.scheduler.kill()
            with pytest.raises(ClusterError, match="scheduler"):
                list(outcomes)


def test_a_scheduler_that_is_not_there_is_an_error():
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match=r"Cannot join the Dask scheduler at tcp://127"):
            DaskExecutor(DaskConfig(f"127.0.0.1:{ours.getsockname()[1]}"))


@pytest.mark.parametrize("address", ["localhost", ":8786", "http://localhost:1", "localhost:99999"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ConfigError, match="Write it as tcp://HOST:PORT"):
        DaskExecutor(DaskConfig(address))
