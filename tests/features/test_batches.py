"""Batches, threads and worker processes give the results of one window at a time."""

import os
import signal
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import psutil
import pytest
import soundfile

from oddhum.audio.options import ReadOptions
from oddhum.audio.sources import find_sources
from oddhum.audio.windows import DecodeFailure, Window, read_windows
from oddhum.features.batches import map_source_batches
from oddhum.features.extractor import FeatureExtractor
from oddhum.support.parallel import get_worker_count, limit_blas_threads

SAMPLE_RATE, FILE_COUNT = 8000, 520

requires_two_cores = pytest.mark.skipif(get_worker_count() < 2, reason="needs two cores")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Enough 0.1 s files for a worker process, of which one is empty."""
    directory = tmp_path_factory.mktemp("snapshots")
    rng = np.random.default_rng(0)
    for index in range(FILE_COUNT):
        soundfile.write(directory / f"{index:03}.wav", rng.normal(0, 0.1, 800), SAMPLE_RATE)
    (directory / "001.wav").write_bytes(b"")
    return directory


def assert_windows_equal(actual, expected):
    np.testing.assert_equal(list(map(asdict, actual)), list(map(asdict, expected)))


def start_script(tmp_path, source, directory):
    """Run `source` as a script, with `directory` as its argument."""
    path = tmp_path / "script.py"
    path.write_text(source)
    arguments = [sys.executable, path, directory]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("sample_rate", "seconds", "channel_count"), [(200, 2, 3), (25_600, 0.1, 1), (16_000, 2, 2)]
)
def test_window_result_is_independent_of_its_batch(sample_rate, seconds, channel_count):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(9, channel_count, round(seconds * sample_rate))).astype("f4")
    samples *= 10 ** rng.uniform(-3, 3, (9, 1, 1))
    samples[2, :, :40] = 0  # padding, which shortens the signal
    samples[4], samples[5] = 0, np.nan
    windows = [Window(str(index), 0, each, sample_rate) for index, each in enumerate(samples)]
    windows.insert(7, DecodeFailure("damaged", 0, "truncated"))
    names = tuple(map(str, range(channel_count)))
    extractor = FeatureExtractor(sample_rate, seconds, ReadOptions("all"), names)
    assert_windows_equal(extractor.extract_windows(windows), map(extractor.extract_window, windows))


@requires_two_cores
def test_worker_process_matches_serial_extraction(directory):
    extractor, sources = FeatureExtractor(SAMPLE_RATE, 0.1), find_sources(directory)
    children = set(psutil.Process().children())
    extracted = extractor.extract_sources(sources)
    first = next(extracted)
    assert set(psutil.Process().children()) > children
    windows = read_windows(sources, seconds=0.1, options=extractor.read_options)
    assert_windows_equal([first, *extracted], map(extractor.extract_window, windows))


def test_small_input_and_thread_limit_start_no_process(directory):
    def get_process_ids(sources):  # a local function cannot be sent to a worker
        return [os.getpid()] * len(sources)

    sources = find_sources(directory)
    assert len(list(map_source_batches(get_process_ids, get_process_ids, sources[:100]))) == 100
    with limit_blas_threads():
        process_ids = list(map_source_batches(get_process_ids, get_process_ids, sources))
    assert process_ids == [os.getpid()] * FILE_COUNT


@requires_two_cores
def test_workers_need_no_main_guard_and_exit_with_killed_parent(directory, tmp_path):
    source = """
import sys
from oddhum.audio.sources import find_sources
from oddhum.features.extractor import FeatureExtractor

print("started", flush=True)
windows = FeatureExtractor(8000, 0.1).extract_sources(find_sources(sys.argv[1]))
print(next(windows).start, flush=True)
sys.stdin.read()
"""
    with start_script(tmp_path, source, directory) as process:
        assert [process.stdout.readline(), process.stdout.readline()] == ["started\n", "0.0\n"]
        assert psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
        # The children inherit standard output, so it ends only when all of them have exited.
        assert process.stdout.read() == ""


@requires_two_cores
def test_fit_runs_in_daemonic_process(directory, tmp_path):
    source = """
import multiprocessing, sys
import oddhum

def fit_model(directory):
    return len(oddhum.fit(directory).left_out)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(fit_model, sys.argv[1:]))
"""
    with start_script(tmp_path, source, directory) as process:
        assert process.stdout.read() == "1\n"
