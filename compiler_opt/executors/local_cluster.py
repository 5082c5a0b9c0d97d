"""A Dask cluster for one command: a scheduler in this process, and workers beside it.

It listens on loopback, and takes only those who hold a key that is made for the occasion, since
whoever reaches a scheduler can run code as its user. Dask's LocalCluster has named semaphores for
each worker, which stay in /dev/shm when SIGKILL ends the process group.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib.util
import logging
import os
from collections.abc import AsyncIterator
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any

from compiler_opt.core.errors import ConfigError
from compiler_opt.executors.backlog import Backlog
from compiler_opt.executors.spawn import WorkerProcess, start_workers

_LOG = logging.getLogger(__name__)
_HOST = "127.0.0.1"
# Dask's watch on its own health costs CPU time, and tells nothing of compilers.
_SETTINGS = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.http.routes": [],
    "distributed.scheduler.work-stealing-interval": "100ms",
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
    """Yields the scheduler's address and its Security. The workers last until `backlog` stops."""
    if dashboard_port is not None and importlib.util.find_spec("bokeh") is None:
        raise ConfigError("Dask's dashboard needs Bokeh. Install it: pip install 'bokeh>=3.1'")
    invitation: Future[tuple[str, Any]] = Future()

    def invite(worker: WorkerProcess) -> None:
        connection = worker.connect(invitation.result)
        with contextlib.suppress(EOFError, OSError):
            worker.receive(connection)  # Nothing comes, so this lasts as long as the worker.
        worker.stop()

    threads = start_workers(num_workers, _serve, invite, backlog)
    try:
        import dask
        from distributed import Scheduler, Security

        silence_dask()
        security = Security.temporary()
        no_pages: dict[str, object] = {"distributed.scheduler.http.routes": []}
        with dask.config.set(_SETTINGS | ({} if dashboard_port is not None else no_pages)):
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
            invitation.set_result((scheduler.address, security))
            yield invitation.result()
    except BaseException as error:
        backlog.stop(error)
        raise
    finally:
        invitation.cancel()
        for thread in threads:
            thread.join()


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
            connection.send_bytes(b"ready")
            await worker.finished()

    asyncio.run(work())
