"""The same sound gets the same verdict, however it was saved."""

import os
import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips, write_clips
from scipy.signal import resample_poly

import oddhum


def get_healthy_score(model, audio, **options):
    [row] = model.score(audio, **options)
    assert row.verdict == "healthy", row
    return row.score


@pytest.fixture(scope="module")
def pcm(healthy_clip):
    return np.round(healthy_clip * 32768).astype(np.int16)


@pytest.fixture(scope="module")
def expected(model, pcm):
    return get_healthy_score(model, pcm, sample_rate=SAMPLE_RATE)


@pytest.mark.parametrize(
    ("name", "container", "subtype"),
    [
        *(("a.wav", "WAV", kind) for kind in ("PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        ("A.WAV", "WAVEX", "PCM_24"),
        ("a.wav", "RF64", "PCM_16"),
        ("pompe à eau [泵].flac", "FLAC", "PCM_16"),
        ("a.aiff", "AIFF", "PCM_24"),
    ],
)
def test_lossless_formats_score_identically(
    model, pcm, expected, tmp_path, name, container, subtype
):
    with soundfile.SoundFile(
        tmp_path / name, "w", SAMPLE_RATE, 1, subtype, format=container
    ) as file:
        file.title, file.comment = "pump 3", "metadata " * 50
        file.write(pcm / 32768)
    assert get_healthy_score(model, tmp_path) == pytest.approx(expected, abs=1e-3)


def test_undecodable_file_name_is_read(model, pcm, expected, tmp_path):
    soundfile.write(tmp_path / "a.wav", pcm, SAMPLE_RATE)
    try:
        (tmp_path / "a.wav").rename(tmp_path / os.fsdecode(b"caf\xe9.wav"))
    except OSError, UnicodeError:
        pytest.skip("this file system takes only valid text")
    assert get_healthy_score(model, tmp_path) == expected


@pytest.mark.parametrize("size", [0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF])
def test_wav_of_unknown_size_is_read(model, pcm, expected, tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", pcm, SAMPLE_RATE)
    data, unknown = path.read_bytes(), struct.pack("<I", size)
    path.write_bytes(data[:4] + unknown + data[8:40] + unknown + data[44:])
    assert get_healthy_score(model, path) == expected


def write_m4a(path, samples):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=SAMPLE_RATE, layout="mono", bit_rate=24_000)
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate = SAMPLE_RATE
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            container.mux(packet)


@pytest.mark.parametrize("name", ["8-bit", "OGG", "MP3", "M4A"])
def test_lossy_encoding_is_named_when_flagged(model, tmp_path, name):
    [faulty] = simulate_clips(1, seed=2, fault="unbalance")
    if name == "M4A":
        write_m4a(tmp_path / "a.m4a", faulty)
    elif name == "8-bit":
        soundfile.write(tmp_path / "a.wav", faulty, SAMPLE_RATE, "PCM_U8")
    else:
        soundfile.write(tmp_path / f"a.{name.lower()}", faulty, SAMPLE_RATE)
    row = model.score(tmp_path)[0]
    assert row.verdict == "anomaly"
    assert "new rhythm at 29 Hz" in row.reason
    assert f"{name} encoding changes the sound" in row.reason


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000, 96_000])
def test_higher_sample_rate_scores_alike(model, pcm, expected, rate):
    higher = soxr.resample(pcm / 32768, SAMPLE_RATE, rate)
    assert get_healthy_score(model, higher, sample_rate=rate) == pytest.approx(expected, abs=0.1)


def test_resampler_roll_off_is_healthy(model, pcm):
    get_healthy_score(model, resample_poly(pcm / 32768, 3, 1), sample_rate=48_000)


@pytest.mark.parametrize(("fitted", "other"), [(44_100, 48_000), (48_000, 44_100)])
def test_44_and_48_khz_are_interchangeable(fitted, other):
    *healthy, new = simulate_clips(21, seed=0, sample_rate=fitted, seconds=2)
    model = oddhum.fit(healthy, sample_rate=fitted)
    converted = get_healthy_score(model, soxr.resample(new, fitted, other), sample_rate=other)
    assert converted == pytest.approx(get_healthy_score(model, new, sample_rate=fitted), abs=0.2)


