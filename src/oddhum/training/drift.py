"""Drift: how much a healthy run differs from the others when it is left out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddhum.detectors.protocol import Detector, DetectorTrainer
from oddhum.features.types import WindowFeatures
from oddhum.features.views import stack_views
from oddhum.scoring.calibration import GROSS_CHANGE_DB, Calibration
from oddhum.scoring.effect_size import (
    compute_change_db,
    compute_coarse_levels_db,
    compute_residual_db,
)
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import IntArray
from oddhum.training.cross_validation import subsample_evenly

_MIN_RUN_COUNT = 4
_MAX_TRAINING_COUNT, _MAX_RUN_SAMPLE_COUNT = 200, 15
_DRIFT_QUANTILE = 0.9
_DRIFT_MARGIN_DB, _ANOMALY_MARGIN_DB = 1.0, 3.0


def calibrate_drift(
    calibration: Calibration,
    trainer: DetectorTrainer,
    detector: Detector,
    features: Sequence[WindowFeatures],
    runs: Sequence[IntArray],
    progress: ProgressCallback,
) -> Calibration:
    """Return `calibration` with the limits that leave-runs-out cross-validation supports.

    With too few runs it is returned unchanged.
    """
    if len(runs) < _MIN_RUN_COUNT:
        return calibration
    levels_db = compute_coarse_levels_db(stack_views([window.views for window in features]))
    scores, changes_db, run_count = [], [], 0
    fold_count = min(trainer.drift_fold_count, len(runs))
    for fold in progress(range(fold_count), "Measuring drift", fold_count):
        held_out = runs[fold::fold_count]
        others = np.setdiff1d(np.arange(len(features)), np.concatenate(held_out))
        other_levels_db, fold_indices = levels_db[others], []
        for run in held_out:
            indices = subsample_evenly(run, _MAX_RUN_SAMPLE_COUNT)
            residuals_db = (compute_residual_db(levels_db[i], other_levels_db) for i in indices)
            run_changes_db = list(map(compute_change_db, residuals_db))
            # A run that differs by more is another operating mode; as drift it would hide faults.
            if np.median(run_changes_db) <= GROSS_CHANGE_DB - _DRIFT_MARGIN_DB:
                changes_db += run_changes_db
                fold_indices += indices.tolist()
                run_count += 1
        if fold_indices:
            training = [features[i] for i in subsample_evenly(others, _MAX_TRAINING_COUNT)]
            fold_trainer = trainer.create_fold_trainer(detector, len(training))
            fold_detector = fold_trainer.fit(training, ignore_progress)
            scores += fold_detector.score_windows([features[i] for i in fold_indices]).tolist()
    if run_count < _MIN_RUN_COUNT - 1:
        return calibration
    drift_db, drift_score = np.quantile([changes_db, scores], _DRIFT_QUANTILE, axis=1).tolist()
    # The next run may drift further than any seen, so both limits get a margin.
    return replace(
        calibration,
        drift_db=min(drift_db + _DRIFT_MARGIN_DB, GROSS_CHANGE_DB),
        drift_score=drift_score + (drift_score - float(np.median(calibration.healthy_scores))) / 2,
        anomaly_change_db=min(drift_db + _ANOMALY_MARGIN_DB, GROSS_CHANGE_DB),
    )
