"""The detectors as a scikit-learn outlier detector."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from oddhum.detectors.registry import Method, Rank
from oddhum.model.fitting import fit
from oddhum.scoring.results import DEFAULT_FALSE_ALARM_RATE, Row, Verdict
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray, IntArray

_INVALID_WINDOW_SCORE = 1e6


class SoundDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """`oddhum.fit` for waveforms: X is (clips, samples) at `sample_rate` Hz.

    Signs follow scikit-learn, and so are the reverse of oddhum's own: `score_samples` is higher
    for healthy clips, `decision_function` is negative for flagged ones, and `predict` gives 1 for
    healthy and −1 for flagged. A clip gets the score of its worst window, and a silent or
    unusable clip ranks below all others. The fitted `oddhum.Model` is `model_`.
    """

    def __init__(
        self,
        method: Method = "signature",
        *,
        sample_rate: int = 16_000,
        rank: Rank = None,
        false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
        window: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.method = method
        self.sample_rate = sample_rate
        self.rank = rank
        self.false_alarm_rate = false_alarm_rate
        self.window = window
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Fit on the healthy clips: all of them, or those that `y` does not label −1.

        Raises:
            InputError: `y` has several other labels, such as 0 and 1, of which either could
                mean healthy.
        """
        clips = validate_data(self, X, ensure_min_samples=2, ensure_min_features=2)
        self.sample_dtype_ = _infer_sample_dtype(clips)
        self.model_ = fit(
            list(clips if y is None else _select_healthy_clips(clips, y)),
            sample_rate=self.sample_rate,
            method=self.method,
            rank=self.rank,
            false_alarm_rate=self.false_alarm_rate,
            window=self.window,
            seed=self.random_state,
        )
        self.offset_ = -self.model_.calibration.threshold
        return self

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Minus the highest anomaly score among each clip's windows: (clips,)."""
        check_is_fitted(self)
        clips = validate_data(self, X, reset=False)
        if clips.dtype == np.int64:
            clips = _cast_integers(clips, self.sample_dtype_)
        max_scores: dict[str, float] = {}
        for row in self.model_.score(list(clips), sample_rate=self.sample_rate):
            score = _align_score_with_verdict(row, -self.offset_)
            max_scores[row.file] = max(score, max_scores.get(row.file, score))
        return -np.array(list(max_scores.values()))

    def decision_function(self, X: ArrayLike) -> FloatArray:
        """Each clip's margin to the threshold, negative if it is flagged: (clips,)."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> IntArray:
        """1 for each healthy clip and −1 for each flagged one: (clips,)."""
        return np.where(self.decision_function(X) < 0, -1, 1)


def _align_score_with_verdict(row: Row, threshold: float) -> float:
    """Return the score nearest to the row's that exceeds `threshold` only if it is flagged."""
    if row.verdict in (Verdict.HEALTHY, Verdict.STOPPED):
        return threshold if row.score is None else min(row.score, threshold)
    if row.score is None:
        return _INVALID_WINDOW_SCORE
    return max(row.score, math.nextafter(threshold, math.inf))


def _select_healthy_clips(clips: NDArray[Any], y: ArrayLike) -> NDArray[Any]:
    labels = column_or_1d(y)
    check_consistent_length(clips, labels)
    is_healthy = labels != -1
    if len(distinct := np.unique(labels[is_healthy])) > 1:
        raise InputError(
            f"y must be 1 for healthy and -1 for faulty clips, but it holds {distinct.tolist()}. "
            "If 1 means faulty, pass np.where(y == 1, -1, 1)"
        )
    healthy_clips: NDArray[Any] = clips[is_healthy]
    return healthy_clips


def _infer_sample_dtype(clips: NDArray[Any]) -> np.dtype[Any]:
    """The type that puts Python integers on the scale of `clips`.

    Floats within ±1 are normalized audio, to which 16-bit PCM corresponds.
    """
    is_normalized = clips.dtype.kind == "f" and max(clips.max(), -clips.min()) <= 1
    return np.dtype(np.int16) if is_normalized else clips.dtype


def _cast_integers(clips: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    cast = clips.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(cast, clips):
        raise InputError(
            f"X ranges from {clips.min()} to {clips.max()}, but the training clips' scale is "
            f"that of {dtype}; convert X as the training clips were"
        )
    return cast
