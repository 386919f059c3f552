"""The paper's experiment from WAV to AUC, beside librosa, scikit-learn, tensorly and Keras.

Both sides run the baseline, NMF and nnCP on slider 02 with one seed, as whole processes.
"""

import csv
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import (
    PEERS,
    Measurement,
    Row,
    format_comparisons,
    measure_interleaved,
    run_oddhum,
    run_script,
)
from recordings import Clips

RANK = 20
TARGET = 4


def run_evaluate(machine: Path) -> Measurement:
    """Time `evaluate --paper` with an empty cache, and report each method's AUC."""
    with TemporaryDirectory() as directory:
        run = run_oddhum(
            "evaluate", machine, "--paper", "--rank", RANK, "--seeds", 1, "--out", directory
        )
        rows = csv.DictReader(Path(directory, "results.csv").read_text().splitlines())
    return replace(run, report={"aucs": {row["method"]: float(row["auc"]) for row in rows}})


def format_report() -> str:
    """Return the table of the comparison."""
    clips = Clips(66)
    with TemporaryDirectory() as directory:
        machine = Path(directory, "slider")
        clips.write(machine / "train")
        clips.write_test(machine / "test")
        runners = {
            "own": partial(run_evaluate, machine),
            "peer": partial(
                run_script, PEERS / "experiment.py", machine, RANK, environment="peers"
            ),
        }
        own, peer = measure_interleaved(runners, max_run_counts={"peer": 1}).values()
    notes = "; ".join(
        f"{method} AUC {own.report['aucs'][method]:.3f}, the peer's {auc:.3f}"
        for method, auc in peer.report["aucs"].items()
    )
    work, peer_name = "the paper's experiment", "librosa, scikit-learn, tensorly, Keras (one run)"
    return format_comparisons(
        [Row(work, f"{clips}, K = {RANK}", peer_name, peer, own, notes, TARGET)]
    )
