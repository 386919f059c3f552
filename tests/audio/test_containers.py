import contextlib
import io
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from audio_files import encode_ffmpeg, encode_soundfile, read_recording

from oddhum import InputError
from oddhum.audio.recording import is_header_final

SECONDS = 4
TIME = np.arange(SECONDS * 16_000) / 16_000
SAMPLES = 0.3 * np.sin(2 * np.pi * 440 * TIME) + np.random.default_rng(0).normal(0, 0.01, len(TIME))
ENCODERS = {
    "alac": lambda: encode_ffmpeg(SAMPLES, "ipod", "alac"),
    "m4a": lambda: encode_ffmpeg(SAMPLES, "ipod", "aac"),
    "adts": lambda: encode_ffmpeg(SAMPLES, "adts", "aac"),
    "webm": lambda: encode_ffmpeg(SAMPLES, "webm", "libopus"),
    "live_webm": lambda: encode_ffmpeg(SAMPLES, "webm", "libopus", options={"live": "1"}),
    "ogg_flac": lambda: encode_ffmpeg(SAMPLES, "ogg", "flac"),
    "vorbis": lambda: encode_soundfile(SAMPLES, "OGG", "VORBIS"),
    "opus": lambda: encode_soundfile(SAMPLES, "OGG", "OPUS"),
    "mp3": lambda: encode_soundfile(SAMPLES, "MP3", "MPEG_LAYER_III"),
    "tagged_mp3": lambda: encode_ffmpeg(SAMPLES, "mp3", "mp3", tags={"title": "x" * 5000}),
    "bare_mp3": lambda: encode_ffmpeg(
        SAMPLES, "mp3", "mp3", options={"write_xing": "0", "id3v2_version": "0"}
    ),
    "adpcm": lambda: encode_soundfile(SAMPLES, "WAV", "IMA_ADPCM"),
    "ulaw": lambda: encode_soundfile(SAMPLES, "WAV", "ULAW"),
    **{
        name.lower(): lambda name=name: encode_soundfile(SAMPLES, name)
        for name in ("WAV", "RF64", "W64", "AIFF", "CAF", "AU", "FLAC")
    },
}
WITHOUT_DECLARED_LENGTH = {"adts", "live_webm", "bare_mp3"}


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".csv"])
def test_format_is_detected_by_content(write_file, capfd, name, suffix):
    recording, [samples] = read_recording(write_file(ENCODERS[name](), f"recording{suffix}"))
    seconds = len(samples) / recording.sample_rate
    assert SECONDS - 0.01 <= seconds <= SECONDS + 0.15  # encoders pad
    assert recording.seconds == pytest.approx(seconds, abs=0.15)
    assert np.abs(np.fft.rfft(samples)).argmax() / seconds == pytest.approx(440, abs=1)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", sorted(ENCODERS.keys() - WITHOUT_DECLARED_LENGTH))
def test_truncated_file_error(write_file, capfd, name):
    content = ENCODERS[name]()
    with pytest.raises(InputError, match="truncated"):
        read_recording(write_file(content[: len(content) * 3 // 4]))
    assert capfd.readouterr().err == ""


def test_huge_channel_count_error(write_file):
    content = bytearray(ENCODERS["caf"]())
    content[44:48] = (2**31 - 1).to_bytes(4)
    with pytest.raises(InputError, match=r"limit is 64|corrupt"):
        read_recording(write_file(content))


def test_flac_of_unknown_length(write_file):
    content = bytearray(ENCODERS["flac"]())
    content[21] &= 0xF0
    content[22:42] = bytes(20)
    path = write_file(content)
    recording, [samples] = read_recording(path)
    np.testing.assert_allclose(samples, SAMPLES, atol=2**-15)
    assert recording.seconds == SECONDS
    assert not is_header_final(path)


@pytest.mark.parametrize("name", ["vorbis", "tagged_mp3", "mp3"])
def test_concatenated_streams_are_read_to_the_end(write_file, name):
    recording, [samples] = read_recording(write_file(ENCODERS[name]() + ENCODERS[name]()))
    assert len(samples) / recording.sample_rate == pytest.approx(2 * SECONDS, abs=0.3)


def encode_table(name):
    buffer = io.BytesIO()
    table = np.column_stack([TIME, SAMPLES])[:300]
    if name == "mat_hdf5":
        return (Path(__file__).parent / "data" / "simulated_v73.mat").read_bytes()
    if name == "mat":
        scipy.io.savemat(buffer, {"data": table}, do_compression=True)
    elif name == "npy":
        np.save(buffer, table)
    else:
        np.savetxt(buffer, table, "%.7f", ",", header="time,x")
    return buffer.getvalue()


@pytest.mark.parametrize("name", [*ENCODERS, "mat", "mat_hdf5", "npy", "csv"])
def test_corrupt_file_raises_only_input_error(write_file, capfd, name):
    original = ENCODERS[name]() if name in ENCODERS else encode_table(name)
    rng = np.random.default_rng(0)
    for _ in range(15):
        content = np.frombuffer(original, np.uint8).copy()
        content[rng.integers(0, rng.choice([60, 300, len(content)]), 3)] = rng.integers(0, 256, 3)
        length = rng.choice([rng.integers(1, 200), rng.integers(1, len(content)), len(content)])
        with contextlib.suppress(InputError):
            read_recording(write_file(content[:length].tobytes()), sample_rate=1000)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        ("pump 3, Tuesday\n" * 100, "not audio"),
        ("#EXTM3U\nother.wav\n", "not audio"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not audio"),
        ("x\n1.5\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unsupported_content_error(write_file, content, message):
    with pytest.raises(InputError, match=message):
        read_recording(write_file(content))
