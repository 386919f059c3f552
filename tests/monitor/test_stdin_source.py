import io
import struct
from dataclasses import asdict

import numpy as np
import pytest
import soundfile
from helpers import CLIP_SECONDS, SAMPLE_RATE

import oddhum


def encode_samples(samples, subtype="PCM_16", container="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples / 2**15, SAMPLE_RATE, subtype, format=container)
    return buffer.getvalue()


def get_scores(events):
    return [event["score"] for event in events.select("window")]


def compute_scores(model, samples, sample_rate=SAMPLE_RATE):
    return pytest.approx([row.score for row in model.score(samples, sample_rate=sample_rate)])


def test_raw_samples_give_same_rows_as_score(replay, model, healthy_windows, faulty):
    samples = np.hstack([*healthy_windows[:3], faulty, healthy_windows[3][:SAMPLE_RATE]])
    events = replay(samples, b"\1")  # half a sample
    assert events.types == ["watching", *["window"] * 5, "stop"]
    rows = model.score(samples, sample_rate=SAMPLE_RATE)
    for event, row in zip(events.select("window"), map(asdict, rows), strict=True):
        assert {name: event[name] for name in row} == pytest.approx(row | {"file": "stdin"})


def test_other_sample_rate_is_resampled(replay, model, healthy):
    samples, sample_rate = healthy.repeat(2), 2 * SAMPLE_RATE
    events = replay(samples, sample_rate=sample_rate)
    assert get_scores(events) == compute_scores(model, samples, sample_rate)


@pytest.mark.parametrize(
    ("subtype", "container", "channel_count", "sample_rate"),
    [
        ("PCM_16", "WAV", 1, None),
        ("PCM_16", "WAV", 2, 48_000),  # the header overrides the option
        ("PCM_24", "WAVEX", 3, None),
        ("FLOAT", "WAV", 2, None),
        ("PCM_32", "RF64", 1, None),
    ],
)
def test_wav_header_determines_format(
    replay, model, healthy_windows, subtype, container, channel_count, sample_rate
):
    samples = np.hstack(healthy_windows[:2])
    frames = np.stack([samples, *[samples[::-1]] * (channel_count - 1)], axis=1)
    events = replay(encode_samples(frames, subtype, container), sample_rate=sample_rate)
    assert get_scores(events) == compute_scores(model, samples)


@pytest.mark.parametrize("declared_size", [0, 1001, 20_000, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_wav_with_wrong_size_is_read_to_end(replay, model, healthy_windows, declared_size):
    samples = np.hstack(healthy_windows[:2])
    content = encode_samples(samples)
    events = replay(content[:40], struct.pack("<I", declared_size), content[44:])
    assert get_scores(events) == compute_scores(model, samples)


def test_trailing_metadata_and_second_header_are_not_samples(replay, model, healthy_windows):
    samples = np.hstack(healthy_windows[:2])
    first, second = map(encode_samples, np.split(samples, [12_345]))
    metadata = b"LIST" + struct.pack("<I", 501) + bytes(502)
    events = replay(first, metadata, second, metadata)
    assert get_scores(events) == compute_scores(model, samples)


def test_wav_stream_supplies_several_channels(replay, healthy_windows, tmp_path):
    frames = np.stack([np.hstack(healthy_windows), np.hstack(healthy_windows[::-1])], axis=1)
    path = tmp_path / "stereo.oddhum"
    options = {"learn_seconds": 10 * CLIP_SECONDS, "window_seconds": CLIP_SECONDS}
    events = replay(encode_samples(frames), model_path=path, channel="all", **options)
    model = oddhum.load(path)
    assert model.extractor.channel_names == ("0", "1")
    assert get_scores(events) == compute_scores(model, frames[-2 * CLIP_SECONDS * SAMPLE_RATE :])
    with pytest.raises(oddhum.InputError, match="channel"):
        replay(healthy_windows[0], model_path=path)


@pytest.mark.parametrize("container", ["FLAC", "AIFF"])
def test_other_container_error(replay, healthy, container):
    with pytest.raises(oddhum.InputError, match=f"takes WAV or raw samples, got {container}"):
        replay(encode_samples(healthy, container=container))


@pytest.mark.parametrize(
    ("sample_rate", "message"), [(None, "--rate"), (8000, "record at 16000 Hz"), (5, "5 Hz")]
)
def test_invalid_sample_rate_error(replay, sample_rate, message):
    with pytest.raises(oddhum.InputError, match=message):
        replay(b"", sample_rate=sample_rate)
