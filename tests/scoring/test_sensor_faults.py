import numpy as np
import pytest
from helpers import SAMPLE_RATE

from oddhum.audio.quality import CleanSignal, check_sensor
from oddhum.audio.windows import Window


def score_clip(model, samples):
    [row] = model.score(samples.astype(np.float32), sample_rate=SAMPLE_RATE)
    return row


def check_samples(samples, sample_rate):
    window = Window("clip", 0.0, np.atleast_2d(samples).astype(np.float32), sample_rate)
    return check_sensor(window, window.end)


@pytest.mark.parametrize("milliseconds", [50, 400, 2000])
def test_dropout_is_named(model, healthy_clip, milliseconds):
    samples = healthy_clip.copy()
    samples[SAMPLE_RATE : SAMPLE_RATE + milliseconds * SAMPLE_RATE // 1000] = 0
    row = score_clip(model, samples)
    assert row.verdict == "unusable"
    assert row.reason.startswith(f"digital dropout: {milliseconds:,} ms of zeros from 1.00 s")


def test_dropout_is_found_at_any_position_in_any_channel():
    rng = np.random.default_rng(0)
    for start in rng.integers(100, 40_000, 50):
        samples = rng.standard_normal((2, 44_100))
        samples[start % 2, start : start + 2205] = 0
        assert "dropout" in check_samples(samples, 44_100).reason


@pytest.mark.parametrize("size", [64, 480, 4096, 12_000])
@pytest.mark.parametrize("start", [0, SAMPLE_RATE // 4])
def test_repeated_buffer_is_named(model, healthy_clip, size, start):
    samples = (healthy_clip * 2**15).round() / 2**15
    samples[start:] = np.resize(samples[start : start + size], len(samples) - start)
    row = score_clip(model, samples)
    assert row.verdict == "unusable"
    assert f"repeats one buffer of {size:,} samples" in row.reason


@pytest.mark.parametrize("amplitude", [-0.1, 0.6])
@pytest.mark.parametrize("decay_seconds", [0.02, 0.1, 0.5])
def test_settling_offset_is_removed_and_named(model, healthy_clip, amplitude, decay_seconds):
    offset = amplitude * np.exp(-np.arange(len(healthy_clip)) / SAMPLE_RATE / decay_seconds)
    row = score_clip(model, healthy_clip + offset)
    assert row.verdict == "healthy"
    assert row.reason.startswith("sensor: an offset that settles")
    assert row.score == pytest.approx(score_clip(model, healthy_clip).score, abs=0.3)


@pytest.mark.parametrize("rms_steps", [0.3, 0.6, 3])
@pytest.mark.parametrize("offset", [0, 1000])
def test_coarsely_quantized_accelerometer_has_no_fault(rms_steps, offset):
    rng, times = np.random.default_rng(0), np.arange(500) / 50
    for _ in range(200):
        vibration = np.sin(2 * np.pi * rng.uniform(0.5, 24) * times + rng.uniform(0, 7))
        samples = (offset + rms_steps * (vibration + rng.normal(0, 0.7, len(times)))).round()
        result = check_samples(samples, 50)
        assert isinstance(result, CleanSignal), result.reason
        assert not result.correction
