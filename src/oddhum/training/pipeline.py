"""The training sequence that `fit` and `update` share."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import compress

import numpy as np

from oddhum.detectors.protocol import Detector, DetectorTrainer
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.types import WindowFeatures
from oddhum.features.views import select_windows
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.errors import InputError
from oddhum.support.parallel import limit_blas_threads
from oddhum.support.progress import ProgressCallback
from oddhum.support.types import FloatArray, IntArray
from oddhum.training.cross_validation import (
    compute_held_out_changes_db,
    fit_with_cross_validation,
    limit_outlying_scores,
    subsample_evenly,
)
from oddhum.training.drift import calibrate_drift
from oddhum.training.outliers import compute_squared_distances, find_suspects
from oddhum.training.runs import find_runs
from oddhum.training.screening import MAX_WINDOW_COUNT, MIN_WINDOW_COUNT
from oddhum.training.stops import find_stops

# Bands vary by about 1 dB within one run, and by 2 to 5 dB in a sample of all conditions.
_MAX_SINGLE_RUN_STD_DB = 1.8
_SUSPECT_FOLD_COUNT = 8


@dataclass(frozen=True, eq=False, repr=False)
class TrainedComponents:
    detector: Detector
    calibration: Calibration
    reference_set: ReferenceSet
    suspect_set: ReferenceSet
    stopped_set: ReferenceSet
    run_count: int
    provisional: bool


def train_components(
    trainer: DetectorTrainer,
    extractor: FeatureExtractor,
    windows: ReferenceSet,
    *,
    spectrograms: Mapping[int, FloatArray | None] = frozendict(),
    false_alarm_rate: float,
    progress: ProgressCallback,
) -> TrainedComponents:
    """Fit and calibrate a detector. The result does not depend on the order of `windows`.

    Args:
        spectrograms: The log-Mel spectrograms by fingerprint, if `trainer` needs them.

    Raises:
        InputError: The machine runs in fewer than `MIN_WINDOW_COUNT` windows.
    """
    windows = windows[np.unique(windows.fingerprints, return_index=True)[1]]
    is_stopped, is_ramp = find_stops(windows, extractor.analyzer.steady_filterbank.centers_hz)
    stopped_set = windows[subsample_evenly(np.flatnonzero(is_stopped), MAX_WINDOW_COUNT)]
    running = windows[~is_stopped & ~is_ramp]
    if trainer.requires_log_mel:
        running = running[np.array([spectrograms[key] is not None for key in running.fingerprints])]
    if len(running) < MIN_WINDOW_COUNT:
        raise InputError(
            f"too few healthy windows: the machine runs in {len(running)}, expected at least "
            f"{MIN_WINDOW_COUNT}. Add recordings of the running machine"
        )
    running = running[_select_stored_indices(running)]

    def list_features(subset: ReferenceSet) -> list[WindowFeatures]:
        return [
            WindowFeatures(select_windows(subset.views, index), spectrograms.get(fingerprint))
            for index, fingerprint in enumerate(subset.fingerprints.tolist())
        ]

    # The signature's matrices are small, and BLAS threads busy-wait for them on a loaded machine.
    with nullcontext() if trainer.requires_log_mel else limit_blas_threads():
        is_suspect = find_suspects(running.views, len(extractor.channel_names))
        reference_set, suspect_set = running[~is_suspect], running[is_suspect]
        features = list_features(reference_set)
        detector, scores = fit_with_cross_validation(trainer, features, progress)
        suspects = list_features(suspect_set)
        suspect_scores = _score_suspects(trainer, detector, suspects)
        runs = find_runs(reference_set.views)
        calibration = Calibration(
            limit_outlying_scores(
                np.append(scores, suspect_scores[:: len(features) // len(scores)])
            ),
            false_alarm_rate,
            prior_tail_scale=trainer.prior_tail_scale,
            healthy_changes_db=limit_outlying_scores(compute_held_out_changes_db(running.views)),
        )
        calibration = calibrate_drift(calibration, trainer, detector, features, runs, progress)
        # Suspects that resemble each other are a rare mode. An isolated one changes no score.
        if rare_mode := list(compress(suspects, suspect_scores <= calibration.threshold)):
            detector = trainer.add_suspects(detector, rare_mode)
    spectrum_std_db = np.median(reference_set.views["steady"].std(axis=0))
    provisional = bool(len(runs) < 2 and spectrum_std_db < _MAX_SINGLE_RUN_STD_DB)
    return TrainedComponents(
        detector, calibration, reference_set, suspect_set, stopped_set, len(runs) or 1, provisional
    )


def _score_suspects(
    trainer: DetectorTrainer, detector: Detector, suspects: Sequence[WindowFeatures]
) -> FloatArray:
    """Score each suspect with the others as neighbors, by cross-validation."""
    scores, fold_count = np.empty(len(suspects)), min(len(suspects), _SUSPECT_FOLD_COUNT)
    for fold in range(fold_count):
        others = [window for index, window in enumerate(suspects) if index % fold_count != fold]
        fold_detector = trainer.add_suspects(detector, others) if others else detector
        scores[fold::fold_count] = fold_detector.score_windows(suspects[fold::fold_count])
    return scores


def _select_stored_indices(windows: ReferenceSet) -> IntArray:
    """Return at most `MAX_WINDOW_COUNT` indices: an even sample, and those that it covers worst."""
    indices = np.arange(len(windows))
    if len(indices) <= MAX_WINDOW_COUNT:
        return indices
    rare_count = MAX_WINDOW_COUNT // 40
    sample = subsample_evenly(indices, MAX_WINDOW_COUNT - rare_count)
    others, spectra_db = np.setdiff1d(indices, sample), windows.views["steady"]
    distances = [
        np.partition(compute_squared_distances(spectra_db[chunk], spectra_db[sample]), 2)[:, 2]
        for chunk in np.array_split(others, len(others) // MAX_WINDOW_COUNT + 1)
    ]
    return np.union1d(sample, others[np.argsort(np.concatenate(distances))[-rare_count:]])
