"""Compilers that hang, crash, eat memory or find no room, and parents that die."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from worker_jobs import processes_under, script, wait_until

from compiler_opt.core.errors import ProcessError
from compiler_opt.llvm import process
from compiler_opt.llvm.process import Limits


def compile_c(toolchain, folder, source, *before, **options):
    (folder / "a.c").write_text(source)
    command = [*before, toolchain.clang, "-fno-crash-diagnostics", "-c", "a.c"]
    return process.run(command, cwd=folder, **options)


def test_a_compiler_that_hangs_is_stopped_with_its_wrapper(llvm22, tmp_path):
    wrapper = script(tmp_path / "wrapper", '"$@"; exit $?')
    options = {"limits": Limits(seconds=0.3), "env": {"TMPDIR": str(tmp_path)}}
    os.mkfifo(tmp_path / "silent.h")
    with pytest.raises(ProcessError, match=r"was stopped after 0\.3 s, its time limit"):
        compile_c(llvm22, tmp_path, '#include "silent.h"', wrapper, **options)
    wait_until(lambda: not processes_under(tmp_path))


def test_a_compiler_that_crashes_is_reported_with_its_command(llvm22, tmp_path):
    with pytest.raises(ProcessError, match=r"(?s)PLEASE submit.*To reproduce: cd .* -c a\.c"):
        compile_c(llvm22, tmp_path, "#pragma clang __debug crash")


def test_a_compiler_that_eats_memory_is_stopped_at_the_limit(llvm22, tmp_path):
    doubling = "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(30))
    source = f"#define A0 1,\n{doubling}int all[] = {{A30}};"
    with pytest.raises(ProcessError, match="ran out of memory, with a limit of 64 MB"):
        compile_c(llvm22, tmp_path, source, limits=Limits(memory_bytes=64 << 20))


def test_what_a_tool_starts_before_it_is_limited_is_limited_too(tmp_path, monkeypatch):
    wrapper = script(tmp_path / "wrapper", "(touch started; read line; ulimit -d) <&0; exit")
    start = subprocess.Popen

    def start_slowly(command, **options):
        started = start(command, **options)
        if command == [wrapper]:
            wait_until((tmp_path / "started").exists)
        return started

    monkeypatch.setattr(subprocess, "Popen", start_slowly)
    options = {"cwd": tmp_path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with process.Child([wrapper], limits=Limits(memory_bytes=64 << 20), **options) as child:
        assert child.process.communicate(b"\n")[0] == b"65536\n"


@pytest.mark.parametrize("check", [True, False])
def test_lack_of_room_is_not_blamed_on_the_module(llvm22, tmp_path, check):
    with pytest.raises(OSError, match="cannot write its output") as raised:
        compile_c(llvm22, tmp_path, "char a[9999] = {1};", "prlimit", "--fsize=5000", check=check)
    assert raised.value.errno == errno.EFBIG


def python(code, tmp, *arguments):
    tmp.mkdir(exist_ok=True)
    start = "from compiler_opt.core import lifetime; lifetime.guard_process()\n"
    return subprocess.Popen(
        [sys.executable, "-c", start + code, *arguments], env=os.environ | {"TMPDIR": str(tmp)}
    )


def test_after_sigkill_no_grandchild_temporary_file_or_half_written_file_is_left(tmp_path):
    wrapper = script(tmp_path / "wrapper", 'mktemp; sleep 600 & touch "$0.ran"; wait')
    (tmp_path / "kept").write_text("old")
    code = """
import pathlib, sys
from compiler_opt.core import files
from compiler_opt.llvm import process
with files.replacing(pathlib.Path(sys.argv[2])) as partial:
    partial.write_text("half")
    process.run([sys.argv[1]])
"""
    with python(code, tmp_path / "tmp", wrapper, tmp_path / "kept") as parent:
        wait_until((tmp_path / "wrapper.ran").exists)
        wait_until(lambda: "sleep" in [each.name() for each in processes_under(tmp_path)])
        parent.kill()
    wait_until(lambda: not processes_under(tmp_path))
    assert sorted(p.name for p in tmp_path.rglob("*")) == ["kept", "tmp", "wrapper", "wrapper.ran"]
    assert (tmp_path / "kept").read_text() == "old"


def test_scratch_from_a_power_cut_is_swept_and_that_in_use_is_not(tmp_path):
    abandoned = tmp_path / "compiler-opt-scratch-000000000000"
    (abandoned / "inner").mkdir(parents=True)
    code = "import tempfile, time; tempfile.mkdtemp(); time.sleep(600)"
    with python(code, tmp_path) as living:
        try:
            (in_use,) = wait_until(lambda: list(tmp_path.glob("*/tmp*")))
            assert python("", tmp_path).wait() == 0
            assert list(tmp_path.iterdir()) == [in_use.parent]
        finally:
            living.kill()


def test_an_interrupt_that_lands_in_a_finaliser_is_not_lost(tmp_path):
    code = """
import time
class Unlucky:
    def __del__(self):
        raise KeyboardInterrupt
Unlucky()
time.sleep(30)
"""
    assert python(code, tmp_path).wait() == -signal.SIGTERM
