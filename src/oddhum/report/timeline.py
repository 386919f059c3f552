"""Every window's score and change against their thresholds, with alarms and trends."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from oddhum.plotting.style import GREEN
from oddhum.report.charts import VERDICT_COLORS, EncodedImage, create_report_figure, encode_figure
from oddhum.report.filters import select_time_unit
from oddhum.report.summary import ScoredRecording, Summary
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.results import VERDICTS_BY_SEVERITY, Row, ScoredWindow, Verdict
from oddhum.support.types import FloatArray

# The shapes distinguish the verdicts without color.
_MARKERS = frozendict(zip(VERDICTS_BY_SEVERITY, "^sXDos", strict=True))
_MAX_MARKER_SIZE = 5.5
_UNSCORED_HEIGHT_FRACTION = 0.04
_HEIGHT_INCHES = 3.8


def draw_timeline(
    summary: Summary, calibration: Calibration, *, width_inches: float
) -> EncodedImage:
    """Draw the scores above the changes in dB. The horizontal axis is time, where it is known."""
    rows = [scored.row for scored in summary.windows]
    with create_report_figure(width_inches, _HEIGHT_INCHES) as figure:
        score_axes, change_axes = figure.subplots(2, sharex=True, gridspec_kw={"hspace": 0.1})
        figure.subplots_adjust(top=1 - 0.45 / _HEIGHT_INCHES)
        x_coordinates = _set_horizontal_axis(change_axes, summary)
        marker_size = min(
            max(1.5 + 8 * width_inches / np.sqrt(len(rows) + 60), 2), _MAX_MARKER_SIZE
        )
        for verdict in reversed(VERDICTS_BY_SEVERITY):
            if indices := [index for index, row in enumerate(rows) if row.verdict is verdict]:
                selected = [rows[index] for index in indices]
                _draw_windows(
                    score_axes, change_axes, x_coordinates[indices], selected, marker_size
                )

        score_axes.axhline(
            calibration.threshold,
            color=VERDICT_COLORS[Verdict.UNFAMILIAR],
            linewidth=1,
            linestyle="--",
        )
        score_axes.update_datalim([(0, np.median(calibration.healthy_scores))], updatex=False)
        score_axes.margins(y=0.16)
        score_axes.set_ylabel("score")
        change_axes.axhline(
            calibration.anomaly_change_db, color=VERDICT_COLORS[Verdict.ANOMALY], linewidth=1
        )
        change_axes.margins(y=0.16)
        change_axes.set(ylabel="change (dB)", ylim=(0, None))
        for axes in score_axes, change_axes:
            axes.locator_params(axis="y", nbins=4)
            _mark_alarms_and_trends(axes, summary, x_coordinates)
        score_axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=int(width_inches),
            borderpad=0,
            borderaxespad=0.4,
            labelspacing=0.2,
            markerscale=_MAX_MARKER_SIZE / marker_size,
        )
        return encode_figure(figure, "png")


def _set_horizontal_axis(axes: Axes, summary: Summary) -> FloatArray:
    """Label the axis, and return the coordinate of each window."""
    decoded = [scored for scored in summary.windows if scored.row.end > scored.row.start]
    timestamps = {scored.recorded_at for scored in decoded}
    if len(timestamps) > 1 and None not in timestamps:
        return _set_date_axis(axes, summary.windows)
    if len(summary.recordings) == 1 and len(decoded) > 1:
        return _set_elapsed_time_axis(axes, summary.recordings[0].rows)
    return _set_recording_axis(axes, summary.recordings)


def _set_date_axis(axes: Axes, windows: Sequence[ScoredWindow]) -> FloatArray:
    """A file that could not be decoded has no time, and takes that of the previous window."""
    first = next(scored.recorded_at for scored in windows if scored.recorded_at)
    _, *timestamps = accumulate(
        (scored.recorded_at for scored in windows),
        lambda previous, timestamp: timestamp or previous,
        initial=first,
    )
    locator = dates.AutoDateLocator(first.tzinfo, minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, first.tzinfo))  # type: ignore[no-untyped-call]
    axes.set_xlabel(f"time ({first.tzname()})")
    axes.margins(x=0.015)
    return np.asarray(dates.date2num(timestamps))  # type: ignore[no-untyped-call]


def _set_elapsed_time_axis(axes: Axes, rows: Sequence[Row]) -> FloatArray:
    unit_seconds, symbol = select_time_unit(rows[-1].end)
    axes.set(xlim=(0, rows[-1].end / unit_seconds), xlabel=f"time in the recording ({symbol})")
    return np.array([(row.start + row.end) / 2 / unit_seconds for row in rows])


def _set_recording_axis(axes: Axes, recordings: Sequence[ScoredRecording]) -> FloatArray:
    """The windows of each recording are spread evenly around its number."""
    margin = 0.5 + len(recordings) / 100
    axes.set(xlim=(1 - margin, len(recordings) + margin), xlabel="recording number")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    return np.array(
        [
            recording.number + 0.9 * ((index + 0.5) / len(recording.rows) - 0.5)
            for recording in recordings
            for index in range(len(recording.rows))
        ]
    )


def _draw_windows(
    score_axes: Axes, change_axes: Axes, x_coordinates: FloatArray, rows: Sequence[Row], size: float
) -> None:
    """Draw rows of one verdict. Those without a score lie along the bottom of the upper panel."""
    verdict = rows[0].verdict
    style: dict[str, Any] = {
        "color": VERDICT_COLORS[verdict],
        "linestyle": "none",
        "marker": _MARKERS[verdict],
        "markersize": size,
        "markeredgewidth": 0,
        "clip_on": False,
    }
    scores, changes_db = np.array([(row.score, row.change_db) for row in rows], float).T
    score_axes.plot(x_coordinates, scores, label=verdict, **style)
    change_axes.plot(x_coordinates, changes_db, **style)
    unscored = x_coordinates[np.isnan(scores)]
    heights = np.full(len(unscored), _UNSCORED_HEIGHT_FRACTION)
    score_axes.plot(unscored, heights, transform=score_axes.get_xaxis_transform(), **style)


def _mark_alarms_and_trends(axes: Axes, summary: Summary, x_coordinates: FloatArray) -> None:
    transform = axes.get_xaxis_transform()
    if alarms := summary.assessment.alarms:
        starts = x_coordinates[[alarm.raised_index for alarm in alarms]]
        ends = x_coordinates[[alarm.cleared_index or -1 for alarm in alarms]]
        colors = [VERDICT_COLORS[alarm.kind] for alarm in alarms]
        spans = list(zip(starts, ends - starts, strict=True))
        # The edge keeps an alarm visible that was raised by the last window.
        axes.broken_barh(
            spans, (0, 1), transform=transform, color=colors, alpha=0.15, linewidth=2, label="alarm"
        )
    if summary.trends:
        starts = x_coordinates[[summary.assessment.rows.index(t.first_row) for t in summary.trends]]
        axes.vlines(starts, 0, 1, transform=transform, color=GREEN, linestyle=":", label="trend")
