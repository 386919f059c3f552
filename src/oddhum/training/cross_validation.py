"""Out-of-sample scores of the training windows, which calibrate a detector."""

from collections.abc import Sequence

import numpy as np

from oddhum.detectors.protocol import Detector, DetectorTrainer
from oddhum.features.types import WindowFeatures
from oddhum.features.views import Views
from oddhum.scoring.effect_size import (
    compute_change_db,
    compute_coarse_levels_db,
    compute_residual_db,
)
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray, IntArray

_MIN_SINGLE_FIT_WINDOW_COUNT = 300
_MAX_DEVIATION_RATIO = 8.0
_MAX_CHANGE_SAMPLE_COUNT = 200


def fit_with_cross_validation(
    trainer: DetectorTrainer, features: Sequence[WindowFeatures], progress: ProgressCallback
) -> tuple[Detector, FloatArray]:
    """Return a detector, and out-of-sample scores of some or all of the windows."""
    if len(features) >= _MIN_SINGLE_FIT_WINDOW_COUNT:
        return trainer.fit_with_held_out_scores(features, progress)
    # A small set cannot spare a held-out fold, and its closed-form scores are biased low.
    detector = trainer.fit(features, progress)
    scores = np.empty(len(features))
    fold_count = min(trainer.calibration_fold_count, len(features))
    for fold in progress(range(fold_count), "Calibrating", fold_count):
        training = [window for index, window in enumerate(features) if index % fold_count != fold]
        fold_trainer = trainer.create_fold_trainer(detector, len(training))
        fold_detector = fold_trainer.fit(training, ignore_progress)
        scores[fold::fold_count] = fold_detector.score_windows(features[fold::fold_count])
    return detector, scores


def compute_held_out_changes_db(views: Views) -> FloatArray:
    """Return the leave-one-out `change_db` of an even sample of stacked windows."""
    levels_db = compute_coarse_levels_db(views)
    indices = subsample_evenly(np.arange(len(levels_db)), _MAX_CHANGE_SAMPLE_COUNT)
    residuals_db = (compute_residual_db(levels_db[i], np.delete(levels_db, i, 0)) for i in indices)
    return np.array(list(map(compute_change_db, residuals_db)))


def limit_outlying_scores(scores: FloatArray) -> FloatArray:
    """Return calibration scores in which no single window can set the tail.

    Scores far above the median, in median absolute deviations, are winsorized, so they still count
    toward the false-alarm rate. The highest of them is dropped.
    """
    median = np.median(scores)
    limit = median + _MAX_DEVIATION_RATIO * np.median(np.abs(scores - median))
    ordered = np.sort(scores)
    return (ordered[:-1] if ordered[-1] > limit else ordered).clip(max=limit)


def subsample_evenly(indices: IntArray, max_count: int) -> IntArray:
    """Return at most `max_count` evenly spaced elements of `indices`."""
    if len(indices) <= max_count:
        return indices
    return indices.take((2 * np.arange(max_count) + 1) * len(indices) // (2 * max_count or 1))
