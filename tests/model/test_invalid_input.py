"""What cannot be judged or learned gets a message that names the cause."""

import numpy as np
import pytest
import soundfile
from helpers import SAMPLE_RATE, simulate_clips, write_clips

import oddhum
from oddhum import InputError


def write_audio(tmp_path, samples, name="a.wav", rate=SAMPLE_RATE, **options):
    soundfile.write(tmp_path / name, samples, rate, **options)
    return tmp_path / name


def assert_unscored(model, path, verdict, message):
    row = model.score(path)[-1]
    assert (row.verdict, row.score, row.p_value) == (verdict, None, None)
    assert message in row.reason


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.m4a"])
def test_non_audio_file_is_unusable(model, tmp_path, name):
    (tmp_path / name).touch()
    assert_unscored(model, tmp_path, "unusable", "empty")
    (tmp_path / name).write_text("pump 3, Tuesday\n" * 100)
    assert_unscored(model, tmp_path, "unusable", "not audio")


@pytest.mark.parametrize("container", ["WAV", "WAVEX", "RF64", "AIFF", "FLAC", "W64"])
def test_truncated_file_is_unusable(model, healthy_clip, tmp_path, container):
    path = write_audio(tmp_path, np.tile(healthy_clip, 2), format=container)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert_unscored(model, path, "unusable", "truncated")


@pytest.mark.parametrize(
    ("corrupt", "verdict", "message"),
    [
        (lambda clip: np.append(clip[1:], np.nan), "unusable", "NaN"),
        (lambda clip: np.append(clip[1:], -np.inf), "unusable", "infinite"),
        (lambda clip: clip * 1e30, "unusable", "huge"),
        (lambda clip: clip[: len(clip) // 2], "unusable", "lasts 2.00 s"),
        (lambda clip: np.clip(clip * 30, -1, 1), "unusable", "clipped"),
        (lambda clip: clip * 0, "silent", "microphone connected"),
        (lambda clip: clip * 0 + 0.25, "silent", "microphone connected"),
        (lambda clip: clip * (np.arange(len(clip)) < SAMPLE_RATE), "silent", "for 3.0 s"),
        (lambda clip: clip / 100, "silent", "dB quieter"),
    ],
)
def test_invalid_samples_are_unscored(model, healthy_clip, tmp_path, corrupt, verdict, message):
    assert_unscored(
        model, write_audio(tmp_path, corrupt(healthy_clip), subtype="FLOAT"), verdict, message
    )


def test_input_beyond_limits_is_unusable(model, healthy_clip, tmp_path):
    assert_unscored(
        model, write_audio(tmp_path, healthy_clip[::2], rate=8_000), "unusable", "too low"
    )
    assert_unscored(
        model, write_audio(tmp_path, healthy_clip, rate=768_000), "unusable", "384000 Hz"
    )
    assert_unscored(model, write_audio(tmp_path, np.zeros((9, 65))), "unusable", "limit is 64")


def test_invalid_file_does_not_affect_other_rows(model, healthy_clip, tmp_path):
    write_clips(tmp_path, [healthy_clip] * 3)
    (tmp_path / "001.wav").write_bytes(b"RIFF")
    rows = model.score([tmp_path, tmp_path / "gone.wav"])
    assert [row.verdict for row in rows] == ["healthy", "unusable", "healthy", "unusable"]


def test_fit_lists_rejected_windows(tmp_path):
    clips = simulate_clips(12, seed=0)
    corrupted = [clips[0], clips[1] / 100, clips[2] * 0, np.clip(clips[3] * 30, -1, 1)]
    write_clips(tmp_path, clips + corrupted)
    (tmp_path / "text.wav").write_text("hello")
    model = oddhum.fit(tmp_path)
    assert len(model.reference_set + model.suspect_set) == 12
    assert len(model.stopped_set) == 1
    causes = ["same sound", "no signal", "clipped", "not audio"]
    for row, cause in zip(model.left_out, causes, strict=True):
        assert cause in row.reason


def test_fit_refuses_when_most_is_unusable(tmp_path):
    write_clips(tmp_path, simulate_clips(9, seed=0))
    for index in range(10):
        (tmp_path / f"empty{index}.wav").touch()
    with pytest.raises(InputError, match=r"most of the input.*empty0\.wav"):
        oddhum.fit(tmp_path)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (3, {}, "too few healthy windows: 3"),
        (12, {"method": "nncp", "rank": 20}, "rank 20"),
        (12, {"method": "nncp", "rank": 0}, "integer of at least 1"),
        (12, {"method": "nmf", "rank": 65}, "at most that"),
        (12, {"method": "pca"}, "choose from"),
        (12, {"false_alarm_rate": 5}, "such as 0.01"),
        (12, {"false_alarm_rate": float("nan")}, "such as 0.01"),
        (12, {"window": 0.001}, "must last from"),
        (12, {"window": 1e9}, "must last from"),
        (12, {"window": float("nan")}, "must last from"),
        (12, {"window": 3}, "record 3 s or more"),
        (12, {"channel": -1}, "no channel -1"),
    ],
)
def test_invalid_parameters_raise(count, options, message):
    with pytest.raises(InputError, match=message):
        oddhum.fit(simulate_clips(count, seed=0, seconds=1), sample_rate=SAMPLE_RATE, **options)


