"""Similarity of a window to labeled faults, as evidence for detection.

A window's residual is its difference from the nearest healthy windows. Similarity is the cosine
between residuals, after whitening by the scatter of healthy residuals. A cosine is independent of
the residual's size, so its p-value can be combined with the detector's by Fisher's method.
"""

import numpy as np

from oddhum.features.views import Views, select_windows, stack_views
from oddhum.scoring.calibration import MAX_FALSE_ALARM_RATE, Calibration
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.types import FloatArray

_MAX_HEALTHY_COUNT, _NEIGHBOR_COUNT = 500, 5
_MIN_STD_DB = 0.1


class _ResidualSpace:
    """Maps one view to its standardized difference from the nearest healthy windows."""

    def __init__(self, healthy: FloatArray) -> None:
        features = healthy.reshape(len(healthy), -1)
        variances = features.var(axis=0) + _MIN_STD_DB**2
        self._center, self._std = features.mean(axis=0), np.sqrt(variances + variances.mean() / 4)
        self._points = (features - self._center) / self._std
        self._squared_norms = np.vecdot(self._points, self._points)
        residuals = self._subtract_neighbors(self._points, skipped_count=1)
        variances = np.mean(residuals**2, axis=0) + 1e-6
        self._residual_std = np.sqrt(variances + variances.mean() / 4)
        self.healthy_residuals = residuals / self._residual_std

    def compute_residuals(self, view: FloatArray) -> FloatArray:
        queries = (view.reshape(len(view), -1) - self._center) / self._std
        residuals: FloatArray = self._subtract_neighbors(queries, 0) / self._residual_std
        return residuals

    def _subtract_neighbors(self, queries: FloatArray, skipped_count: int) -> FloatArray:
        order = np.argsort(self._squared_norms - 2 * queries @ self._points.T)[:, skipped_count:]
        count = min(_NEIGHBOR_COUNT, len(self._points) // 3)
        residuals: FloatArray = queries - self._points[order[:, :count]].mean(axis=1)
        return residuals


class FaultMatcher:
    """Compares windows with the labeled `examples` of each fault, relative to `healthy` ones."""

    def __init__(self, healthy: ReferenceSet, examples: dict[str, ReferenceSet]) -> None:
        sample = np.arange(0, len(healthy), -(-len(healthy) // _MAX_HEALTHY_COUNT))
        views = select_windows(healthy.views, sample)
        self._spaces = {name: _ResidualSpace(view) for name, view in views.items()}
        residuals = np.hstack([space.healthy_residuals for space in self._spaces.values()])
        self._healthy_residuals = residuals
        # Ridge whitening in its dual form, since there are more features than windows.
        gram = (residuals @ residuals.T).astype(float)
        ridge = gram.diagonal().mean()
        self._inverse_gram = np.linalg.inv(gram + ridge * np.eye(len(gram)))

        self._directions = [self._compute_directions(each.views) for each in examples.values()]
        # Dividing by the diagonal leaves each healthy window out of the whitening.
        diagonal = self._inverse_gram.diagonal()[:, None]
        held_out = self._inverse_gram @ residuals / diagonal / np.sqrt(1 / diagonal - ridge)
        similarities = self._compute_similarities(held_out)
        self._calibration = Calibration(similarities.max(axis=1), MAX_FALSE_ALARM_RATE)

    def compute_p_value(self, views: Views) -> float:
        """Return the probability that a healthy window resembles a labeled fault as much."""
        whitened, _ = self._whiten(self._compute_residuals(stack_views([views])))
        similarity = float(self._compute_similarities(whitened).max())
        return self._calibration.compute_p_value(similarity)

    def _compute_directions(self, examples: Views) -> FloatArray:
        """Return the unit direction of each example, and last their mean direction."""
        whitened, directions = self._whiten(self._compute_residuals(examples))
        mean_direction = directions.mean(axis=0) / np.sqrt(np.mean(whitened @ directions.T))
        return np.vstack([directions, mean_direction])

    def _compute_residuals(self, views: Views) -> FloatArray:
        return np.hstack([space.compute_residuals(views[k]) for k, space in self._spaces.items()])

    def _whiten(self, residuals: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the residuals with and without the metric applied, scaled to unit length in it.

        The product of one of each kind is their cosine.
        """
        healthy = self._healthy_residuals
        weights = ((residuals @ healthy.T) @ self._inverse_gram).astype(np.float32)
        whitened = residuals - weights @ healthy
        norms = np.sqrt(np.vecdot(whitened, residuals).clip(1e-12))[:, None]
        return whitened / norms, residuals / norms

    def _compute_similarities(self, whitened: FloatArray) -> FloatArray:
        """Average the cosines to each fault's nearest example and to its mean direction."""
        cosines = (whitened @ directions.T for directions in self._directions)
        return np.stack([(each[:, :-1].max(axis=1) + each[:, -1]) / 2 for each in cosines], axis=1)


def combine_p_values(first: float, second: float) -> float:
    """Return Fisher's combination of two independent p-values."""
    product = max(first * second, 1e-300)
    return float(product * (1 - np.log(product)))
