"""The verdicts of whole files, and the alarms that a monitor would raise on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from math import ceil

import numpy as np

from oddhum.scoring.alarm import SEVERITIES, Alarm, is_same_fault
from oddhum.scoring.alarm_rule import AlarmRule
from oddhum.scoring.ramp_filter import RampFilter
from oddhum.scoring.results import Row, ScoredWindow, Verdict, get_most_severe_verdict

_FAULTY_FRACTION = 1 / 3
_BURST_DB = 4.0


@dataclass(frozen=True)
class AlarmEpisode:
    """One alarm, from when it is raised until it clears or changes kind.

    Attributes:
        cause: The row that raised it, whose reason describes it.
        evidence: The rows that supported it, in order.
        raised_index, cleared_index: Indices into `Assessment.rows`. None if it never ended.
    """

    kind: Verdict
    cause: Row
    evidence: tuple[Row, ...]
    raised_index: int
    cleared_index: int | None = None

    @property
    def severity(self) -> str:
        return SEVERITIES[self.kind]


@dataclass(frozen=True)
class Assessment:
    """The result of `assess_recordings`."""

    rows: list[Row]
    file_verdicts: dict[str, Verdict]
    alarms: list[AlarmEpisode]
    running_seconds: float
    stopped_seconds: float

    @property
    def verdict(self) -> Verdict:
        """The most severe file verdict."""
        return get_most_severe_verdict(self.file_verdicts.values())


def assess_recordings(scored_windows: Iterable[ScoredWindow], rule: AlarmRule) -> Assessment:
    """Assess each file on its own, and all of them as one stream, as `watch --folder` does.

    A file that supports an alarm of the stream gets at least that alarm's kind.
    """
    windows = list(scored_windows)
    alarm = Alarm(rule)
    episodes = _find_episodes(windows, alarm)
    verdicts = {
        file: _assess_file(list(file_windows), rule)
        for file, file_windows in groupby(windows, lambda scored: scored.row.file)
    }
    for episode in episodes:
        for row in episode.evidence:
            verdicts[row.file] = get_most_severe_verdict([verdicts[row.file], episode.kind])
    rows = [scored.row for scored in windows]
    return Assessment(rows, verdicts, episodes, alarm.running_seconds, alarm.stopped_seconds)


def _find_episodes(windows: Sequence[ScoredWindow], alarm: Alarm) -> list[AlarmEpisode]:
    episodes: list[AlarmEpisode] = []
    evidence_sets: list[dict[Row, None]] = []
    for index, scored in enumerate(windows):
        was_raised = alarm.kind is not Verdict.HEALTHY
        if alarm.step(scored):
            if was_raised:
                episodes[-1] = replace(episodes[-1], cleared_index=index)
            if cause := alarm.cause:
                episodes.append(AlarmEpisode(alarm.kind, cause, (), index))
                evidence_sets.append({})
        if alarm.kind is not Verdict.HEALTHY:
            evidence_sets[-1].update(dict.fromkeys(alarm.evidence))
    return [
        replace(episode, evidence=tuple(rows))
        for episode, rows in zip(episodes, evidence_sets, strict=True)
    ]


def _assess_file(windows: Sequence[ScoredWindow], rule: AlarmRule) -> Verdict:
    ramps = RampFilter(rule.needed)
    filtered = [*[*ramps.step(scored) for scored in windows], *ramps.pending]
    distinct = [scored for scored in filtered if not scored.overlaps]
    if len(distinct) < rule.span:
        return get_most_severe_verdict(scored.row.verdict for scored in filtered)
    # A row of zero length stands for the rest of a file that could not be decoded.
    rows = [scored.row for scored in filtered]
    return get_most_severe_verdict(
        [
            *(row.verdict for row in rows if row.start == row.end or not row.verdict.is_flagged),
            *(episode.kind for episode in _find_episodes(windows, Alarm(rule))),
            *_assess_anomalies(filtered, rule),
        ]
    )


def _assess_anomalies(windows: Sequence[ScoredWindow], rule: AlarmRule) -> Iterable[Verdict]:
    """Yield verdicts for the anomalies of a long file, which may be too few for an alarm.

    They depend on counts and not on the file's length, so healthy windows cannot dilute them.
    """
    running = [scored for scored in windows if scored.row.verdict is not Verdict.STOPPED]
    healthy_ranges_db = [_get_level_range_db(s) for s in running if not s.row.verdict.is_flagged]
    burst_range_db = np.median(healthy_ranges_db or [np.inf]) + _BURST_DB
    counted: list[tuple[int, ScoredWindow]] = []
    for index, scored in enumerate(running):
        if scored.row.verdict is not Verdict.ANOMALY:
            continue
        is_burst = _get_level_range_db(scored) > burst_range_db
        if not is_burst:
            yield Verdict.UNFAMILIAR
        counted = [entry for entry in counted if index - entry[0] < rule.span]
        continues_burst = is_burst and counted and counted[-1][0] == index - 1
        if scored.overlaps or continues_burst:
            continue
        counted.append((index, scored))
        match_count = sum(is_same_fault(scored, other) for _, other in counted)
        if match_count >= ceil(_FAULTY_FRACTION * rule.span):
            yield Verdict.ANOMALY
            return


def _get_level_range_db(scored: ScoredWindow) -> float:
    return 0.0 if scored.segment_levels_db is None else float(np.ptp(scored.segment_levels_db))
