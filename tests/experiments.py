"""Small simulated data sets, in-process commands, and readers of `evaluate`'s output."""

import csv
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from helpers import SAMPLE_RATE
from typer.testing import CliRunner

from oddhum.cli.main import app


def simulate_hum(seed, faulty=False):
    """Return one second of a 240 Hz tone in noise. A fault adds a weak 3 kHz tone."""
    rng, seconds = np.random.default_rng(seed), np.arange(SAMPLE_RATE) / SAMPLE_RATE
    samples = 0.1 * np.sin(2 * np.pi * 240 * seconds) + rng.normal(0, 0.02, SAMPLE_RATE)
    samples += faulty * rng.uniform(0, 0.02) * np.sin(2 * np.pi * 3000 * seconds)
    return samples * rng.uniform(0.9, 1.1)


def write_hum(path, seed, faulty=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, simulate_hum(seed, faulty), SAMPLE_RATE)


def write_labeled_machine(directory, seed=0):
    for index in range(24):
        write_hum(directory / "normal" / f"{index:02}.wav", [seed, index])
    for index in range(6):
        write_hum(directory / "abnormal" / f"{index:02}.wav", [seed, 100 + index], faulty=True)
    return directory


def write_logger_table(path, seed, faulty=False):
    """Write a CSV without a time column: `noise`, and the simulated hum as `acceleration`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).normal(size=2048)
    columns = np.column_stack([noise, simulate_hum(seed, faulty)[:2048]])
    np.savetxt(path, columns, "%.6f", ",", header="noise,acceleration", comments="")


def invoke_cli(*arguments, status=0):
    """Run a command in this process, and assert its exit status."""
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    assert result.exit_code == status, f"status {result.exit_code}\n{result.output}"
    return result


def read_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def read_scores(output_directory, **filters):
    rows = read_rows(output_directory / "scores.csv")
    return {r["file"]: float(r["score"] or "nan") for r in rows if filters.items() <= r.items()}


def list_cached_jobs(output_directory, function_name=""):
    """Return the modification time of each cached result, by path."""
    paths = output_directory.glob(f"cache/{function_name}*.npz")
    return {path: path.stat().st_mtime_ns for path in paths}


@pytest.fixture(scope="session")
def fan_directory(tmp_path_factory):
    return write_labeled_machine(tmp_path_factory.mktemp("mimii") / "-6_dB_fan" / "fan" / "id_00")


@pytest.fixture
def in_process_jobs(monkeypatch):
    """Run jobs in a thread, which avoids the start-up time of a process and of JAX."""
    monkeypatch.setattr("oddhum.jobs.executors.create_process_pool", lambda: ThreadPoolExecutor(1))
