import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from oddhum.jobs.executors import WorkerPool
from oddhum.jobs.runner import Job, JobRunner
from oddhum.support.errors import InputError


def read_number(path):
    if not (text := path.read_text()).isdigit():
        raise InputError("not a number")
    return int(text)


def multiply_number(value, factor):
    return value * factor


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as executor:
        yield WorkerPool(executor)


@pytest.fixture
def number_path(tmp_path):
    (path := tmp_path / "number").write_text("7")
    return path


@pytest.fixture
def compute_products(tmp_path, number_path, pool):
    """Multiply the file's number by each factor. Return the products and the executed jobs."""

    def compute_products(*factors):
        number = Job(read_number, {"path": number_path}, (number_path,))
        jobs = [Job(multiply_number, {"value": number, "factor": factor}) for factor in factors]
        runner = JobRunner(tmp_path / "cache", pool)
        runner.run_jobs(jobs, "")
        executed = [key.partition("_")[0] for key in runner.executed_keys]
        return [runner.get_result(job) for job in jobs], executed

    return compute_products


def test_cached_jobs_are_not_executed_again(compute_products):
    assert compute_products(2, 3, 3) == ([14, 21, 21], ["read", "multiply", "multiply"])
    assert compute_products(2, 3) == ([14, 21], [])
    assert compute_products(2, 5) == ([14, 35], ["multiply"])


def test_changed_file_with_same_size_and_mtime_invalidates_cache(compute_products, number_path):
    compute_products(2)
    status = number_path.stat()
    number_path.write_text("8")
    os.utime(number_path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compute_products(2)[0] == [16]


def test_changed_dependency_version_invalidates_cache(compute_products, monkeypatch):
    compute_products(2)
    monkeypatch.setattr("oddhum.jobs.runner.get_dependency_versions", lambda: {"numpy": "99"})
    assert compute_products(2) == ([14], ["read", "multiply"])


def test_input_error_propagates_only_to_dependent_jobs(tmp_path, number_path, pool):
    number_path.write_text("seven")
    failing = Job(multiply_number, {"value": Job(read_number, {"path": number_path}), "factor": 2})
    independent = Job(multiply_number, {"value": 3, "factor": 2})
    runner = JobRunner(tmp_path, pool)
    runner.run_jobs([failing, independent], "")
    assert runner.get_result(independent) == 6
    with pytest.raises(InputError, match="not a number"):
        runner.get_result(failing)
