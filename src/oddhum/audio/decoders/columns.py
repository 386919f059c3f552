"""Which columns of a table are signals, and the sample rate that its time columns imply."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from oddhum.audio.decoders.protocol import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

_SECONDS_PER_UNIT = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "[uµμ]s|[uµμ]secs?|micros|microseconds?": 1e-6,
    "ns|nsecs?|nanos|nanoseconds?": 1e-9,
}
_UNIT = "|".join(_SECONDS_PER_UNIT)
_TIME_NAME = re.compile(
    rf"((elapsed|relative|unix|epoch) )?(t|ts|time( ?stamps?)?|elapsed|epoch)( ({_UNIT}))?|{_UNIT}"
)
_NON_SIGNAL_NAME = re.compile(
    r"(date( ?time)?|year|month|day|hour|minute|(sample |row )?(index|idx|counter|number|no|nr)"
    r"|row|seq(uence)?|(\w+ )?id|label|class|unnamed 0)s?"
)
# A counter may wrap around, as a 4-bit one does on every 16th row.
_MIN_RISES_PER_FALL = 8
_MIN_ROWS_PER_CLOCK_TICK = 8
_MAX_GAP_PERIODS, _MIN_TICKS_PER_GAP = 10, 256
_MAX_RATE_UNCERTAINTY = 0.05


@dataclass(frozen=True, eq=False)
class Column:
    """A column's name, which may be empty, and its first values.

    `is_timestamp` marks values that were converted from dates or times of day to seconds.
    """

    name: str
    values: FloatArray
    is_timestamp: bool = False


@dataclass(frozen=True)
class TableLayout:
    """The signal columns' indices and channel names, and the sample rate in Hz if it is stated."""

    signal_indices: tuple[int, ...]
    channel_names: tuple[str, ...]
    sample_rate: int | None


def analyze_columns(columns: Sequence[Column]) -> TableLayout:
    """Separate the signals from counters, clocks and labels, by their names and their values.

    Raises:
        InputError: No column is a signal.
    """
    names = [_normalize_name(column.name) for column in columns]
    step_counts = [_count_steps(column.values) for column in columns]
    is_clock = [
        column.is_timestamp or rises > _MIN_RISES_PER_FALL * falls
        for column, (rises, falls) in zip(columns, step_counts, strict=True)
    ]
    field_count = _count_clock_fields(columns, step_counts, is_clock)
    signal_indices = tuple(
        index
        for index, name in enumerate(names)
        if index >= field_count
        and not (is_clock[index] or _TIME_NAME.fullmatch(name) or _NON_SIGNAL_NAME.fullmatch(name))
    )
    if not signal_indices:
        raise InputError("the table has no signal column, only counters, clocks or labels")

    rates = (
        _estimate_column_rate(column, name)
        for column, name, is_candidate in zip(columns, names, is_clock, strict=True)
        if column.is_timestamp or (is_candidate and not _NON_SIGNAL_NAME.fullmatch(name))
    )
    split_clock_rate = _estimate_split_clock_rate(columns[:field_count][-4:])
    return TableLayout(
        signal_indices,
        tuple(columns[index].name or str(rank) for rank, index in enumerate(signal_indices)),
        split_clock_rate or next(filter(None, rates), None),
    )


@lru_cache(maxsize=256)
def _normalize_name(name: str) -> str:
    """Lowercase words: `Time (ms)`, `time_ms` and `timeMs` all become `time ms`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower()))


def _count_steps(values: FloatArray) -> tuple[int, int]:
    """How often the values rise, and how often they fall."""
    later, earlier = values[1:], values[:-1]
    return int(np.count_nonzero(later > earlier)), int(np.count_nonzero(later < earlier))


def _count_clock_fields(
    columns: Sequence[Column], step_counts: Sequence[tuple[int, int]], is_clock: Sequence[bool]
) -> int:
    """How many leading columns form a clock, such as hour, minute, second and microsecond.

    Its upper fields are constant in a short file, as a dead sensor is. They count as a clock if
    a running field follows them, or if there are three.
    """
    field_count = 0
    for index, column in enumerate(columns[:-1]):
        values = column.values
        is_slow = sum(step_counts[index]) * _MIN_ROWS_PER_CLOCK_TICK < len(values)
        if not (is_clock[index] or (is_slow and float(values[0]).is_integer())):
            break
        if is_clock[index] or (index >= 2 and not any(is_clock[:index])):
            field_count = index + 1
    return field_count


def _estimate_column_rate(column: Column, name: str) -> int | None:
    """The rate that one time column implies, or None for a counter or an unknown unit."""
    values = column.values[np.isfinite(column.values)]
    if len(values) < 2:
        return None
    if column.is_timestamp:
        return _estimate_rate(values)
    for unit, seconds in _SECONDS_PER_UNIT.items():
        is_named = re.search(rf"(^| )({unit})$", name)
        is_unix_time = 1e9 < values[0] * seconds < 4e9 and (seconds < 1 or values[1] % 1 > 0)
        if is_named or is_unix_time:
            return _estimate_rate((values - values[0]) * seconds)
    # Without a unit, a column can only be in seconds if it implies a supported rate.
    rate = _estimate_rate(values)
    return rate if rate and MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE else None


def _estimate_split_clock_rate(fields: Sequence[Column]) -> int | None:
    """The rate from hour, minute, second, and millisecond or microsecond columns."""
    if len(fields) < 4:
        return None
    hour, minute, second, fraction = (field.values for field in fields)
    if not (hour[0] < 24 and minute[0] < 60 and second[0] < 60):
        return None
    largest = fraction.max()
    if not 100 <= largest <= 1e6:
        return None
    fraction_seconds = 1e-3 if largest < 1e3 else 1e-6
    return _estimate_rate(3600 * hour + 60 * minute + second + fraction * fraction_seconds)


def _estimate_rate(seconds: FloatArray) -> int | None:
    """The roundest rate in Hz that agrees with time stamps that are rounded, jitter or have gaps.

    Returns None if they are too irregular to determine it.
    """
    steps = seconds[1:] - seconds[:-1]
    tick_indices = steps.nonzero()[0]
    if len(tick_indices) < 2:
        return None
    durations, row_counts = steps[tick_indices[1:]], tick_indices[1:] - tick_indices[:-1]
    periods = durations / row_counts
    median_period = np.partition(periods, len(periods) // 2)[len(periods) // 2]
    is_regular = (periods > 0) & (periods < _MAX_GAP_PERIODS * median_period)
    if gap_count := len(periods) - int(np.count_nonzero(is_regular)):
        durations, row_counts = durations[is_regular], row_counts[is_regular]
    duration = float(durations.sum())
    # Frequent gaps mean that the rows were stamped on arrival, in batches.
    if not duration > 0 or gap_count > max(1, len(periods) // _MIN_TICKS_PER_GAP):
        return None
    rate = int(row_counts.sum()) / duration
    jitter = float(np.abs(durations - row_counts / rate).max())
    uncertainty = 2 * jitter * (1 + gap_count) / duration
    if uncertainty > _MAX_RATE_UNCERTAINTY:
        return None
    for digit_count in range(-math.floor(math.log10(rate)), 0):
        if abs(round(rate, digit_count) - rate) <= uncertainty * rate:
            return int(round(rate, digit_count))
    return max(round(rate), 1)
