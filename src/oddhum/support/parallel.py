"""Thread and process pools, and BLAS thread limits."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
lazy from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
lazy from multiprocessing import current_process

import numpy  # noqa: F401 - threadpoolctl finds only the libraries that are loaded
from threadpoolctl import ThreadpoolController

from oddhum.support.errors import OddhumError
lazy from oddhum.support.spawn import WorkerContext, initialize_worker

_QUEUED_ITEMS_PER_PROCESS = 3
# The results that the caller can compute while the workers start.
_STARTUP_ITEM_COUNT = 32


@cache
def _get_blas_controller() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def get_worker_count() -> int:
    """Return the BLAS thread limit, so that OMP_NUM_THREADS and its equivalents apply."""
    limits = (library["num_threads"] for library in _get_blas_controller().info())
    return int(min(limits, default=os.process_cpu_count() or 1))


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread, process-wide, until the returned context manager exits."""
    limit: AbstractContextManager[object] = _get_blas_controller().limit(limits=1)
    return limit


def map_in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on all cores. `items` is consumed only a few steps ahead of the results."""
    worker_count = get_worker_count()
    if worker_count == 1:
        yield from map(function, items)
        return
    with limit_blas_threads(), ThreadPoolExecutor(worker_count) as pool:
        yield from pool.map(function, items, buffersize=2 * worker_count)


def map_in_processes[T, R](
    function: Callable[[T], R], items: Iterable[T], max_process_count: int
) -> Iterator[R]:
    """Like `map`, in up to `max_process_count` processes, of which the caller's is one.

    It suits work that holds the interpreter lock, in items of tens of milliseconds. `function`,
    the items and the results must be picklable.

    Raises:
        OddhumError: A worker died.
    """
    child_count = min(get_worker_count(), max_process_count) - 1
    # A daemonic process, such as a worker of `multiprocessing.Pool`, may not have children.
    if child_count < 1 or current_process().daemon:
        yield from map(function, items)
        return
    queue_size = _QUEUED_ITEMS_PER_PROCESS * child_count
    futures: deque[Future[R]] = deque()
    with limit_blas_threads(), create_process_pool(child_count) as pool:
        try:
            for item in items:
                if sum(not future.done() for future in futures) < queue_size:
                    futures.append(pool.submit(function, item))
                else:
                    futures.append(Future())
                    futures[-1].set_result(function(item))
                while futures and (
                    futures[0].done() or len(futures) > queue_size + _STARTUP_ITEM_COUNT
                ):
                    yield futures.popleft().result()
            yield from (future.result() for future in futures)
        finally:
            # The executor would wait forever for the rest of a result that a killed worker began.
            pool.shutdown(cancel_futures=True)


@contextmanager
def create_process_pool(process_count: int | None = None) -> Iterator[Executor]:
    """Yield a pool, by default of one process per core. Workers exit with the parent.

    Submitted functions must be importable: workers do not import `__main__`.

    Raises:
        OddhumError: A worker died.
    """
    context, process_count = WorkerContext(), process_count or get_worker_count()
    child_end, parent_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(process_count, context, initialize_worker, (child_end,))
    with child_end, pool, parent_end:
        try:
            yield pool
        except BrokenExecutor as error:
            raise OddhumError(
                "a worker died, perhaps out of memory. Run the command again to resume; "
                "OMP_NUM_THREADS sets the number of workers"
            ) from error
        pool.shutdown()
