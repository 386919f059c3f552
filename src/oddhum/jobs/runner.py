"""A job graph whose results are cached under a hash of their inputs and code."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import cache, cached_property
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path
from typing import Any

from oddhum.jobs.cache import read_result, write_result
from oddhum.jobs.executors import WorkerPool
from oddhum.support.errors import InputError, OddhumError
from oddhum.support.parallel import limit_blas_threads
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.version import VERSION

_LIBRARIES = ("numpy", "scipy", "jax", "optax", "scikit-learn", "soundfile", "soxr")
# No job runs code of these packages, so an edit there keeps the cache valid.
_UNHASHED_PACKAGES = ("cli", "estimators", "monitor", "plotting", "report", "service")
_POLL_SECONDS = 1


@cache
def get_dependency_versions() -> frozendict[str, str]:
    """Return the versions that results depend on, and a hash that identifies edited source."""
    package_root, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package_root.rglob("*.py")):
        if path.relative_to(package_root).parts[0] not in _UNHASHED_PACKAGES:
            digest.update(path.read_text(encoding="utf-8").encode())
    own_versions = frozendict({"oddhum": VERSION, "oddhum source": digest.hexdigest()[:12]})
    return own_versions | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True, eq=False)
class Job:
    """The call `function(**arguments)`.

    Attributes:
        arguments: A `Job` is replaced by its result. Any other value needs a distinctive `repr`.
        input_paths: The files that `function` reads.
    """

    function: Callable[..., object]
    arguments: Mapping[str, object]
    input_paths: tuple[Path, ...] = ()

    @cached_property
    def dependencies(self) -> dict[str, Job]:
        return {name: value for name, value in self.arguments.items() if isinstance(value, Job)}

    @cached_property
    def key(self) -> str:
        arguments = {**self.arguments} | {name: job.key for name, job in self.dependencies.items()}
        inputs = (
            get_dependency_versions(),
            sorted(arguments.items()),
            [_get_file_signature(path) for path in self.input_paths],
        )
        return f"{self.function.__name__}-{hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]}"


class JobRunner:
    """Runs jobs on workers that share `cache_directory` and the input files with this process.

    Attributes:
        executed_keys: The keys of the jobs that were not in the cache.
    """

    def __init__(
        self, cache_directory: Path, pool: WorkerPool, progress: ProgressCallback = ignore_progress
    ) -> None:
        self._cache_directory = cache_directory.resolve()
        self._pool = pool
        self._progress = progress
        self._errors: dict[str, InputError] = {}
        self.executed_keys: list[str] = []

    def run_jobs(self, jobs: Iterable[Job], task: str) -> None:
        """Compute the uncached results. An InputError fails only its job and the dependents."""
        pending: dict[str, Job] = {}

        def add_job(job: Job) -> None:
            if not (job.key in pending or job.key in self._errors or self._get_path(job).exists()):
                for dependency in job.dependencies.values():
                    add_job(dependency)
                pending[job.key] = job

        for job in jobs:
            add_job(job)
        self.executed_keys += self._progress(self._execute_graph(pending), task, len(pending))

    def get_result(self, job: Job) -> Any:
        """Return the result of a job that was run, or raise its or a dependency's InputError."""
        if job.key in self._errors:
            raise self._errors[job.key]
        return read_result(self._get_path(job))

    def _get_path(self, job: Job) -> Path:
        return self._cache_directory / f"{job.key}.npz"

    def _execute_graph(self, jobs: dict[str, Job]) -> Iterator[str]:
        """Submit the jobs in topological order, and yield each key on completion."""
        sorter: TopologicalSorter[str] = TopologicalSorter()
        for key, job in jobs.items():
            sorter.add(key, *(d.key for d in job.dependencies.values() if d.key in jobs))
        sorter.prepare()
        running: dict[Future[None], str] = {}
        while sorter.is_active():
            running |= {self._submit_job(jobs[key]): key for key in sorter.get_ready()}
            while not (completed := wait(running, _POLL_SECONDS, FIRST_COMPLETED).done):
                self._pool.require_workers()
            for future in completed:
                key = running.pop(future)
                try:
                    future.result()
                except InputError as error:
                    self._errors[key] = error
                sorter.done(key)
                yield key

    def _submit_job(self, job: Job) -> Future[None]:
        for dependency in job.dependencies.values():
            if dependency.key in self._errors:
                failed: Future[None] = Future()
                failed.set_exception(self._errors[dependency.key])
                return failed
        self._cache_directory.mkdir(parents=True, exist_ok=True)
        return self._pool.executor.submit(
            _execute_job,
            job.function,
            {name: value for name, value in job.arguments.items() if name not in job.dependencies},
            {name: self._get_path(dependency) for name, dependency in job.dependencies.items()},
            self._get_path(job),
            dict(get_dependency_versions()),
        )


def _execute_job(
    function: Callable[..., object],
    arguments: dict[str, object],
    dependency_paths: dict[str, Path],
    result_path: Path,
    expected_versions: dict[str, str],
) -> None:
    """Run on a worker. It is idempotent, so the job of a lost worker can be resubmitted."""
    for name, actual_version in get_dependency_versions().items():
        if actual_version != expected_versions.get(name):
            raise OddhumError(
                f"a worker has {name} {actual_version}, expected {expected_versions.get(name)}; "
                "install the same versions everywhere and run the command again"
            )
    if not result_path.parent.is_dir():
        raise OddhumError(
            f"a worker cannot access {result_path.parent}; put --out on a shared disk"
        )
    dependencies = {name: read_result(path) for name, path in dependency_paths.items()}
    with limit_blas_threads():
        write_result(result_path, function(**arguments, **dependencies))


def _get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the size, mtime and ctime. A copy can preserve the mtime, but not the ctime."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
