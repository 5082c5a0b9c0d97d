"""A Dask cluster for one command: a scheduler in this process, and workers beside it.

It listens on loopback, and takes only those who hold a key that is made for the occasion, since
whoever reaches a scheduler can run code as its user. Dask's LocalCluster would start its workers
only after Dask is imported here, and they would not die at once with this process.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib.util
import logging
import os
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from typing import Any

from compiler_opt.core.errors import ConfigError
from compiler_opt.executors.backlog import MAX_TRIES, Backlog
from compiler_opt.executors.dispatcher import ClusterError
from compiler_opt.executors.spawn import WorkerProcess

_LOG = logging.getLogger(__name__)
_HOST = "127.0.0.1"
# Dask's watch on its own health costs CPU time, and tells nothing of compilers.
_SETTINGS = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
}


def silence_dask() -> None:
    """We report what matters ourselves, in fewer words. Dask sets its levels as it is imported."""
    for name in ("distributed", "distributed.client", "distributed.gc", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)


@contextlib.asynccontextmanager
async def local_cluster(
    num_workers: int, dashboard_port: int | None, backlog: Backlog
) -> AsyncIterator[tuple[str, Any]]:
    """Yields the scheduler's address and its Security. `backlog` is stopped if no worker starts."""
    if dashboard_port is not None and importlib.util.find_spec("bokeh") is None:
        raise ConfigError("Dask's dashboard needs Bokeh. Install it: pip install 'bokeh>=3.1'")
    workers = [WorkerProcess(_serve) for _ in range(num_workers)]
    try:
        import dask
        from distributed import Scheduler, Security

        silence_dask()
        security = Security.temporary()
        no_pages: dict[str, object] = {}
        if dashboard_port is None:
            no_pages["distributed.scheduler.http.routes"] = []
        with dask.config.set(_SETTINGS | no_pages):
            scheduler = Scheduler(
                host=_HOST,
                protocol="tls",
                security=security,
                dashboard=dashboard_port is not None,
                dashboard_address=f"{_HOST}:{dashboard_port or 0}",
            )
        async with scheduler:
            if dashboard_port is None:
                scheduler.http_server.stop()
            else:
                _LOG.info("Dask's dashboard: http://%s:%d", _HOST, scheduler.http_server.port)
            keeper = asyncio.ensure_future(_keep(workers, (scheduler.address, security), backlog))
            try:
                yield scheduler.address, security
            finally:
                keeper.cancel()
                _stop(workers)
    finally:
        _stop(workers)


def _stop(workers: list[WorkerProcess]) -> None:
    for worker in workers:
        worker.ask_to_stop()
    while workers:
        workers.pop().stop()


async def _keep(workers: list[WorkerProcess], invitation: Any, backlog: Backlog) -> None:
    """Tells each worker where to join, and replaces those that die."""
    uninvited, false_starts = list(workers), 0
    while false_starts < MAX_TRIES * len(workers):
        while uninvited:
            with contextlib.suppress(ConnectionError):
                uninvited.pop().connection.send(invitation)
        await asyncio.sleep(0.25)
        for slot, worker in enumerate(workers):
            if not worker.is_alive():
                try:
                    worker.connection.recv_bytes()
                    false_starts = 0
                except (EOFError, OSError):
                    false_starts += 1
                worker.stop()
                workers[slot] = WorkerProcess(_serve)
                uninvited.append(workers[slot])
    backlog.stop(ClusterError("Dask's workers die as they start. Check the free memory and disk."))


def _serve(connection: Connection) -> None:
    import dask
    from distributed import Worker

    silence_dask()
    dask.config.set(_SETTINGS)
    address, security = connection.recv()

    async def work() -> None:
        async with Worker(
            address,
            host=_HOST,
            name=f"local-{os.getpid()}",
            nthreads=1,
            memory_limit=0,
            security=security,
            dashboard_address=f"{_HOST}:0",
        ) as worker:
            worker.http_server.stop()
            connection.send_bytes(b"joined")
            await worker.finished()

    asyncio.run(work())
