"""The verdicts, alarms and trends of a set of recordings, and what to show of them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import groupby
from math import inf

from oddhum.model.model import Model
from oddhum.scoring.assessment import Assessment, assess_recordings
from oddhum.scoring.results import VERDICTS_BY_SEVERITY, Row, ScoredWindow, Verdict
from oddhum.scoring.trend import Trend, TrendDetector


@dataclass(frozen=True)
class ScoredRecording:
    """One recording's rows. `number` counts from 1, in input order."""

    number: int
    file: str
    verdict: Verdict
    rows: tuple[Row, ...]
    recorded_at: datetime | None = None

    @property
    def flagged_count(self) -> int:
        return sum(row.verdict.is_flagged for row in self.rows)

    @property
    def stopped_count(self) -> int:
        return sum(row.verdict is Verdict.STOPPED for row in self.rows)

    @property
    def representative_row(self) -> Row:
        """The highest-scoring row among those with the recording's verdict."""
        return max(self.rows, key=lambda row: (row.verdict is self.verdict, _get_score(row)))


@dataclass(frozen=True)
class Summary:
    """Everything that the report states about the recordings.

    Attributes:
        windows: In input order. One that supports an alarm has the row that the alarm gave it,
            which differs from that of `score` when, for example, a knock repeats across files.
        assessment: The same as that of `score`.
        recordings: In input order.
        trends: The last report of each lasting change.
    """

    windows: list[ScoredWindow]
    assessment: Assessment
    recordings: list[ScoredRecording]
    trends: list[Trend]

    def count_verdicts(self) -> dict[Verdict, int]:
        """Return the number of recordings with each verdict, most severe first."""
        counts = Counter(recording.verdict for recording in self.recordings)
        return {verdict: counts[verdict] for verdict in VERDICTS_BY_SEVERITY if counts[verdict]}

    def count_faults(self) -> dict[str, int]:
        """Return the number of windows that resemble each labeled fault, most frequent first."""
        return dict(Counter(w.row.fault for w in self.windows if w.row.fault).most_common())


def summarize_windows(model: Model, scored_windows: Iterable[ScoredWindow]) -> Summary:
    """Apply the alarm rule and the trend detector of `score` and `watch`."""
    windows = list(scored_windows)
    assessment = assess_recordings(windows, model.alarm_rule)
    detector = TrendDetector(model.calibration, model.extractor.window_seconds)
    trends = {trend.first_row: trend for scored in windows if (trend := detector.step(scored))}
    alarm_rows = {
        (row.file, row.start): row
        for alarm in assessment.alarms
        for row in (*alarm.evidence, alarm.cause)
    }
    windows = [
        replace(scored, row=alarm_rows.get((scored.row.file, scored.row.start), scored.row))
        for scored in windows
    ]
    recordings = []
    for number, (file, group) in enumerate(groupby(windows, lambda scored: scored.row.file), 1):
        file_windows = list(group)
        rows = tuple(scored.row for scored in file_windows)
        verdict = assessment.file_verdicts[file]
        recordings.append(ScoredRecording(number, file, verdict, rows, file_windows[0].recorded_at))
    return Summary(windows, assessment, recordings, list(trends.values()))


def sort_by_severity(recordings: Iterable[ScoredRecording]) -> list[ScoredRecording]:
    return sorted(
        recordings,
        key=lambda recording: _get_sort_key(recording.verdict, recording.representative_row),
    )


def select_highlights(ordered: Sequence[ScoredRecording], count: int) -> list[ScoredRecording]:
    """Return the first `count` recordings, and the first of each other flagged verdict."""
    highlights = list(ordered[:count])
    for recording in ordered[count:]:
        if recording.verdict.is_flagged and recording.verdict is not highlights[-1].verdict:
            highlights.append(recording)
    return highlights


def select_evidence_windows(summary: Summary, max_count: int) -> list[ScoredWindow]:
    """Return up to `max_count` windows that have measurements, most severe first.

    The order of preference is: the most severe window of each kind of alarm, that of each flagged
    verdict and fault name, and the other flagged windows. If no window is flagged, the result is
    the one with the highest score.
    """
    ordered = sorted(
        (scored for scored in summary.windows if scored.spectrum_db is not None),
        key=lambda scored: _get_sort_key(scored.row.verdict, scored.row),
    )
    flagged = [scored for scored in ordered if scored.row.verdict.is_flagged]
    alarm_kinds = {
        (row.file, row.start): alarm.kind
        for alarm in summary.assessment.alarms
        for row in alarm.evidence
    }
    first_per_alarm_kind: dict[Verdict, ScoredWindow] = {}
    first_per_verdict: dict[tuple[Verdict, str | None], ScoredWindow] = {}
    for scored in flagged:
        first_per_verdict.setdefault((scored.row.verdict, scored.row.fault), scored)
        if kind := alarm_kinds.get((scored.row.file, scored.row.start)):
            first_per_alarm_kind.setdefault(kind, scored)
    preferred = [*first_per_alarm_kind.values(), *first_per_verdict.values(), *flagged]
    selected = list(dict.fromkeys(preferred))[:max_count]
    return [scored for scored in flagged if scored in selected] or ordered[:1]


def _get_sort_key(verdict: Verdict, row: Row) -> tuple[int, float]:
    return VERDICTS_BY_SEVERITY.index(verdict), -_get_score(row)


def _get_score(row: Row) -> float:
    return -inf if row.score is None else row.score
