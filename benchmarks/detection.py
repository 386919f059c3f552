"""`fit` and `score` as whole processes, from files to scores, against other libraries."""

import json
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import (
    PEERS,
    Measurement,
    Row,
    format_comparisons,
    measure_interleaved,
    run_command,
    run_oddhum,
    run_script,
)
from recordings import Clips, write_femto_files
from sklearn.metrics import roc_auc_score

FEMTO_FILE_COUNT = 1000
BASELINE_IMPORTS = "import numpy, scipy.fft, soundfile"

run_peer = partial(run_script, environment="peers")


class Dataset:
    """A training directory, a test directory and the path of their model."""

    def __init__(self, clips: Clips, directory: Path) -> None:
        self.clips, self.model_path = clips, directory / "model.oddhum"
        self.train_directory = clips.write(directory / "train")
        self.test_directory = clips.write_test(directory / "test")

    def run_fit(self) -> Measurement:
        return run_oddhum("fit", self.train_directory, "-o", self.model_path)

    def run_fit_and_score(self) -> Measurement:
        fit = self.run_fit()
        score = run_oddhum("score", self.model_path, self.test_directory, "--format", "json")
        report = {"scores": [row["score"] for row in json.loads(score.output)]}
        return Measurement(fit.seconds + score.seconds, max(fit.peak_mb, score.peak_mb), report)

    def run_pyod(self) -> Measurement:
        return run_peer(PEERS / "detect.py", self.train_directory, self.test_directory)

    def compute_auc(self, measurement: Measurement) -> float:
        paths = sorted(self.test_directory.iterdir())
        is_faulty = [path.name.startswith("anomaly") for path in paths]
        return roc_auc_score(is_faulty, measurement.report["scores"])


def compare_with_pyod(dataset: Dataset, target: float | None = None) -> Row:
    runners = {"pyod": dataset.run_pyod, "oddhum": dataset.run_fit_and_score}
    theirs, ours = measure_interleaved(runners, max_run_counts={"pyod": 1}).values()
    aucs = map(dataset.compute_auc, (ours, theirs))
    notes = "AUC {:.2f}, the peer's {:.2f}; one run of the peer".format(*aucs)
    return Row("`fit` and `score`", str(dataset.clips), "pyod", theirs, ours, notes, target)


def compare_fit_with_log_mels(dataset: Dataset) -> Row:
    run_librosa = partial(run_peer, PEERS / "log_mel.py", "librosa", dataset.train_directory)
    medians = measure_interleaved({"librosa": run_librosa, "oddhum": dataset.run_fit})
    return Row("`fit`", str(dataset.clips), "librosa's log-Mels alone", *medians.values(), target=2)


def compare_core_counts(dataset: Dataset) -> Row:
    """Time feature extraction alone, including the start of its worker processes."""
    run = partial(run_script, PEERS / "extract.py", dataset.train_directory)
    medians = measure_interleaved({"one": partial(run, OMP_NUM_THREADS="1"), "all": run})
    core_count = os.process_cpu_count()
    work, target = f"feature extraction on {core_count} cores", 0.9 * core_count
    return Row(work, str(dataset.clips), "oddhum on one core", *medians.values(), target=target)


def compare_cold_score(dataset: Dataset) -> Row:
    clip_path = min(dataset.test_directory.iterdir())
    runners = {
        "imports": partial(run_command, sys.executable, "-c", BASELINE_IMPORTS),
        "oddhum": partial(run_oddhum, "score", dataset.model_path, clip_path),
    }
    medians = measure_interleaved(runners, run_count=11)
    notes = "medians of 11"
    return Row("a cold `score`", "1 × 10 s", f"`{BASELINE_IMPORTS}`", *medians.values(), notes)


def compare_femto_fit(directory: Path) -> Row:
    csv_directory = write_femto_files(directory / "femto", FEMTO_FILE_COUNT)
    runners = {
        "pandas": partial(run_peer, PEERS / "welch.py", csv_directory),
        "oddhum": partial(run_oddhum, "fit", csv_directory, "-o", directory / "femto.oddhum"),
    }
    size, peer = f"{FEMTO_FILE_COUNT:,} FEMTO files", "pandas and SciPy's Welch spectrum"
    return Row("`fit`", size, peer, *measure_interleaved(runners).values(), target=2)


def iterate_comparisons(directory: Path) -> Iterator[Row]:
    small = Dataset(Clips(100), directory / "small")
    yield compare_with_pyod(small)
    yield compare_cold_score(small)
    large = Dataset(Clips(1000), directory / "large")
    yield compare_with_pyod(large, target=30)
    yield compare_fit_with_log_mels(large)
    yield compare_core_counts(large)
    yield compare_femto_fit(directory)


def format_report() -> str:
    with TemporaryDirectory() as directory:
        return format_comparisons(iterate_comparisons(Path(directory)))
