"""Which recordings and windows the report selects."""

import numpy as np

from oddhum.report.summary import (
    select_evidence_windows,
    select_highlights,
    sort_by_severity,
    summarize_windows,
)
from oddhum.scoring.results import Row, ScoredWindow, Verdict


def create_window(file, verdict, score=None, start=0, fault=None):
    p_value = None if score is None else 0.5
    row = Row(file, start, start + 1, score, p_value, Verdict(verdict), "", fault=fault)
    return ScoredWindow(row, spectrum_db=np.zeros(4))


def select_files(model, windows, max_count):
    selected = select_evidence_windows(summarize_windows(model, windows), max_count)
    return [scored.row.file for scored in selected]


def test_evidence_is_flagged_windows_or_else_highest_score(model):
    healthy = [create_window("a", "healthy", 1), create_window("b", "healthy", 3)]
    flagged = [
        create_window("d", "unfamiliar", 5),
        create_window("knock", "anomaly", 2),
        create_window("e", "anomaly", 9),
    ]
    assert select_files(model, healthy + flagged, 4) == ["e", "knock", "d"]
    assert select_files(model, [create_window("off", "stopped"), *healthy], 4) == ["b"]


def test_evidence_covers_each_flagged_verdict(model):
    anomalies = [create_window(f"{score}", "anomaly", score) for score in range(5)]
    assert select_files(model, [*anomalies, create_window("off", "silent")], 3) == ["4", "3", "off"]


def test_evidence_covers_each_fault_name(model):
    windows = [create_window(f"{score}", "anomaly", score, fault="leak") for score in (7, 8, 9)]
    windows.append(create_window("1", "anomaly", 1, fault="belt"))
    assert select_files(model, windows, 2) == ["9", "1"]
    assert summarize_windows(model, windows).count_faults() == {"leak": 3, "belt": 1}


def test_evidence_of_alarm_precedes_isolated_anomaly(model):
    span = model.alarm_rule.span
    windows = [create_window("transient", "anomaly", 99)]
    windows += [create_window("healthy", "healthy", 0, start) for start in range(span)]
    windows += [create_window("drift", "unfamiliar", 5, start) for start in range(span)]
    assert select_files(model, windows, 1) == ["drift"]


def test_highlights_include_unusable_file_after_many_anomalies(model):
    windows = [create_window("good", "healthy", 0), create_window("invalid", "unusable")]
    windows += [create_window(f"{score}", "anomaly", score) for score in range(3)]
    ordered = sort_by_severity(summarize_windows(model, windows).recordings)
    assert [recording.file for recording in select_highlights(ordered, 2)] == ["2", "1", "invalid"]


def test_representative_row_has_verdict_of_recording(model):
    span = model.alarm_rule.span
    verdicts = ["unfamiliar", *span * ["healthy"], *span * ["silent"]]
    windows = [
        create_window("long", verdict, None if verdict == "silent" else 9, start)
        for start, verdict in enumerate(verdicts)
    ]
    [recording] = summarize_windows(model, windows).recordings
    assert (recording.verdict, recording.flagged_count) == ("silent", span + 1)
    assert recording.representative_row.verdict == "silent"
