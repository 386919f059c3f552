"""The demo's simulated recordings, and each method's results on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from sklearn.metrics import roc_auc_score

from oddhum.audio.simulation import FAULTS, MachineKind, simulate_clip
from oddhum.detectors.registry import METHODS, Method
from oddhum.model.fitting import fit
from oddhum.model.model import Model, load
from oddhum.scoring.results import Row
from oddhum.support.atomic_write import WAV_FILE, open_atomic
from oddhum.support.progress import ProgressCallback

_SAMPLE_RATE, _SECONDS, _TRANSIENT_PROBABILITY = 16_000, 5, 0.25
_TRAINING_CLIP_COUNT, _HEALTHY_TEST_CLIP_COUNT, _CLIP_COUNT_PER_FAULT = 60, 12, 4


@dataclass(frozen=True)
class Trial:
    """One method's model, and its rows and AUC on the test clips."""

    method: Method
    model: Model
    rows: list[Row]
    auc: float


def write_recordings(machine: MachineKind, directory: Path, seed: int) -> None:
    """Write `healthy/` for training, and `today/` with healthy and faulty clips."""
    rng = np.random.default_rng(seed)
    plan: list[tuple[str, str | None, int]] = [
        ("healthy", None, _TRAINING_CLIP_COUNT),
        ("today", None, _HEALTHY_TEST_CLIP_COUNT),
        *(("today", fault, _CLIP_COUNT_PER_FAULT) for fault in FAULTS[machine]),
    ]
    for subdirectory, fault, count in plan:
        for index in range(count):
            clip = simulate_clip(
                machine,
                rng,
                fault=fault,
                seconds=_SECONDS,
                transient_probability=_TRANSIENT_PROBABILITY,
            )
            path = directory / subdirectory / f"simulated_{fault or 'fine'}_{index:02}.wav"
            with open_atomic(path, WAV_FILE) as file:
                soundfile.write(file, clip, _SAMPLE_RATE, format="WAV")


def run_trials(directory: Path, progress: ProgressCallback) -> Iterator[Trial]:
    """Fit, save, load and score with each method, as the commands do."""
    for method in METHODS:
        path = directory / f"{method}.oddhum"
        fit(directory / "healthy", method=method, progress=progress).save(path)
        model = load(path)
        rows = model.score(directory / "today", progress=progress)
        faulty = ["_fine_" not in Path(row.file).name for row in rows]
        yield Trial(method, model, rows, float(roc_auc_score(faulty, [row.score for row in rows])))
