"""The result of scoring a window."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

lazy from oddhum.support.types import FloatArray

DEFAULT_FALSE_ALARM_RATE = 0.01

type _Spectrum = FloatArray | None  # an alias defers the import of NumPy


class Verdict(StrEnum):
    HEALTHY = "healthy"
    """Within the distribution of healthy scores."""
    UNFAMILIAR = "unfamiliar"
    """A statistically significant change that is small enough to be drift."""
    ANOMALY = "anomaly"
    """A change that is both statistically significant and physically large."""
    SILENT = "silent"
    """Far below the healthy level: the machine is off or the sensor is dead."""
    UNUSABLE = "unusable"
    """Cannot be scored."""
    STOPPED = "stopped"
    """At rest, starting or stopping, on a machine whose healthy recordings include stops."""

    @property
    def is_flagged(self) -> bool:
        return self not in (Verdict.HEALTHY, Verdict.STOPPED)


VERDICTS_BY_SEVERITY = (
    Verdict.ANOMALY,
    Verdict.SILENT,
    Verdict.UNUSABLE,
    Verdict.UNFAMILIAR,
    Verdict.HEALTHY,
    Verdict.STOPPED,
)


@dataclass(frozen=True)
class Row:
    """One scored window. `pandas.DataFrame(rows)` converts a list of rows to a table.

    Attributes:
        start, end: Seconds from the start of `file`.
        score: Higher is more anomalous. None if the window was not scored.
        p_value: The probability that a healthy window scores at least as high, or None.
        change_db: The size of the difference from the nearest healthy windows, or None.
        fault: The name of the labeled fault that the window resembles, or None.
    """

    file: str
    start: float
    end: float
    score: float | None
    p_value: float | None
    verdict: Verdict
    reason: str
    change_db: float | None = None
    fault: str | None = None


@dataclass(frozen=True, eq=False)
class ScoredWindow:
    """A row, with what alarms and histories need besides its columns.

    Attributes:
        overlaps: Whether the window shares samples with the previous one.
        recorded_at: The time of its first sample, if the recording states one.
        transient_db: How far its excluded transient exceeds healthy ones, or 0 if negligible.
        spectrum_db: Its steady view, shape (channel_count * band_count,), if it was measured.
        segment_levels_db: The levels of its consecutive segments, if it was measured.
        residual_db: The signed differences that `change_db` summarizes, if it was scored.
        transient_residual_db: The excesses that `transient_db` summarizes, if that is not 0.
        may_be_stopped: Whether it is flagged and could be part of a stop; its neighbors decide.
    """

    row: Row
    overlaps: bool = False
    recorded_at: datetime | None = None
    transient_db: float = 0.0
    spectrum_db: _Spectrum = None
    segment_levels_db: _Spectrum = None
    residual_db: _Spectrum = None
    transient_residual_db: _Spectrum = None
    may_be_stopped: bool = False


def get_most_severe_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the most severe of `verdicts`, or `healthy` if there are none."""
    return min(verdicts, key=VERDICTS_BY_SEVERITY.index, default=Verdict.HEALTHY)
