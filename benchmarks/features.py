"""WAV to log-Mel, against torchaudio and librosa with the same number of threads."""

import json
import os
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import DEFAULT_RUN_COUNT, PEERS, format_table, run_script
from recordings import Clips

CORE_COUNT = os.process_cpu_count()
PEER_LIBRARIES = "torchaudio", "librosa"
# The clips, the number of Mel bands and the number of threads.
CASES = (
    (Clips(400), 64, 1),
    (Clips(400), 64, CORE_COUNT),
    (Clips(400), 128, CORE_COUNT),
    (Clips(1000, seconds=3), 64, CORE_COUNT),
    (Clips(60, seconds=60), 64, CORE_COUNT),
    (Clips(100, sample_rate=48_000), 64, CORE_COUNT),
)


def run_library(library: str, cases: list[tuple[str, int, int]]) -> list[dict[str, float]]:
    """Time all cases in one process, since a peer takes longer to import than to run one."""
    script = PEERS / "log_mel.py", library, "--cases", json.dumps(cases)
    if library == "oddhum":
        return run_script(*script).report["cases"]
    return run_script(*script, environment="peers", OMP_NUM_THREADS="1").report["cases"]


def format_cells(index: int, runs: dict[str, list[list[dict[str, float]]]]) -> list[str]:
    """Return the table row of `CASES[index]`, from each library's runs."""
    clips, band_count, thread_count = CASES[index]
    seconds = {name: median(run[index]["seconds"] for run in runs[name]) for name in runs}
    means_db = [library_runs[0][index]["mean_db"] for library_runs in runs.values()]
    return [
        *map(str, (clips, band_count, thread_count)),
        f"{seconds['oddhum']:.3g} s",
        *(
            f"{seconds[peer]:.3g} s, {seconds[peer] / seconds['oddhum']:.1f}×"
            for peer in PEER_LIBRARIES
        ),
        f"{max(means_db) - min(means_db):.4f} dB",
    ]


def format_report() -> str:
    runs = defaultdict(list)
    with TemporaryDirectory() as directory:
        inputs = {clips: Path(directory, str(index)) for index, (clips, _, _) in enumerate(CASES)}
        for clips, path in inputs.items():
            clips.write(path)
        cases = [(str(inputs[clips]), *counts) for clips, *counts in CASES]
        for library in ("oddhum", *PEER_LIBRARIES) * DEFAULT_RUN_COUNT:
            runs[library].append(run_library(library, cases))
    header = ["input", "bands", "threads", "oddhum", *PEER_LIBRARIES, "spread of mean levels"]
    return format_table(header, (format_cells(index, runs) for index in range(len(CASES))))
