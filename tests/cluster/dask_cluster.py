"""A real Dask scheduler and workers, each started as a user would, on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

from worker_jobs import wait_until

_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, *flags):
        self.folder = folder
        self.workers = {}
        self._flags = flags
        announced = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", ["--port=0", f"--scheduler-file={announced}"])
        wait_until(lambda: announced.exists() and announced.read_text().endswith("}"))
        self.address = json.loads(announced.read_text())["address"]

    def cache(self, name):
        return self.folder / name / "cache"

    def add_workers(self, *names, threads=1, memory="auto", **env):
        """Each worker has a cache of its own, as if it were on another machine."""
        for name in names:
            flags = [self.address, f"--name={name}", f"--nthreads={threads}", "--no-nanny"]
            flags.append(f"--memory-limit={memory}")
            self.workers[name] = self._start("worker", flags, name, env)
        for name in names:
            wait_until(lambda name=name: self._has_joined(name))

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def _has_joined(self, name):
        log = self.log(name)
        assert self.workers[name].poll() is None, log
        return "Registered to" in log

    def kill(self, *names):
        for name in names:
            worker = self.workers.pop(name)
            worker.kill()
            worker.wait()

    def close(self):
        self.kill(*self.workers)
        self.scheduler.kill()
        self.scheduler.wait()

    def _start(self, role, flags, name="scheduler", env=None):
        home = self.folder / name
        home.mkdir()
        ours = {
            "COMPILER_OPT_CACHE": str(self.cache(name)),
            "PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[1:3])),
            "TMPDIR": str(home),
            # An idle cluster then uses next to no CPU time.
            "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *_LOOPBACK, *self._flags]
        with (home / "log").open("w") as log:
            return subprocess.Popen(
                [*command, *flags], cwd=home, env=os.environ | ours | (env or {}), stderr=log
            )