def test_identical_clips_and_missing_channel_raise(healthy_clip):
    with pytest.raises(InputError, match="1 distinct.*same sound"):  # noqa: RUF043
        oddhum.fit([healthy_clip] * 20, sample_rate=SAMPLE_RATE)
    with pytest.raises(InputError, match="no channel 2"):
        oddhum.fit(np.stack([healthy_clip] * 2, axis=1), sample_rate=SAMPLE_RATE, channel=2)


@pytest.mark.parametrize(
    "name", ["abnormal/a.wav", "normal/anomaly_id_01_7.wav", "Anomalies/a.wav"]
)
def test_fault_labeled_paths_are_refused(model, healthy_clip, tmp_path, name):
    write_clips(tmp_path / "normal", simulate_clips(9, seed=0))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    write_audio(tmp_path, healthy_clip, name)
    for learn in oddhum.fit, model.update, lambda audio: model.calibrate(healthy=audio):
        for audio in tmp_path, tmp_path / name:
            with pytest.raises(InputError, match="labelled as faulty"):
                learn(audio)


def test_fault_labeled_parent_directory_is_refused(tmp_path):
    for run in range(2):
        write_clips(tmp_path / "abnormal" / f"day{run}", simulate_clips(5, seed=run))
    with pytest.raises(InputError, match="10 files labelled as faulty"):
        oddhum.fit(tmp_path / "abnormal")


@pytest.mark.parametrize(
    "names",
    [
        ["anomaly-detection/a", "anomaly-detection/b"],
        ["anomaly/healthy/a", "anomaly/healthy/b"],
        ["anomaly-free", "non-faulty"],
    ],
)
def test_names_without_fault_labels_are_accepted(tmp_path, names):
    directories = [
        write_clips(tmp_path / name, simulate_clips(5, seed=i)) for i, name in enumerate(names)
    ]
    model = oddhum.fit(directories)
    assert len(model.reference_set + model.suspect_set) == 10


def test_mistyped_paths_raise(model, healthy_directory, tmp_path):
    with pytest.raises(InputError, match=r"no such file or directory: .*typo"):
        oddhum.fit([healthy_directory, tmp_path / "typo"])
    with pytest.raises(InputError, match="is a directory"):
        model.save(tmp_path)
    with pytest.raises(InputError, match="the model comes first"):
        oddhum.load(healthy_directory / "000.wav")


def test_mostly_stopped_machine_is_fitted_on_running_windows():
    resting = [clip / 100 for clip in simulate_clips(31, seed=1)]
    model = oddhum.fit(simulate_clips(10, seed=0) + resting[1:], sample_rate=SAMPLE_RATE)
    assert len(model.reference_set + model.suspect_set) == 10
    assert model.score(resting[0], sample_rate=SAMPLE_RATE)[0].verdict == "stopped"
