"""The gRPC service, called by a client that protoc made from the bare proto."""

import concurrent.futures
import contextlib
import importlib
import signal
import subprocess
import sys
import threading
import types
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_tools import protoc

from compiler_opt.core.errors import ConfigError
from compiler_opt.policy.network import Network
from compiler_opt.policy.policy import Policy
from compiler_opt.policy.scaling import Scaling
from compiler_opt.policy.store import save_policy
from compiler_opt.problems import superopt
from compiler_opt.problems.superopt.environment import StokeEnv
from compiler_opt.problems.superopt.searchers import SilentSearchError
from compiler_opt.problems.superopt.service import DEFAULT_ADDRESS, ScheduleServer, split_address
from compiler_opt.problems.superopt.steering import spec_for

ANY_PORT = "127.0.0.1:0"
LONG = 120


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("client"), Path(superopt.__file__).parent
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    assert protoc.main(["protoc", f"-I{source}", *outputs, "schedule.proto"]) == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        return tuple(map(importlib.import_module, ("schedule_pb2", "schedule_pb2_grpc")))


@pytest.fixture
def connect(generated):
    messages, stubs = generated
    with contextlib.ExitStack() as stack:

        def client(address):
            options = [("grpc.enable_http_proxy", 0)]
            channel = stack.enter_context(grpc.insecure_channel(address, options))
            method = stubs.ScheduleServiceStub(channel).GetStokeMsg

            def send(code, cost):
                return method.future(messages.MsgStokeRequest(code=code, cost=cost), timeout=LONG)

            return types.SimpleNamespace(channel=channel, send=send)

        yield client


def test_a_client_from_the_bare_proto_gets_a_policys_actions(connect, tmp_path):
    """The policy all but always rotates, and deletes where that is masked."""
    spec = spec_for("histogram", ("rotate", "delete"))
    layer = np.zeros((100, 2), np.float32), np.array([50, 0], np.float32)
    save_policy(Policy(Network(spec, Scaling.identity(100), (layer,))), tmp_path)
    flags = [f"--policy_path={tmp_path}", f"--address={ANY_PORT}"]
    command = [sys.executable, "-m", "compiler_opt", "serve_superopt", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = connect(server.stdout.readline().split()[-1])
            foreign = ".f:\n  movq (%rdi), %rax\n  addsd %xmm0, %xmm1\n  retq\n"
            assert client.send(foreign, 12.5).result().action == 5
            assert client.send("incl %eax", 1).result().action == 1
            assert client.send("", float("nan")).code() == grpc.StatusCode.INVALID_ARGUMENT
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0


def test_the_bytes_on_the_wire_are_supersonics(connect):
    def answer(code, cost):
        return 8 if (code, cost) == ("nop", 1.5) else 0

    with contextlib.closing(ScheduleServer(answer, ANY_PORT)) as server:
        call = connect(server.address).channel.unary_unary("/ScheduleService/GetStokeMsg")
        assert call(b"\x0a\x03nop\x11\0\0\0\0\0\0\xf8\x3f", timeout=LONG) == b"\x08\x08"


def test_clients_that_stall_mid_call_do_not_block_the_others(connect):
    release = threading.Event()

    def never_a_request():
        release.wait()
        yield from ()

    with contextlib.closing(ScheduleServer(lambda code, cost: 3, ANY_PORT)) as server:
        client = connect(server.address)
        stall = client.channel.stream_unary("/ScheduleService/GetStokeMsg")
        stalled = [stall.future(never_a_request()) for _ in range(40)]
        try:
            assert client.send("nop", 0).result().action == 3
            assert not any(call.done() for call in stalled)
        finally:
            server.close()
            release.set()


def test_an_outside_search_can_be_the_environment(connect):
    config = {"target": ANY_PORT, "timeout": LONG, "reward_function": "correctness + 100*size"}
    with concurrent.futures.ThreadPoolExecutor(1) as thread, StokeEnv(config) as env:
        client = connect(env.search.address)
        reports = [("incl %eax\nnop\nnotl %eax", 9), ("notl %eax", 4.5)]
        actions = thread.submit(
            lambda: [client.send(*report).result().action for report in reports]
        )
        observation, info = env.reset()
        assert (info["cost"], observation["action_mask"].sum()) == (309, 9)
        observation, reward, terminated, truncated, _ = env.step(1)
        assert (reward, terminated, truncated) == (104.5, False, False)
        assert observation["action_mask"].tolist() == [1, 1, 1, 1, 1, 0, 0, 0, 1]
        with pytest.raises(ConfigError, match="cannot be rewound"):
            env.get_state()
        env.search.patience_seconds = 0.05
        assert env.step(4)[1:4] == (0, False, True)
        assert actions.result() == [1, 4]
        with pytest.raises(SilentSearchError):
            env.reset()


def test_a_client_that_drops_ends_the_episode_and_another_may_follow(connect):
    with StokeEnv({"target": ANY_PORT, "timeout": LONG}) as env:
        first = connect(env.search.address)
        call = first.send("incl %eax", 7)
        assert env.reset()[1]["cost"] == 7
        call.cancel()
        first.channel.close()
        env.search.patience_seconds = 0.05
        assert env.step(2)[3]
        env.search.patience_seconds = LONG
        waiting = connect(env.search.address).send("decl %eax", 5)
        assert env.reset()[1]["cost"] == 5
    assert waiting.code() != grpc.StatusCode.OK


def test_the_default_is_loopback():
    addresses = [DEFAULT_ADDRESS, "localhost:50055", ":50055", "50055"]
    assert set(map(split_address, addresses)) == {("127.0.0.1", 50055)}
    with pytest.raises(ConfigError, match="Write host:port"):
        split_address("localhost")


def test_a_port_in_use_is_an_error():
    with (
        contextlib.closing(ScheduleServer(lambda code, cost: 0, ANY_PORT)) as server,
        pytest.raises(ConfigError, match="it is in use"),
    ):
        ScheduleServer(lambda code, cost: 0, server.address)
