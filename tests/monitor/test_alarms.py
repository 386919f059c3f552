"""Alarm, stop and trend events, and the clips that an alarm saves."""

import numpy as np
import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE

import oddhum
from oddhum.audio.simulation import add_transient
from oddhum.audio.sources import find_sources
from oddhum.scoring.assessment import assess_recordings


def assess_directory(model, directory):
    extracted = model.extract_sources(find_sources(directory))
    return assess_recordings(model.score_windows(extracted), model.alarm_rule)


def count_windows_before(events, event_type):
    return events.types[: events.types.index(event_type)].count("window")


@pytest.fixture(scope="module")
def cycling_model_path(healthy_directory, stopped_windows, tmp_path_factory):
    path = tmp_path_factory.mktemp("cycling") / "cycling.oddhum"
    oddhum.fit([healthy_directory, *stopped_windows[:8]], sample_rate=SAMPLE_RATE).save(path)
    return path


def test_lasting_fault_raises_and_clears_one_alarm(replay, model, healthy, faulty):
    rule = model.alarm_rule
    events = replay(*[healthy] * rule.span, *[faulty] * rule.span, *[healthy] * rule.span)

    (alarm,) = events.select("alarm")
    assert (alarm["kind"], alarm["severity"], alarm["fault"]) == ("anomaly", "critical", None)
    assert "kHz" in alarm["reason"]
    assert alarm["change_db"] > model.calibration.anomaly_change_db
    assert count_windows_before(events, "alarm") == rule.span + rule.needed
    assert alarm["running_seconds"] == (rule.span + rule.needed) * CLIP_SECONDS
    assert count_windows_before(events, "clear") == 3 * rule.span - rule.clear_at

    verdicts = [row.verdict for row in model.score(alarm["audio"])]
    assert len(verdicts) == 2 * rule.span
    assert verdicts[0] == verdicts[-1] == "healthy"
    assert verdicts.count("anomaly") == rule.span


def test_saved_intermittent_fault_raises_same_alarm(replay, model, healthy, faulty):
    needed = model.alarm_rule.needed
    (alarm,) = replay(*[*[healthy] * 4, faulty] * needed).select("alarm")
    assessment = assess_directory(model, alarm["audio"])
    assert [row.verdict for row in assessment.rows].count("anomaly") == needed
    (episode,) = assessment.alarms
    assert (episode.kind, episode.cause.reason) == (alarm["kind"], alarm["reason"])


def test_saved_knock_raises_same_alarm(replay, model, healthy_clip):
    rng = np.random.default_rng(0)
    clips = [
        add_transient(healthy_clip, rng, sample_rate=SAMPLE_RATE, at_seconds=2)
        for _ in range(model.alarm_rule.span)
    ]
    (alarm,) = replay((np.hstack(clips) * 2**15).astype("<i2")).select("alarm")
    (episode,) = assess_directory(model, alarm["audio"]).alarms
    assert episode.kind == alarm["kind"] == "anomaly"
    assert "knock" in alarm["reason"]
    assert "knock" in episode.cause.reason


def test_silence_and_clipping_raise_distinct_alarms(replay, model, healthy):
    clipped = (healthy * 200.0).clip(-(2**15), 2**15 - 1).astype("<i2")
    span = model.alarm_rule.span
    silent, unusable = replay(*[healthy * 0] * span, *[clipped] * span).select("alarm")
    assert (silent["kind"], unusable["kind"]) == ("silent", "unusable")
    assert "clipped" in unusable["reason"]


def test_overlapping_last_window_does_not_count(replay, model, faulty):
    needed = model.alarm_rule.needed
    events = replay(*[faulty] * (needed - 1), faulty[:SAMPLE_RATE])
    assert [event["verdict"] for event in events.select("window")] == ["anomaly"] * needed
    assert not events.select("alarm")


def test_learned_stop_is_timed_without_alarm(
    replay, cycling_model_path, healthy, stopped_windows, event_bus
):
    stop = stopped_windows[8:] * 5
    events = replay(*[healthy] * 3, *stop, *[healthy] * 3, model_path=cycling_model_path)
    assert not events.select("alarm")
    last = events.select("window")[-1]
    expected = 6 * CLIP_SECONDS, len(stop) * CLIP_SECONDS
    assert (last["running_seconds"], last["stopped_seconds"]) == expected
    assert (event_bus.state.running_seconds, event_bus.state.stopped_seconds) == expected


def test_max_stop_alarm_clears_on_restart(replay, cycling_model_path, healthy, stopped_windows):
    windows = *stopped_windows[8:] * 3, *[healthy] * 3
    events = replay(*windows, model_path=cycling_model_path, max_stop_seconds=10 * CLIP_SECONDS)
    (alarm,) = events.select("alarm")
    assert (alarm["kind"], alarm["stopped_seconds"]) == ("stopped", 11 * CLIP_SECONDS)
    assert count_windows_before(events, "clear") > 12


def test_saved_alarm_holds_faults_from_before_a_stop(
    replay, cycling_model_path, faulty, stopped_windows
):
    model = oddhum.load(cycling_model_path)
    rule, stop = model.alarm_rule, stopped_windows[8:] * 5
    windows = *[faulty] * (rule.needed - 2), *stop, *[faulty] * (rule.needed - 2)
    (alarm,) = replay(*windows, model_path=cycling_model_path).select("alarm")
    assert [each.kind for each in assess_directory(model, alarm["audio"]).alarms] == ["anomaly"]


def test_faint_lasting_change_publishes_trend(replay, healthy_windows, event_bus):
    seconds = np.arange(len(healthy_windows[0])) / SAMPLE_RATE
    tone = 0.05 * healthy_windows[0].std() * np.sin(2 * np.pi * 3001.3 * seconds)
    changed = [(window + tone).astype("<i2") for window in healthy_windows]
    events = replay(*healthy_windows, *changed * 3)
    trend, window_count = events.select("trend")[0], count_windows_before(events, "trend")
    assert window_count > len(healthy_windows)
    assert trend["change_db"] > 0
    assert trend["start"] == (window_count - trend["windows"]) * CLIP_SECONDS
    assert event_bus.state.trends >= 1
