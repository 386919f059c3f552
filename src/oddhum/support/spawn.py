"""Worker processes that do not re-run the caller's script, and that exit with their parent.

This module imports no NumPy, so that a worker's thread limits are set before BLAS loads.
"""

import logging
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType
from typing import override

# One BLAS thread and one XLA thread per worker, and no worker preallocates the GPU's memory.
_WORKER_ENVIRONMENT = frozendict(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    PJRT_NPROC="1",
    XLA_PYTHON_CLIENT_PREALLOCATE="false",
)


class _WorkerProcess(SpawnProcess):
    @override
    def start(self) -> None:
        # A spawned child imports the parent's `__main__`. In a script without a `__name__` guard,
        # that would call `oddhum.evaluate` again.
        main_module, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            super().start()
        finally:
            sys.modules["__main__"] = main_module


class WorkerContext(SpawnContext):
    """Spawns rather than forks, because JAX's threads do not survive a fork."""

    Process = _WorkerProcess


def initialize_worker(parent_pipe: Connection) -> None:
    """Make this child process single-threaded, and exit it when `parent_pipe` closes."""

    def exit_with_parent() -> None:
        wait([parent_pipe])
        os._exit(1)

    os.environ.update(_WORKER_ENVIRONMENT)
    logging.lastResort = None  # the parent reports the same warnings
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
