import shutil

import numpy as np
import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE

import oddhum
from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import read_samples
from oddhum.audio.samples import convert_to_float32
from oddhum.audio.windows import Window
from oddhum.monitor.clip_store import ClipStore
from oddhum.monitor.clips import Clip
from oddhum.monitor.config import DirectoryConfig
from oddhum.monitor.events import Component


def create_clip(samples):
    return Clip.from_window(Window("test", 0, convert_to_float32(samples)[None], SAMPLE_RATE))


def list_wav_names(directory):
    return sorted(path.name for path in directory.rglob("*.wav"))


def test_clip_encoding_is_lossless_and_compact(tmp_path, healthy, healthy_clip):
    for samples in healthy, healthy_clip, healthy_clip * 1e20:
        (path := tmp_path / "clip.wav").write_bytes(create_clip(samples).content)
        assert np.array_equal(read_samples(path, ReadOptions())[0][0], convert_to_float32(samples))
        assert path.stat().st_size < samples.nbytes + 300


@pytest.mark.parametrize(("channel", "has_time_column"), [("Acc*", True), ("3,1", False)])
def test_model_of_table_columns_reads_its_saved_clips(
    open_session, run_until, event_bus, tmp_path, channel, has_time_column
):
    rng, sample_rate, sample_count = np.random.default_rng(0), 200, 256
    (inbox := tmp_path / "inbox").mkdir()
    for index in range(24):
        columns = {"time": np.arange(sample_count) / sample_rate} if has_time_column else {}
        for name in "Mic", "Acc X", "Acc Y", "Acc Z":
            columns[name] = 981 + 50 * rng.standard_normal(sample_count)
        table = np.transpose(list(columns.values()))
        np.savetxt(
            inbox / f"rec{index}.csv", table, "%.4f", ",", header=",".join(columns), comments=""
        )
    paths = [inbox / f"rec{index}.csv" for index in range(24)]
    model = oddhum.fit(paths, channel=channel, sample_rate=None if has_time_column else sample_rate)
    model.save(path := tmp_path / "table.oddhum")

    directory = tmp_path / "recorded"
    session = open_session(DirectoryConfig(inbox), model_path=path, record_directory=directory)
    run_until(session.iterate_steps(), "window", len(paths))
    expected = pytest.approx([row.score for row in model.score(paths)])
    assert [event["score"] for event in event_bus.published_events.select("window")] == expected
    assert [row.score for row in model.score(directory)] == expected


def test_eviction_deletes_oldest_clips_only(event_bus, tmp_path, healthy):
    (tmp_path / "0-other.wav").write_bytes(bytes(10**6))
    clips = [create_clip(healthy) for _ in range(5)]
    for index, clip in enumerate(clips):
        restarted = ClipStore(tmp_path, 3.5 * healthy.nbytes, event_bus, Component.ALARM_AUDIO)
        restarted.save_clip(clip, f"alarm {index}")
    assert list_wav_names(tmp_path) == ["0-other.wav", *(clip.name for clip in clips[2:])]
    assert not (tmp_path / "alarm 0").exists()


def test_recording_pauses_at_size_limit(event_bus, tmp_path, healthy):
    store = ClipStore(tmp_path, 2.5 * healthy.nbytes, event_bus, Component.RECORD, evicts=False)
    clips = [create_clip(healthy) for _ in range(5)]
    for clip in clips[:4]:
        store.save_clip(clip)
    assert list_wav_names(tmp_path) == [clip.name for clip in clips[:2]]
    (tmp_path / clips[1].name).unlink()
    store.save_clip(clips[4])
    event_bus.deliver()
    assert list_wav_names(tmp_path) == [clips[0].name, clips[4].name]
    assert event_bus.published_events.types == ["problem", "recovered"]


def test_fit_rejects_recorded_fault(replay, model, healthy_windows, faulty, tmp_path):
    directory = tmp_path / "recorded"
    replay(*healthy_windows * 2, *[faulty] * model.alarm_rule.needed, record_directory=directory)
    with pytest.raises(oddhum.InputError, match="as faulty"):
        oddhum.fit(directory)
    shutil.rmtree(directory / "anomaly")
    assert "anomaly" not in [row.verdict for row in model.score(directory)]
    assert oddhum.fit(directory).extractor.window_seconds == CLIP_SECONDS
