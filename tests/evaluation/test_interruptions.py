"""`evaluate` after a full disk, a SIGKILL or a lost worker."""

import errno
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count

import psutil
import pytest
from distributed import Client
from experiments import invoke_cli, list_cached_jobs, read_rows, write_hum, write_labeled_machine

import oddhum

TIMEOUT_SECONDS = 120
ODDHUM = [sys.executable, "-m", "oddhum"]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    """The arguments that evaluate four machines, and their results on local workers."""
    root = tmp_path_factory.mktemp("reference")
    for seed in range(4):
        write_labeled_machine(root / "data" / f"pump {seed}", seed)
    arguments = ["evaluate", root / "data", "--method", "signature", "--folds", "4", "--out"]
    invoke_cli(*arguments, root / "results")
    return arguments, root / "results"


def test_full_disk_at_any_file_preserves_all_results(
    fan_directory, tmp_path, in_process_jobs, monkeypatch
):
    def fail_after(success_count):
        calls = count()

        def sync_file(_):
            if next(calls) >= success_count:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", sync_file)

    command = ["evaluate", fan_directory, "--method", "signature", "--out", tmp_path]
    invoke_cli(*command, "--folds", "3")
    invoke_cli(*command)
    expected = read_files(tmp_path)
    # Two folds are not cached and fail in a job. Three folds fail in a result file.
    cases = [("2", 0, ".npz"), ("3", 1, "scores.csv"), ("3", 4, "settings.json")]
    for folds, success_count, name in cases:
        fail_after(success_count)
        message = invoke_cli(*command, "--folds", folds, status=2).stderr
        assert "No space left" in message
        assert name in message
        assert read_files(tmp_path) == expected
        assert not list(tmp_path.rglob("*.part"))


def test_kill_during_write_preserves_results(reference_run, tmp_path):
    arguments, reference = reference_run
    shutil.copytree(reference, tmp_path, dirs_exist_ok=True)
    (tmp_path / "results.csv").write_text("machine,method,rank,seed\n")
    expected = read_files(tmp_path)
    script = "import os, oddhum.cli.main as m; os.fsync = lambda _: os._exit(9); m.main()"
    assert subprocess.run([sys.executable, "-c", script, *arguments, tmp_path]).returncode == 9
    assert read_files(tmp_path) == expected


def test_killed_run_leaves_no_workers_and_resumes(reference_run, tmp_path, in_process_jobs):
    arguments, reference = reference_run
    with subprocess.Popen([*ODDHUM, *arguments, tmp_path]) as process:
        wait_until(lambda: len(list_cached_jobs(tmp_path)) >= 2)
        children = psutil.Process(process.pid).children()
        process.kill()
    wait_until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    cached = list_cached_jobs(tmp_path)
    assert len(cached) < len(list_cached_jobs(reference))
    invoke_cli(*arguments, tmp_path)
    assert cached.items() <= list_cached_jobs(tmp_path).items()
    assert read_rows(tmp_path / "scores.csv") == read_rows(reference / "scores.csv")


def test_cluster_that_loses_a_worker_gives_the_same_results(reference_run, tmp_path):
    arguments, reference = reference_run
    scheduler_file, results = tmp_path / "scheduler.json", tmp_path / "results"
    options = ["--scheduler-file", scheduler_file, "--host", "127.0.0.1", "--no-dashboard"]
    options += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start_process(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process

        dask = [sys.executable, "-m", "dask"]
        start_process(*dask, "scheduler", *options, "--port", "0")
        worker_command = [*dask, "worker", *options, "--no-nanny", "--nthreads", "1"]
        worker, _ = start_process(*worker_command), start_process(*worker_command)
        client = stack.enter_context(Client(scheduler_file=scheduler_file, timeout=TIMEOUT_SECONDS))
        client.wait_for_workers(2, timeout=TIMEOUT_SECONDS)
        worker_address = next(a for a, pid in client.run(os.getpid).items() if pid == worker.pid)
        address = client.scheduler.address
        evaluation = start_process(*ODDHUM, *arguments, results, "--scheduler", address)
        wait_until(lambda: client.processing()[worker_address])
        worker.kill()
        assert len(list_cached_jobs(results)) < len(list_cached_jobs(reference))
        assert evaluation.wait(TIMEOUT_SECONDS) == 0
        for index in range(12):
            write_hum(tmp_path / "fleet" / "fan" / f"{index}.wav", index)
        invoke_cli("fleet", tmp_path / "fleet", "--out", tmp_path, "--scheduler", address)
    assert read_rows(results / "scores.csv") == read_rows(reference / "scores.csv")
    assert len(oddhum.load(tmp_path / "fan.oddhum").score(tmp_path / "fleet" / "fan")) == 12
