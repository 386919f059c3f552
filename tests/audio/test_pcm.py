import io
import struct
import wave

import numpy as np
import pytest
import soundfile
from audio_files import encode_soundfile, read_recording

from oddhum import InputError
from oddhum.audio.decoders.clip_comment import format_clip_comment
from oddhum.audio.decoders.formats import detect_container
from oddhum.audio.decoders.pcm_headers import read_wav_header
from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import is_header_final, open_recording
from oddhum.audio.windows import DecodeFailure, read_windows

SAMPLES = np.random.default_rng(0).integers(-30_000, 30_000, (16_001, 3)) / 32_768
MONO_WAV = encode_soundfile(SAMPLES[:, 0])
DATA_SIZE = len(MONO_WAV) - 44


def encode_chunk(chunk_id, content):
    return chunk_id + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def declare_size(size):
    riff_size = struct.pack("<I", (size + 36) % 2**32)
    return MONO_WAV[:4] + riff_size + MONO_WAV[8:40] + struct.pack("<I", size) + MONO_WAV[44:]


@pytest.mark.parametrize(
    ("file_format", "subtype", "endian"),
    [
        (file_format, subtype, endian)
        for file_format, endian in [
            *((name, "FILE") for name in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "CAF", "AU")),
            ("WAV", "BIG"),
            ("AIFF", "LITTLE"),
            ("FLAC", "FILE"),
        ]
        for subtype in ("PCM_U8", "PCM_S8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
        if soundfile.check_format(file_format, subtype, endian)
        and (endian == "FILE" or subtype in ("PCM_16", "PCM_24" if endian == "BIG" else ""))
    ],
)
def test_samples_match_libsndfile(write_file, file_format, subtype, endian):
    path = write_file(encode_soundfile(SAMPLES * 0.7, file_format, subtype, endian=endian))
    recording, samples = read_recording(path)
    expected = soundfile.read(path, len(SAMPLES), dtype="float32")[0].T
    np.testing.assert_allclose(samples[:, : len(SAMPLES)], expected, atol=1e-7)
    assert samples.shape[1] - len(SAMPLES) <= 1  # libsndfile counts AIFF's pad byte as data
    assert recording.sample_rate == 16_000
    assert bool(recording.stream.lossy_encoding) == (subtype in ("PCM_U8", "PCM_S8", "ULAW"))
    assert is_header_final(path)


@pytest.mark.parametrize(
    "size",
    [0, 2, 8_000, DATA_SIZE + 1, DATA_SIZE + 44, 0x7FFF_FFFF, 0x8000_0000, 0xFFFF_FFFF],
)
def test_wrong_declared_size_reads_all_samples(write_file, size):
    path = write_file(declare_size(size))
    np.testing.assert_array_equal(read_recording(path)[1][0], SAMPLES[:, 0])
    assert not is_header_final(path)


def test_stale_aiff_size_reads_all_samples(write_file):
    content = encode_soundfile(SAMPLES[:4000, 0], "AIFF")
    content += (SAMPLES[4000:, 0] * 32_768).astype(">i2").tobytes()
    np.testing.assert_array_equal(read_recording(write_file(content))[1][0], SAMPLES[:, 0])


def test_size_wrapped_at_4_gib(write_file):
    path = write_file(MONO_WAV)
    with path.open("r+b") as file:  # sparse
        file.seek(len(MONO_WAV) + 2**32)
        file.write(encode_chunk(b"LIST", b"INFO" + bytes(100)))
    with open_recording(path, ReadOptions()) as recording:
        assert recording.stream.frame_count == len(SAMPLES) + 2**31


@pytest.mark.parametrize(
    "trailer",
    [
        encode_chunk(b"LIST", b"INFO" + encode_chunk(b"INAM", b"pump")),
        encode_chunk(b"iXML", b"x" * 100_001) + encode_chunk(b"id3 ", b"y" * 11),
        b"TAG" + b"x" * 125,
        bytes(500),
    ],
    ids=["list", "large", "id3v1", "padding"],
)
def test_trailing_metadata_is_not_read_as_samples(write_file, trailer):
    path = write_file(MONO_WAV + trailer)
    np.testing.assert_array_equal(read_recording(path)[1][0], SAMPLES[:, 0])
    assert is_header_final(path)


@pytest.mark.parametrize("metadata_chunk_count", [0, 500])
def test_truncated_file_yields_its_windows_and_then_a_failure(write_file, metadata_chunk_count):
    metadata = encode_chunk(b"note", b"x" * 301) * metadata_chunk_count
    path = write_file(MONO_WAV[:36] + metadata + MONO_WAV[36:-10_000])
    *windows, failure = read_windows([path], seconds=0.25, options=ReadOptions())
    assert [window.start for window in windows] == [0, 0.25]
    assert isinstance(failure, DecodeFailure)
    assert failure.start == 0.5
    assert "truncated" in failure.reason


def test_header_without_samples_error(write_file):
    with pytest.raises(InputError, match="no samples"):
        read_recording(write_file(declare_size(0)[:44]))


class SlowPipe:
    """Cannot seek, and returns at most three bytes per read."""

    def __init__(self, content):
        self.buffer = io.BytesIO(content)

    def read(self, size):
        return self.buffer.read(min(size, 3))


def test_read_wav_header_from_a_pipe():
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setparams((2, 3, 48_000, 0, "NONE", ""))
        writer.writeframes(b"\x00\x00\x40\xff\xff\xff")
    pipe = SlowPipe(buffer.getvalue())
    prefix = pipe.buffer.read(16)
    assert detect_container(prefix) == "WAV"
    header = read_wav_header(pipe, prefix)
    assert (header.sample_rate, header.channel_count, header.data_size) == (48_000, 2, 6)
    assert header.decode_frames(pipe.buffer.read()).tolist() == [[2**30, -256]]


def test_raw_pcm_is_no_container():
    for first_sample in range(-32_768, 32_768, 97):
        assert detect_container(struct.pack("<8h", first_sample, *range(7))) is None


@pytest.mark.parametrize(
    ("channel", "expected_names"),
    [("3,5", ("x", "y")), ("Acc*", ("x", "y")), ("y", ("y",))],
)
def test_saved_clip_keeps_its_selection(tmp_path, channel, expected_names):
    with soundfile.SoundFile(tmp_path / "clip.wav", "w", 200, 2, "FLOAT") as file:
        file.comment = format_clip_comment(["x", "y"], False, "")
        file.write(SAMPLES[:, :2] * 9)
    recording, samples = read_recording(tmp_path / "clip.wav", channel)
    assert recording.channel_names == expected_names
    assert not recording.stream.has_full_scale
    np.testing.assert_allclose(samples[-1], SAMPLES[:, 1] * 9)
