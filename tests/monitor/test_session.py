"""What a service that embeds the monitor relies on, and `oddhum.watch`."""

import json
import threading
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE, write_clips

import oddhum
from oddhum.audio.sources import find_sources
from oddhum.monitor.config import DirectoryConfig
from oddhum.monitor.events import WindowEvent
from oddhum.scoring.results import Verdict


def test_injected_log_gets_key_after_events_of_file(
    open_session, event_bus, run_until, healthy, tmp_path
):
    window_counts = []

    class RecordingLog(set):
        def add(self, key):
            super().add(key)
            window_counts.append(len(event_bus.published_events.select("window")))

        def prune_keys(self, present_keys):
            pass

    inbox = write_clips(tmp_path / "inbox", [np.tile(healthy, 3), np.tile(healthy, 2), healthy])
    options = {"processed_files": RecordingLog()}
    steps = open_session(DirectoryConfig(inbox), session_options=options).iterate_steps()
    run_until(steps, "window", 6)
    assert window_counts == [3, 5]
    assert not (tmp_path / "state" / "judged.txt").exists()


def test_stop_during_last_window_marks_file(open_session, event_bus, healthy_windows, tmp_path):
    source = DirectoryConfig(write_clips(tmp_path / "inbox", healthy_windows[:2]))
    for _ in range(2):
        session = open_session(source)
        event_bus.sinks.append(
            lambda event, state, stop=session.stop_event: (
                isinstance(event, WindowEvent) and stop.set()
            )
        )
        session.run()
    files = [event["file"] for event in event_bus.published_events.select("window")]
    assert files == [str(source.path / "000.wav"), str(source.path / "001.wav")]


def test_open_alarm_stays_raised_without_new_event(replay, model, healthy, faulty, event_bus):
    span = model.alarm_rule.span
    events = replay(*[faulty] * span, session_options={"open_alarm": Verdict.ANOMALY})
    assert not {"alarm", "clear"} & set(events.types)
    assert (event_bus.state.alarm, event_bus.state.severity) == ("anomaly", "critical")
    events = replay(*[healthy] * span, session_options={"open_alarm": Verdict.ANOMALY})
    assert events.types.count("clear") == 1


def test_window_event_carries_scored_window_outside_json(replay, event_bus, healthy):
    typed_events = []
    event_bus.sinks.append(lambda event, state: typed_events.append(event))
    events = replay(healthy)
    (event,) = (event for event in typed_events if isinstance(event, WindowEvent))
    assert event.scored.spectrum_db.ndim == 1
    assert "spectrum_db" not in json.dumps(events)


def test_changed_model_is_reloaded_without_losing_state(
    open_replay, run_until, event_bus, model, model_copy_path, faulty
):
    count = model.alarm_rule.needed + 8
    steps = open_replay(*[faulty] * count).iterate_steps()
    run_until(steps, "alarm")
    model_copy_path.write_bytes(b"half-copied")
    assert run_until(steps, "problem")["part"] == "model"
    model_copy_path.unlink()
    model.calibrate(false_alarm_rate=0.02).save(model_copy_path)
    assert run_until(steps, "watching", 2)["false_alarm_rate"] == 0.02
    list(steps)

    events = event_bus.published_events
    assert [event["start"] / CLIP_SECONDS for event in events.select("window")] == [*range(count)]
    assert [events.types.count(name) for name in ("alarm", "clear", "recovered")] == [1, 0, 1]
    assert event_bus.state.running_seconds == count * CLIP_SECONDS


def test_reloaded_model_may_have_another_window_length(
    open_replay, run_until, event_bus, healthy_directory, model_copy_path, healthy
):
    steps = open_replay(*[healthy] * 6).iterate_steps()
    run_until(steps, "window")
    oddhum.fit(sorted(healthy_directory.iterdir())[:4], window=1).save(model_copy_path)
    list(steps)
    last = event_bus.published_events.select("window")[-1]
    assert (last["start"], last["end"]) == pytest.approx((6 * CLIP_SECONDS - 1, 6 * CLIP_SECONDS))


def test_healthy_clip_predates_fault(replay, model, healthy, faulty, tmp_path):
    path, span = tmp_path / "healthy.wav", model.alarm_rule.span
    replay(*[healthy] * (span - 1), faulty, healthy_clip_path=path)
    assert not path.exists()
    replay(*[healthy] * span, faulty, healthy_clip_path=path)
    assert np.array_equal(soundfile.read(path, dtype="int16")[0], healthy)


@pytest.mark.usefixtures("open_session")
def test_python_watch_yields_events_with_recording_times(model, model_copy_path, faulty, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    needed, stop_event = model.alarm_rule.needed, threading.Event()
    soundfile.write(inbox / "20260301T120000Z.wav", np.tile(faulty, needed), SAMPLE_RATE)
    events = {}
    for event in oddhum.watch(model_copy_path, folder=inbox, name="pump", stop_event=stop_event):
        events[event["event"]] = event
        if event["event"] == "alarm":
            stop_event.set()

    assert events["stop"]["name"] == "pump"
    alarm, start = events["alarm"], datetime(2026, 3, 1, 12, tzinfo=UTC)
    times = [start + timedelta(seconds=index * CLIP_SECONDS) for index in range(needed)]
    assert datetime.fromisoformat(alarm["recorded_at"]) == times[-1]
    assert events["window"]["recorded_at"] == alarm["recorded_at"]
    assert f"{times[-1]:%Y%m%dT%H%M%S}" in alarm["audio"]
    saved = model.extract_sources(find_sources(alarm["audio"]))
    assert [window.recorded_at for window in saved] == times


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give one source"),
        ({"microphone": 0, "folder": "."}, "give one source"),
        ({"folder": "missing"}, "no folder"),
        ({"folder": ".", "record": "."}, "choose another"),
        ({"folder": ".", "window": 2}, "go with --learn"),
        ({"folder": ".", "channel": "all"}, "go with --learn"),
        ({"folder": ".", "learn": "soon"}, "such as 90s"),
        ({"folder": ".", "max_stop": -1}, "such as 90s"),
    ],
)
def test_invalid_option_error(model_copy_path, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(oddhum.InputError, match=message):
        oddhum.watch(model_copy_path, **options)
