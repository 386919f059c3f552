"""Executors for jobs: one process per local core, or a Dask cluster."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from oddhum.support.errors import OddhumError, require_extra
from oddhum.support.parallel import create_process_pool

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 60

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WorkerPool:
    """`require_workers` is polled while jobs are pending, and raises if none can run them."""

    executor: Executor
    require_workers: Callable[[], None] = lambda: None


def open_worker_pool(scheduler: str | None = None) -> AbstractContextManager[WorkerPool]:
    """Start local workers, or connect to the Dask `scheduler`, such as tcp://host:8786."""
    return _connect_cluster(scheduler) if scheduler else _start_local_pool()


@contextmanager
def _start_local_pool() -> Iterator[WorkerPool]:
    with create_process_pool() as executor:
        yield WorkerPool(executor)


@contextmanager
def _connect_cluster(address: str) -> Iterator[WorkerPool]:
    with require_extra("cluster"):
        import distributed

    create_client: Any = distributed.Client
    try:
        client = create_client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OddhumError(
            f"no Dask scheduler at {address} ({error}); start one with `dask scheduler`"
        ) from error

    # Checked only while jobs are pending, since an adaptive cluster starts workers on demand.
    def require_workers() -> None:
        if client.nthreads():
            return
        _logger.warning("Waiting up to %g s for a worker at %s.", _WORKER_TIMEOUT_SECONDS, address)
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise OddhumError(
                f"the cluster has no workers; start one with `dask worker {address}`, "
                "then run the command again to resume"
            ) from error

    with client:
        try:
            yield WorkerPool(client.get_executor(pure=False), require_workers)
        except (distributed.KilledWorker, CancelledError) as error:
            raise OddhumError(
                f"the cluster lost a job ({error!r}). Check its scheduler and its workers' memory, "
                "then run the command again to resume"
            ) from error
