"""Mahalanobis k-nearest-neighbor scores of each view and region, combined by log-sum-exp."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import gcd
from typing import NamedTuple, Self

import numpy as np

from oddhum.detectors.signature.neighbors import NeighborIndex, fit_neighbor_index
from oddhum.features.types import WindowFeatures
from oddhum.features.views import Views, stack_views
from oddhum.support.types import FloatArray


class _ViewConfig(NamedTuple):
    region_count: int  # per channel; noise in one region then cannot mask a fault in another
    min_std_db: float


_VIEW_CONFIGS = frozendict(
    steady=_ViewConfig(2, 0.1),
    peaks=_ViewConfig(4, 0.1),
    flutter=_ViewConfig(4, 0.1),
    impacts=_ViewConfig(1, 0.1),
    rhythm=_ViewConfig(8, 0.5),
    envelope=_ViewConfig(1, 0.5),
    tones=_ViewConfig(4, 0.1),
)
# Prior sums of squares. They keep a few windows from giving a scale that is too small by chance.
_REGION_PRIOR, _VIEW_PRIOR = 0.1, 4.0


@dataclass(frozen=True, eq=False)
class ScoreScaler:
    """Standardizes scores by the median and standard deviation of held-out healthy scores."""

    center: FloatArray
    std: FloatArray

    def __call__(self, scores: FloatArray) -> FloatArray:
        return (scores - self.center) / self.std

    @classmethod
    def fit(cls, scores: FloatArray, prior: float) -> Self:
        """Fit to scores of shape (window_count, score_count)."""
        return cls(np.median(scores, axis=0), np.sqrt(scores.var(axis=0) + prior / len(scores)))


@dataclass(frozen=True, eq=False)
class SignatureDetector:
    """The score is Σ log(1 + Σ exp(z)) over groups of `group_size` standardized view scores z.

    One group is a log-sum-exp. Groups of one view, as in format 1, are Fisher's method.
    """

    indices: dict[str, NeighborIndex]
    region_scalers: dict[str, ScoreScaler]
    view_scaler: ScoreScaler
    group_size: int

    @property
    def rank(self) -> None:
        return None

    def score_windows(self, features: Sequence[WindowFeatures]) -> FloatArray:
        return self.score_views(stack_views([window.views for window in features]))

    def compute_diagnostic_maps(self, features: WindowFeatures) -> dict[str, FloatArray]:
        return {}

    def score_views(self, views: Views) -> FloatArray:
        """Return one score per window of stacked views."""
        view_scores = []
        for name, index in self.indices.items():
            distances = index.compute_log_distances(_split_regions(views[name], len(index.center)))
            view_scores.append(np.logaddexp.reduce(self.region_scalers[name](distances), axis=1))
        return self.combine_view_scores(np.stack(view_scores, axis=1))

    def combine_view_scores(self, view_scores: FloatArray) -> FloatArray:
        """Map (window_count, view_count) to (window_count,)."""
        groups = self.view_scaler(view_scores).reshape(len(view_scores), -1, self.group_size)
        scores: FloatArray = np.logaddexp.reduce(groups, axis=2, initial=0).sum(axis=1)
        return scores

    def add_neighbors(self, views: Views) -> Self:
        """Return a detector that also has these stacked views as neighbors, at the same scales."""
        indices = {
            name: index.add_points(_split_regions(views[name], len(index.center)))
            for name, index in self.indices.items()
        }
        return replace(self, indices=indices)


def fit_signature(views: Views, channel_count: int = 1) -> tuple[SignatureDetector, FloatArray]:
    """Fit stacked views. Return the detector, and the leave-one-out score of each window."""
    indices, scalers, view_scores = {}, {}, []
    for name, view in views.items():
        config = _VIEW_CONFIGS[name]
        region_count = channel_count * gcd(config.region_count, view.shape[2] // channel_count)
        regions = _split_regions(view, region_count)
        indices[name], distances = fit_neighbor_index(regions, config.min_std_db)
        scalers[name] = ScoreScaler.fit(distances, _REGION_PRIOR)
        view_scores.append(np.logaddexp.reduce(scalers[name](distances), axis=1))
    held_out = np.stack(view_scores, axis=1)
    detector = SignatureDetector(
        indices, scalers, ScoreScaler.fit(held_out, _VIEW_PRIOR), len(views)
    )
    return detector, detector.combine_view_scores(held_out)


def _split_regions(view: FloatArray, region_count: int) -> FloatArray:
    """Map (window_count, statistic_count, band_count) to (region_count, window_count, n)."""
    regions = view.reshape(*view.shape[:2], region_count, -1).transpose(2, 0, 1, 3)
    # Rounding depends on the memory layout, and a loaded model is in C order.
    return np.ascontiguousarray(regions).reshape(region_count, len(view), -1)