def test_mixed_rates_and_durations_are_fitted(tmp_path, healthy_clip):
    clips = simulate_clips(24, seed=0, seconds=CLIP_SECONDS + 0.1)
    write_clips(
        tmp_path,
        [clip[: round((CLIP_SECONDS - 0.1) * SAMPLE_RATE)] for clip in clips[:4]],
        prefix="a",
    )
    write_clips(tmp_path, [clip[: CLIP_SECONDS * SAMPLE_RATE] for clip in clips[4:14]], prefix="b")
    write_clips(tmp_path, [soxr.resample(c, SAMPLE_RATE, 48_000) for c in clips[14:]], 48_000, "c")
    for method in "signature", "baseline":
        model = oddhum.fit(tmp_path, method=method)
        assert (model.extractor.sample_rate, model.extractor.window_seconds, model.left_out) == (
            SAMPLE_RATE,
            CLIP_SECONDS,
            (),
        )
        assert len(model.reference_set) + len(model.suspects) == 24
        get_healthy_score(
            model, healthy_clip[: round(0.92 * len(healthy_clip))], sample_rate=SAMPLE_RATE
        )


@pytest.mark.parametrize("channels", [2, 8])
def test_channel_is_stored_and_mono_is_accepted(tmp_path, healthy_clip, channels):
    def embed_in_noise(clip):
        table = np.random.default_rng(0).uniform(-0.5, 0.5, (len(clip), channels))
        table[:, 1] = clip
        return table

    directory = write_clips(tmp_path / "in", map(embed_in_noise, simulate_clips(20, seed=0)))
    oddhum.fit(directory, channel=1).save(tmp_path / "model")
    model = oddhum.load(tmp_path / "model")
    mono = get_healthy_score(model, healthy_clip, sample_rate=SAMPLE_RATE)
    assert (
        get_healthy_score(
            model, np.asfortranarray(embed_in_noise(healthy_clip)), sample_rate=SAMPLE_RATE
        )
        == mono
    )


def test_offset_and_leading_zeros_are_ignored(model, pcm, expected):
    samples, zeros = pcm / 32768, np.zeros(SAMPLE_RATE // 10)
    assert get_healthy_score(model, samples + 0.3, sample_rate=SAMPLE_RATE) == pytest.approx(
        expected, abs=0.01
    )
    for late in np.append(zeros, samples), np.append(zeros, samples + 0.3):
        first, last = model.score(late, sample_rate=SAMPLE_RATE)
        assert (first.verdict, first.reason) == ("healthy", "")
        assert last.score == pytest.approx(expected, abs=0.01)


def test_read_only_arrays_of_any_dtype_score_identically(model, pcm, expected):
    for array in (
        pcm / 32768,
        np.float32(pcm / 32768),
        pcm.astype(np.int32) << 16,
        pcm.astype(">i2"),
    ):
        array.flags.writeable = False
        assert get_healthy_score(model, array, sample_rate=SAMPLE_RATE) == expected


@pytest.mark.parametrize("method", ["signature", "nncp", "nmf", "baseline"])
def test_rows_are_independent_of_batch_order_and_saving(healthy_directory, tmp_path, method):
    model = oddhum.fit(healthy_directory, method=method)
    model.save(tmp_path / "model")
    clips = simulate_clips(3, seed=1, transient_probability=1) + simulate_clips(
        3, seed=1, fault="whine"
    )

    def list_results(model, clips):
        rows = model.score(clips, sample_rate=SAMPLE_RATE)
        return [(row.score, row.p_value, row.verdict, row.reason) for row in rows]

    together = list_results(model, clips)
    assert list_results(oddhum.load(tmp_path / "model"), clips[::-1]) == together[::-1]
    assert [list_results(model, [sound])[0] for sound in clips] == together
    joined = model.score(np.concatenate(clips), sample_rate=SAMPLE_RATE)
    assert [row.score for row in joined] == [score for score, *_ in together]


def test_hour_long_file_is_scored_in_bounded_memory(tmp_path):
    rng = np.random.default_rng(0)
    for name in "learn.wav", "check.wav":
        with soundfile.SoundFile(tmp_path / name, "w", 8_000, 1) as file:
            for _ in range(60):
                file.write(rng.normal(0, 0.05, 60 * 8_000))
    model = oddhum.fit(tmp_path / "learn.wav")
    assert (model.extractor.window_seconds, len(model.reference_set) + len(model.suspects)) == (
        10,
        360,
    )

    tracemalloc.start()
    rows = model.score(tmp_path / "check.wav")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [row.start for row in rows] == list(range(0, 3600, 10))
    assert sum(row.verdict != "healthy" for row in rows) < 12
    assert peak < 30e6 + 3e6 * os.cpu_count()  # the hour is 115 MB of floats
