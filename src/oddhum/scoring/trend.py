"""Detection of a faint lasting change, by CUSUM on conformal p-values."""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from math import inf, log

import numpy as np

from oddhum.scoring.alarm_rule import MAX_FALSE_ALARMS_PER_WEEK, WEEK_SECONDS, AlarmRule
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.effect_size import compute_change_db
from oddhum.scoring.ramp_filter import RampFilter
from oddhum.scoring.results import Row, ScoredWindow

# Under the alternative hypothesis p-values are Beta(_BETA_SHAPE, 1) instead of uniform.
_BETA_SHAPE = 0.35
# A CUSUM with limit h restarts about this many times e^h windows apart without a change.
_RUN_LENGTH_FACTOR = 4
_GROWTH_DB = 2.0
_EXPIRY_SECONDS = 24 * 3600
_MAX_RESIDUAL_COUNT = 200


@dataclass(frozen=True)
class Trend:
    """A lasting change.

    Attributes:
        change_db: Its current size, defined as for one window but on the median residual.
        first_row: The window at which it is estimated to have started.
        started_at: The time of that window, if the recording states one.
        window_count: The number of scored windows since then.
        reason: The reason of the latest flagged window, or "".
    """

    change_db: float
    first_row: Row
    started_at: datetime | None
    window_count: int
    reason: str

    @property
    def message(self) -> str:
        message = f"a lasting change of {self.change_db:.1f} dB over {self.window_count:,} windows"
        return f"{message}: {self.reason}" if self.reason else message


class TrendDetector:
    """Accumulates the evidence of windows that need not be flagged individually.

    A trend is reported when it is detected and whenever it has grown by 2 dB. It expires after
    24 hours of running without another detection.
    """

    def __init__(self, calibration: Calibration, window_seconds: float) -> None:
        # Extrapolated p-values are too uncertain to be accumulated.
        self._min_p_value = calibration.supported_rate
        run_length = WEEK_SECONDS / window_seconds / MAX_FALSE_ALARMS_PER_WEEK
        self._limit = log(run_length / _RUN_LENGTH_FACTOR)
        self._expiry_count = _EXPIRY_SECONDS / window_seconds
        rule = AlarmRule.select_for_rate(calibration.false_alarm_rate, window_seconds)
        self._ramps = RampFilter(rule.needed)
        self._index = self._detection_index = 0
        self._statistic = 0.0
        self._excursion: deque[ScoredWindow] = deque(maxlen=_MAX_RESIDUAL_COUNT)
        self._start: tuple[int, ScoredWindow] | None = None
        self._reported_db = -inf

    def step(self, scored: ScoredWindow) -> Trend | None:
        """Take the next window, and return a trend if it is new or has grown."""
        if scored.overlaps:
            return None
        trends = [self._accumulate_evidence(released) for released in self._ramps.step(scored)]
        return next(filter(None, reversed(trends)), None)

    def _accumulate_evidence(self, scored: ScoredWindow) -> Trend | None:
        if scored.row.p_value is None:
            return None
        self._index += 1
        if self._index - self._detection_index > self._expiry_count:
            self._reported_db = -inf
        if self._start is None or (not self._excursion and self._reported_db == -inf):
            self._start = self._index, scored

        p_value = max(scored.row.p_value, self._min_p_value)
        self._statistic += log(_BETA_SHAPE) + (_BETA_SHAPE - 1) * log(p_value)
        self._excursion.append(scored)
        if 0 < self._statistic < self._limit:
            return None
        trend = self._create_trend(*self._start) if self._statistic > 0 else None
        self._statistic = 0.0
        self._excursion.clear()
        if trend is None:
            return None
        self._detection_index = self._index
        if trend.change_db < self._reported_db + _GROWTH_DB:
            return None
        self._reported_db = trend.change_db
        return trend

    def _create_trend(self, start_index: int, first: ScoredWindow) -> Trend:
        residuals_db = [s.residual_db for s in self._excursion if s.residual_db is not None]
        reasons = [s.row.reason for s in self._excursion if s.row.verdict.is_flagged]
        return Trend(
            change_db=compute_change_db(np.median(residuals_db, axis=0)),
            first_row=first.row,
            started_at=first.recorded_at,
            window_count=self._index - start_index + 1,
            reason=reasons[-1] if reasons else "",
        )
