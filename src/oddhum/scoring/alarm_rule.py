"""The k-of-n alarm rule, and its bound on false alarms."""

from dataclasses import dataclass
from itertools import count
from math import ceil, comb
from typing import Self

WEEK_SECONDS = 7 * 24 * 3600
MAX_FALSE_ALARMS_PER_WEEK = 0.1
_SPAN_SECONDS, _MIN_SPAN = 60, 6
_MAX_SNAPSHOT_SECONDS = 0.5
_LONG_SPAN_FACTOR = 5


@dataclass(frozen=True)
class AlarmRule:
    """Raise when `needed` of the last `span` windows are flagged; clear at `clear_at` or fewer.

    `needed` of the last `long_span` running windows suffice if they show the same gross anomaly.
    """

    needed: int
    span: int

    @classmethod
    def select_for_rate(cls, false_alarm_rate: float, window_seconds: float) -> Self:
        """Return the fastest majority rule over about a minute that keeps false alarms rare."""
        # Very short windows are a logger's snapshots, which are taken many seconds apart.
        is_snapshot = window_seconds < _MAX_SNAPSHOT_SECONDS
        spans = count(
            _MIN_SPAN if is_snapshot else max(int(_SPAN_SECONDS / window_seconds), _MIN_SPAN)
        )
        rules = (cls(needed, span) for span in spans for needed in range(ceil(span / 2), span + 1))
        return next(
            rule
            for rule in rules
            if rule.compute_false_alarms_per_week(false_alarm_rate, window_seconds)
            < MAX_FALSE_ALARMS_PER_WEEK
        )

    @property
    def clear_at(self) -> int:
        return self.needed // 4

    @property
    def long_span(self) -> int:
        return _LONG_SPAN_FACTOR * self.span

    def compute_false_alarms_per_week(
        self, false_alarm_rate: float, window_seconds: float
    ) -> float:
        """Return an upper bound for `needed` of `span`, if windows are flagged independently."""
        rate, healthy_count = false_alarm_rate, self.span - self.needed
        probability = (
            comb(self.span - 1, healthy_count) * rate**self.needed * (1 - rate) ** healthy_count
        )
        return probability * WEEK_SECONDS / window_seconds
