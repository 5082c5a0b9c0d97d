"""Fixtures that every test may use. A missing tool fails the test; nothing is skipped."""

import gc
import logging
import os
import signal
import subprocess
import sys

import pytest

from compiler_opt.llvm.toolchain import find_toolchain

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# As the command does.
gc.set_threshold(20_000)

# A script's background jobs ignore SIGINT, and so would every command that a test interrupts.
_INTERRUPTS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
for _number, _handler in _INTERRUPTS.items():
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, _handler)
signal.pthread_sigmask(signal.SIG_UNBLOCK, _INTERRUPTS)


@pytest.fixture(scope="session")
def llvm22():
    return find_toolchain("clang-22")


@pytest.fixture(scope="session")
def llvm19():
    return find_toolchain("clang-19")


@pytest.fixture(scope="session", params=[19, 22])
def each_llvm(request):
    return find_toolchain(f"clang-{request.param}")


@pytest.fixture(scope="session")
def cli():
    """Runs `compiler-opt` as a user does, and checks its exit status and for a traceback."""

    def run(*words, ok=True, **options):
        command = [sys.executable, "-m", "compiler_opt", *map(str, words)]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        return result

    return run


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("compiler_opt"), "propagate", True)
    caplog.set_level(logging.INFO, "compiler_opt")
    return caplog
