"""Conformal p-values and verdict thresholds, from held-out healthy scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oddhum.scoring.results import Verdict
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

DEFAULT_ANOMALY_CHANGE_DB, GROSS_CHANGE_DB = 7.0, 10.0
MIN_FALSE_ALARM_RATE, MAX_FALSE_ALARM_RATE = 1e-6, 0.5
_CHANGE_RATE_FRACTION = 0.25
_MIN_TAIL_COUNT, _MAX_TAIL_COUNT = 3, 30
_PRIOR_TAIL_COUNT = 20


def validate_false_alarm_rate(false_alarm_rate: float) -> None:
    if not MIN_FALSE_ALARM_RATE <= false_alarm_rate <= MAX_FALSE_ALARM_RATE:
        raise InputError(
            f"the false-alarm rate must be from {MIN_FALSE_ALARM_RATE:f} to "
            f"{MAX_FALSE_ALARM_RATE}, such as 0.01 for 1%, got {false_alarm_rate:g}"
        )


@dataclass(frozen=True, eq=False)
class Calibration:
    """The distribution of healthy scores, and the thresholds of the verdicts.

    Attributes:
        healthy_scores: Out-of-sample scores of healthy windows.
        anomaly_change_db: The `change_db` from which a significant change is an `anomaly`.
        drift_db, drift_score: A window within both is `healthy`, whatever its p-value: healthy
            runs differ from one another by as much. They are 0 if there were too few runs.
        prior_tail_scale: The mean excess that the detector's scores are known to have, if any.
        healthy_changes_db: Leave-one-out `change_db` of healthy windows, if it was measured.
    """

    healthy_scores: FloatArray
    false_alarm_rate: float
    anomaly_change_db: float = DEFAULT_ANOMALY_CHANGE_DB
    drift_db: float = 0.0
    drift_score: float = 0.0
    prior_tail_scale: float | None = None
    healthy_changes_db: FloatArray | None = None

    @property
    def supported_rate(self) -> float:
        """The lowest false-alarm rate that the scores resolve without extrapolation."""
        return 1 / (len(self.healthy_scores) + 1)

    @cached_property
    def threshold(self) -> float:
        """The score whose p-value is the false-alarm rate."""
        return self.compute_score(self.false_alarm_rate)

    @cached_property
    def change_threshold_db(self) -> float:
        """The `change_db` that is an `anomaly` at any score.

        A detector discounts the bands in which healthy windows vary, so even a gross change can
        score low. This second test gets a fraction of the false-alarm rate.
        """
        if self.healthy_changes_db is None:
            return np.inf
        changes = Calibration(
            self.healthy_changes_db, _CHANGE_RATE_FRACTION * self.false_alarm_rate
        )
        return max(changes.threshold, GROSS_CHANGE_DB)

    def compute_p_value(self, score: float) -> float:
        """Return the probability that a new healthy window scores at least `score`."""
        scores, p_values = self._body
        if score <= scores[-1]:
            return float(np.interp(score, scores, p_values, left=1.0))
        count, excess_sum = self._tail
        return float(p_values[-1] * (1 + (score - scores[-1]) / excess_sum) ** -count)

    def compute_score(self, p_value: float) -> float:
        """Invert `compute_p_value`."""
        scores, p_values = self._body
        if p_value >= p_values[-1]:
            return float(np.interp(-p_value, -p_values, scores))
        count, excess_sum = self._tail
        return float(scores[-1] + excess_sum * ((p_values[-1] / p_value) ** (1 / count) - 1))

    def get_verdict(self, score: float, change_db: float) -> Verdict:
        if change_db > self.change_threshold_db:
            return Verdict.ANOMALY
        if score <= self.threshold or (change_db < self.drift_db and score < self.drift_score):
            return Verdict.HEALTHY
        return Verdict.ANOMALY if change_db >= self.anomaly_change_db else Verdict.UNFAMILIAR

    def fit_youden_threshold(self, faulty_scores: FloatArray) -> Self:
        """Maximize recall minus false-alarm rate. Every score above it is then an `anomaly`."""
        scores = np.unique(np.concatenate([self.healthy_scores, faulty_scores]))
        midpoints = (scores[1:] + scores[:-1]) / 2
        rates = np.array([self.compute_p_value(score) for score in midpoints])
        recalls = 1 - np.searchsorted(np.sort(faulty_scores), midpoints) / len(faulty_scores)
        rate = rates[np.argmax(recalls - rates)].clip(MIN_FALSE_ALARM_RATE, MAX_FALSE_ALARM_RATE)
        return replace(self, false_alarm_rate=float(rate), anomaly_change_db=0.0, drift_db=0.0)

    @cached_property
    def _body(self) -> tuple[FloatArray, FloatArray]:
        """The sorted scores below the tail, and their conformal p-values."""
        total = len(self.healthy_scores)
        count = total - self._tail_count
        return np.sort(self.healthy_scores)[:count], (total - np.arange(count)) / (total + 1)

    @cached_property
    def _tail(self) -> tuple[int, float]:
        """The shape and scale of the Lomax distribution of excesses over the body.

        It is the posterior predictive of an exponential tail, which keeps the false-alarm rate
        valid for few windows. A conjugate prior keeps any one of them from moving it far.
        """
        ordered, count = np.sort(self.healthy_scores), self._tail_count
        excess_sum = float(np.sum(ordered[-count:] - ordered[-count - 1])) + 1e-9
        if self.prior_tail_scale is None:
            return count, excess_sum
        return count + _PRIOR_TAIL_COUNT, excess_sum + _PRIOR_TAIL_COUNT * self.prior_tail_scale

    @property
    def _tail_count(self) -> int:
        return min(max(len(self.healthy_scores) // 3, _MIN_TAIL_COUNT), _MAX_TAIL_COUNT)
