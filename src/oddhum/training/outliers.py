"""Suspects: training windows that are far from all but a few others."""

import numpy as np

from oddhum.detectors.signature.detector import fit_signature
from oddhum.features.views import Views, select_windows
from oddhum.support.types import BoolArray, FloatArray

_RARE_FRACTION = 0.05
_OUTLIER_Z_SCORE = 6.5
_OUTLIER_SCORE = 6.0
_MAX_SMALL_SET_COUNT, _WINDOWS_PER_DELETION = 300, 5
_MIN_LOG_DISTANCE_STD = 0.1


def find_suspects(views: Views, channel_count: int) -> BoolArray:
    """Return which of the stacked windows are too unlike the rest to set the detector's scales."""
    is_suspect = _find_isolated_windows(views)
    if len(is_suspect) > _MAX_SMALL_SET_COUNT:
        return is_suspect
    # In a small set even a faint outlier distorts the scales, and thereby masks itself.
    inliers = np.flatnonzero(~is_suspect)
    _, scores = fit_signature(select_windows(views, inliers), channel_count)
    for _ in range(len(inliers) // _WINDOWS_PER_DELETION):
        candidate, inliers = inliers[[scores.argmax()]], np.delete(inliers, scores.argmax())
        detector, scores = fit_signature(select_windows(views, inliers), channel_count)
        if detector.score_views(select_windows(views, candidate))[0] < _OUTLIER_SCORE:
            break
        is_suspect[candidate] = True
    return is_suspect


def _find_isolated_windows(views: Views) -> BoolArray:
    """Return which windows are far from all but their nearest 5% in any view.

    A few similar faults then cannot mask each other, nor inflate the median absolute deviation.
    """
    z_scores = []
    for view in views.values():
        order = 1 + int(_RARE_FRACTION * len(view))
        squared = compute_squared_distances(view, view)
        log_distances = np.log(np.partition(squared, order)[:, order] + 1e-6) / 2
        deviations = log_distances - np.median(log_distances)
        std = np.hypot(1.4826 * np.median(np.abs(deviations)), _MIN_LOG_DISTANCE_STD)
        z_scores.append(deviations / std)
    is_suspect: BoolArray = np.max(z_scores, axis=0) > _OUTLIER_Z_SCORE
    return is_suspect


def compute_squared_distances(queries: FloatArray, points: FloatArray) -> FloatArray:
    """Return the squared Euclidean distances between two stacks of one view."""
    center = points.mean(axis=0)  # centering avoids cancellation in float32
    queries, points = ((each - center).reshape(len(each), -1) for each in (queries, points))
    squared: FloatArray = -2 * queries @ points.T
    squared += np.vecdot(points, points)
    squared += np.vecdot(queries, queries)[:, None]
    return squared.clip(0, out=squared)
