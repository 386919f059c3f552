import numpy as np
import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE, write_clips

import oddhum
from oddhum.model.summary import summarize_model
from oddhum.monitor.config import DirectoryConfig

LEARN_OPTIONS = frozendict(learn_seconds=10 * CLIP_SECONDS, window_seconds=CLIP_SECONDS)


@pytest.fixture
def model_copy_path(tmp_path):
    """A model file that does not exist yet."""
    return tmp_path / "new.oddhum"


def test_training_then_scoring_loses_no_window(
    replay, model_copy_path, healthy_windows, faulty, tmp_path
):
    windows, directory = healthy_windows[:10], tmp_path / "recorded"
    events = replay(faulty * 0, *windows, faulty, record_directory=directory, **LEARN_OPTIONS)

    assert "left out: " in events.select("learning")[1]["message"]
    assert events.select("learning")[-1]["heard_seconds"] == 10 * CLIP_SECONDS
    (watching,), (window,) = events.select("watching"), events.select("window")
    assert watching["provisional"] is window["provisional"] is True
    assert (window["start"], window["verdict"]) == (11 * CLIP_SECONDS, "anomaly")
    (expected_row,) = oddhum.load(model_copy_path).score(faulty, sample_rate=SAMPLE_RATE)
    assert window["score"] == pytest.approx(expected_row.score)

    paths = sorted(directory.iterdir())
    assert len(paths) == 11
    fitted = oddhum.fit(np.hstack(windows), sample_rate=SAMPLE_RATE, window=CLIP_SECONDS)
    expected = summarize_model(fitted)
    assert summarize_model(oddhum.load(model_copy_path)) == expected
    assert summarize_model(oddhum.fit(paths[:10])) == expected


def test_stops_are_learned_and_recorded(replay, healthy_windows, stopped_windows, tmp_path):
    training = *healthy_windows[:3], *stopped_windows[:9], *healthy_windows[3:]
    directory = tmp_path / "recorded"
    events = replay(*training, *stopped_windows[9:], record_directory=directory, **LEARN_OPTIONS)
    assert any("extended" in event["message"] for event in events.select("learning"))
    assert [event["verdict"] for event in events.select("window")[-3:]] == ["stopped"] * 3
    assert len(oddhum.fit(directory).stopped_set) == len(stopped_windows)


def test_existing_model_is_used_and_not_replaced(replay, model_copy_path, model, healthy_windows):
    model.save(model_copy_path)
    content = model_copy_path.read_bytes()
    assert len(replay(*healthy_windows, **LEARN_OPTIONS).select("window")) == len(healthy_windows)
    assert model_copy_path.read_bytes() == content


def test_model_created_during_training_is_not_replaced(
    open_replay, run_until, model_copy_path, healthy_windows
):
    steps = open_replay(*healthy_windows, **LEARN_OPTIONS).iterate_steps()
    run_until(steps, "learning", 3)
    model_copy_path.write_bytes(b"another model")
    with pytest.raises(oddhum.InputError, match="appeared"):
        list(steps)
    assert model_copy_path.read_bytes() == b"another model"


def test_insufficient_input_saves_no_model(replay, event_bus, model_copy_path, healthy_windows):
    with pytest.raises(oddhum.InputError, match="80 s or more") as error:
        replay(*healthy_windows, learn_seconds=60)
    assert event_bus.published_events.select("stop")[0]["error"] == str(error.value)
    with pytest.raises(oddhum.InputError, match="ended after 36 usable seconds"):
        replay(*healthy_windows[:9], **LEARN_OPTIONS)
    assert not model_copy_path.exists()


def test_interrupted_training_restarts_from_first_file(
    open_session, run_until, model_copy_path, healthy_windows, tmp_path
):
    source = DirectoryConfig(write_clips(tmp_path / "inbox", healthy_windows[:9]))
    steps = open_session(source, learn_seconds=40).iterate_steps()
    run_until(steps, "learning", 10)
    steps.close()
    assert not model_copy_path.exists()

    write_clips(source.path, healthy_windows[9:11], prefix="later")
    steps = open_session(source, learn_seconds=40).iterate_steps()
    assert run_until(steps, "window")["file"].endswith("later001.wav")
    assert oddhum.load(model_copy_path).extractor.window_seconds == CLIP_SECONDS
    assert len((tmp_path / "state" / "judged.txt").read_text().split()) == 10


def test_fault_labeled_files_error(open_session, model_copy_path, healthy_windows, tmp_path):
    source = DirectoryConfig(write_clips(tmp_path / "inbox", healthy_windows, prefix="anomaly_"))
    with pytest.raises(oddhum.InputError, match="as faulty"):
        open_session(source, **LEARN_OPTIONS).run()
    assert not model_copy_path.exists()
