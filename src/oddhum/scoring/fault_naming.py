"""Which labeled fault a window belongs to: nearest example under a regularized LDA metric.

The metric discounts what varies among healthy windows and among the examples of one fault.
"""

import numpy as np

from oddhum.features.views import Views, select_windows, stack_views
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.types import FloatArray

_MAX_HEALTHY_COUNT = 200
_RIDGE_FRACTION = 0.003
_MIN_RUNNER_UP_RATIO = 1.08  # of squared distances
_MAX_SPREAD_RATIO = 1.4
_SINGLE_EXAMPLE_SPREAD_FRACTION = 0.3


class FaultNamer:
    """Names windows after the labeled `examples` of each fault, or abstains."""

    def __init__(self, healthy: ReferenceSet, examples: dict[str, ReferenceSet]) -> None:
        self._view_names, self._names = list(healthy.views), list(examples)
        sample = np.arange(0, len(healthy), -(-len(healthy) // _MAX_HEALTHY_COUNT))
        healthy_features = self._flatten(select_windows(healthy.views, sample))
        self._center = healthy_features.mean(axis=0)
        groups = [self._flatten(windows.views) - self._center for windows in examples.values()]
        self._labels = np.repeat(range(len(groups)), list(map(len, groups)))
        self._examples = np.vstack(groups)

        healthy_rows = (healthy_features - self._center) / np.sqrt(len(sample))
        within_rows = np.vstack([group - group.mean(axis=0) for group in groups])
        within_rows /= np.sqrt(max(len(within_rows) - len(groups), 1))
        self._scatter_rows = np.vstack([healthy_rows, within_rows])
        ridge = _RIDGE_FRACTION * np.sum(healthy_rows**2) + 1e-6
        gram = self._scatter_rows @ self._scatter_rows.T
        self._inverse_gram = np.linalg.inv(gram + ridge * np.eye(len(gram)))
        self._whitened = self._apply_metric(self._examples)
        self._spreads = [self._compute_spread(i, within_rows, ridge) for i in range(len(groups))]

    def name_window(self, views: Views) -> str | None:
        """Return the nearest fault, if the window is within its spread and no other is as near."""
        query = self._flatten(stack_views([views])) - self._center
        squared = np.vecdot(self._examples - query, self._whitened - self._apply_metric(query))
        distances = [squared[self._labels == label].min() for label in range(len(self._names))]
        nearest, runner_up = np.sort([*distances, np.inf])[:2]
        label = int(np.argmin(distances))
        is_clear = _MIN_RUNNER_UP_RATIO * nearest < runner_up
        is_near = nearest <= _MAX_SPREAD_RATIO * self._spreads[label]
        return self._names[label] if is_clear and is_near else None

    def _flatten(self, views: Views) -> FloatArray:
        """Concatenate the views, each weighted as if it had as many features as the others."""
        flat = (views[name].reshape(len(views[name]), -1) for name in self._view_names)
        return np.hstack([view / np.sqrt(view.shape[1]) for view in flat], dtype=float)

    def _apply_metric(self, vectors: FloatArray) -> FloatArray:
        """Multiply by the inverse regularized scatter matrix, up to a factor, in its dual form."""
        rows = self._scatter_rows
        whitened: FloatArray = vectors - (vectors @ rows.T) @ self._inverse_gram @ rows
        return whitened

    def _compute_spread(self, label: int, within_rows: FloatArray, ridge: float) -> float:
        """Return the median leave-one-out squared distance between a fault's nearest examples.

        A single example has no spread. It gets a fraction of its distance from the healthy mean.
        """
        members = self._labels == label
        examples, whitened = self._examples[members], self._whitened[members]
        gram = examples @ whitened.T
        if len(gram) == 1:
            return _SINGLE_EXAMPLE_SPREAD_FRACTION * float(gram[0, 0])
        squared = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
        # Leaving out an example is a rank-one downdate of the scatter (Sherman-Morrison).
        rows = within_rows[members] * np.sqrt(len(gram) / (len(gram) - 1))
        products = rows @ whitened.T
        remainders = ridge - np.vecdot(rows, self._apply_metric(rows))
        squared += (products.diagonal()[:, None] - products) ** 2 / remainders.clip(1e-12)[:, None]
        np.fill_diagonal(squared, np.inf)
        return float(np.median(squared.min(axis=1)))
