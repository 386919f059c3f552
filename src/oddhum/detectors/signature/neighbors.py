"""Mahalanobis k-nearest-neighbor distances, with closed-form leave-one-out scores.

Whitening discounts the directions in which healthy windows vary. Distances to neighbors, not to
the mean, serve any number of operating modes. Dividing by each neighbor's local scale keeps a
sparse mode from scoring higher than a dense one.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oddhum.support.types import FloatArray

_NEIGHBOR_COUNT = 2  # so that no single window can make another look healthy
_MAX_AVERAGED_COUNT, _LOCAL_SCALE_NEIGHBOR_COUNT = 3, 8
_SPARSE_SCALE_RATIO = 1.6  # the nearest of a few windows is farther than the nearest of many
_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class NeighborIndex:
    """The whitened healthy windows of each frequency region.

    Attributes:
        center: Shape (region_count, 1, feature_count).
        whitening: Shape (region_count, feature_count, feature_count).
        points: Whitened windows, shape (region_count, feature_count, window_count).
        squared_norms, local_scale: Of each point, shape (region_count, 1, window_count).
        neighbor_count: k. A distance is the mean over up to three neighbors, ending with the kth.
    """

    center: FloatArray
    whitening: FloatArray
    points: FloatArray
    squared_norms: FloatArray
    local_scale: FloatArray
    neighbor_count: int

    def compute_log_distances(self, features: FloatArray) -> FloatArray:
        """Map (region_count, window_count, feature_count) to (window_count, region_count)."""
        queries = (features - self.center) @ self.whitening
        squared = np.vecdot(queries, queries)[..., None] + self.squared_norms
        squared -= 2 * queries @ self.points
        squared /= self.local_scale
        return _compute_log_knn_distance(squared, self.neighbor_count).T

    def add_points(self, features: FloatArray) -> Self:
        """Add the windows of a sparse mode as neighbors, without refitting the whitening."""
        points = ((features - self.center) @ self.whitening).mT
        median_scale = np.median(self.local_scale, axis=2, keepdims=True)
        local_scale = _SPARSE_SCALE_RATIO * median_scale.repeat(points.shape[2], axis=2)
        return replace(
            self,
            points=np.dstack([self.points, points]),
            squared_norms=np.dstack([self.squared_norms, np.sum(points**2, 1, keepdims=True)]),
            local_scale=np.dstack([self.local_scale, local_scale]),
        )


def fit_neighbor_index(features: FloatArray, min_std_db: float) -> tuple[NeighborIndex, FloatArray]:
    """Fit an index for each frequency region.

    Args:
        features: Healthy features, shape (region_count, window_count, feature_count).
        min_std_db: Added in quadrature to each feature's standard deviation.

    Returns:
        The index, and leave-one-out log distances of shape (window_count, region_count).
    """
    center = features.mean(axis=1, keepdims=True)
    whitening = _fit_whitening(features - center, min_std_db)
    points = (features - center) @ whitening
    local_scale, held_out = zip(*map(_score_leave_one_out, points), strict=True)
    squared_norms = np.vecdot(points, points)[:, None]
    index = NeighborIndex(
        center, whitening, points.mT.copy(), squared_norms, np.array(local_scale), _NEIGHBOR_COUNT
    )
    return index, np.transpose(held_out)


def _fit_whitening(centered: FloatArray, min_std_db: float) -> FloatArray:
    """Return the inverse Cholesky factor of each region's regularized scatter matrix."""
    variances = np.mean(centered**2, axis=1, keepdims=True) + np.float32(min_std_db**2)
    # Pooling stabilizes the scale of a feature that few windows have been seen to vary.
    scale = np.sqrt(variances + variances.mean(axis=2, keepdims=True) / 4)
    scaled = centered / scale
    # A ridge of one window's squared norm shrinks in proportion to feature_count / window_count.
    ridge = np.sum(variances / scale**2, axis=2, keepdims=True)
    scatter = (scaled.mT @ scaled).astype(float) + ridge * np.eye(centered.shape[2])
    whitening: FloatArray = np.linalg.inv(np.linalg.cholesky(scatter)).mT / scale.mT
    return whitening.astype(np.float32, order="C")


def _score_leave_one_out(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the local scale and the leave-one-out log distance of each point of one region."""
    squared = _compute_leave_one_out_distances(points)
    nearest = _select_smallest(squared, _LOCAL_SCALE_NEIGHBOR_COUNT)
    local_scale = np.sqrt(nearest.mean(axis=1).clip(_TINY))[None]
    squared /= local_scale
    return local_scale, _compute_log_knn_distance(squared, _NEIGHBOR_COUNT)


def _compute_leave_one_out_distances(points: FloatArray) -> FloatArray:
    """Return squared distances from window `i` to `j`, with `i` left out of the scatter matrix.

    Leaving out a window is a rank-one downdate, which the Sherman-Morrison formula inverts.
    """
    gram = points @ points.T
    leverage = gram.diagonal().copy()
    weight = len(points) / (len(points) - 1)
    projection = leverage[:, None] - gram
    squared: FloatArray = projection * (weight / (1 - weight * leverage).clip(1e-6))[:, None]
    squared += 1
    squared *= projection
    squared += leverage
    squared -= gram
    np.fill_diagonal(squared, np.inf)
    return squared


def _select_smallest(values: FloatArray, count: int) -> FloatArray:
    """Return the smallest values along the last axis, in ascending order.

    For so few values, repeated `argmin` is several times faster than `np.partition`.
    """
    remaining = values.reshape(-1, values.shape[-1]).copy()
    rows = np.arange(len(remaining))
    smallest = np.empty((len(rows), min(count, values.shape[-1] - 1)), values.dtype)
    for column in smallest.T:
        indices = rows, remaining.argmin(axis=1)
        column[:], remaining[indices] = remaining[indices], np.inf
    return smallest.reshape(*values.shape[:-1], -1)


def _compute_log_knn_distance(squared: FloatArray, neighbor_count: int) -> FloatArray:
    nearest = _select_smallest(squared, neighbor_count)[..., -_MAX_AVERAGED_COUNT:]
    means = nearest.sum(axis=-1, dtype=np.float64) / nearest.shape[-1]
    log_distances: FloatArray = np.log(np.maximum(means, _TINY))
    return log_distances
