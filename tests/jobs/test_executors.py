import os
import subprocess
import sys

import pytest
from distributed import LocalCluster

from oddhum.jobs.executors import open_worker_pool
from oddhum.jobs.runner import Job, JobRunner, get_dependency_versions
from oddhum.support.errors import OddhumError
from oddhum.support.parallel import get_worker_count

UNGUARDED_SCRIPT = """
from oddhum.jobs.executors import open_worker_pool
from oddhum.support.parallel import get_worker_count
print("started")
with open_worker_pool() as pool:
    print(pool.executor.submit(get_worker_count).result())
"""


def test_local_worker_has_one_blas_thread_and_does_not_rerun_the_script(tmp_path):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    output = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    assert output.split() == ["started", "1"]


def test_worker_with_different_versions_rejects_the_job(tmp_path, monkeypatch):
    versions = get_dependency_versions() | {"numpy": "99"}
    monkeypatch.setattr("oddhum.jobs.runner.get_dependency_versions", lambda: versions)
    with pytest.raises(OddhumError, match="expected 99"), open_worker_pool() as pool:
        JobRunner(tmp_path, pool).run_jobs([Job(get_worker_count, {})], "")


def test_worker_crash_is_reported():
    with pytest.raises(OddhumError, match="a worker died"), open_worker_pool() as pool:
        pool.executor.submit(os._exit, 9).result()


def test_cluster_without_workers_warns_and_times_out(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("oddhum.jobs.executors._WORKER_TIMEOUT_SECONDS", 0.2)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        pytest.raises(OddhumError, match="no workers"),
        open_worker_pool(cluster.scheduler_address) as pool,
    ):
        JobRunner(tmp_path, pool).run_jobs([Job(get_worker_count, {})], "")
    assert "Waiting up to 0.2 s for a worker" in caplog.text
