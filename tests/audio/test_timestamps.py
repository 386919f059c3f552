import struct
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_files import encode_ffmpeg, encode_soundfile, read_recording

from oddhum.audio.options import ReadOptions
from oddhum.audio.timestamps import parse_path_timestamp
from oddhum.audio.windows import read_windows

SAMPLES = np.random.default_rng(0).normal(0, 0.1, 40_000)
EXPECTED = datetime.fromisoformat("2027-01-05T18:30:07+02:00")


@pytest.fixture(autouse=True)
def set_local_time_zone(monkeypatch):
    """Two hours east of UTC."""
    monkeypatch.setenv("TZ", "EET-2")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    "name",
    [
        "pump_2027-01-05T18-30-07.wav",
        "20270105_183007.WAV",
        "20270105183007.wav",
        "sample_20270105_183007_0013.flac",
        "20270105_183007-0100.wav",
        "S4A01234_20270105$183007.wav",
        "2027-01-05-birdnet-18:30:07.wav",
        "20270105_pump3_183007.wav",
        "2027-01-05_pump_12_18-30-07.wav",
        "Recording 2027-01-05 at 6.30.07 PM.m4a",
        "2027.01.05.18.30.07",
        "2027-01-05_18h30m07s.csv",
        "270105_183007.wav",
        "2027/01/05/183007.wav",
        "2027-01-05/pump/18-30-07.wav",
        "20270105T163007Z.wav",
        "20270105_163007_UTC.wav",
        "2027-01-05T11:30:07-05:00.wav",
        "20270105T220007+0530.wav",
        "20270105T170000.000Z-0000009-anomaly/20270105T163007.000Z-0000001.wav",
        "fan_1799166607.csv",
        "1799166607000.csv",
    ],
)
def test_parse_path_timestamp(name):
    assert parse_path_timestamp(Path(name)) == EXPECTED


@pytest.mark.parametrize(
    "name",
    [
        "normal_id_00_00000012.wav",
        "20271305_183007.wav",
        "20270105_0012.wav",
        "05-01-2027_18-30-07.wav",
        "2027-01-05T18-30-07/clip.wav",
        "2027-01-05/000123.wav",
    ],
)
def test_path_without_timestamp(name):
    assert parse_path_timestamp(Path(name)) is None


def test_each_window_has_its_own_time(write_file):
    path = write_file(encode_soundfile(SAMPLES), "20270105_183007.250.wav")
    windows = read_windows([path], seconds=1, options=ReadOptions())
    offsets = [(window.recorded_at - EXPECTED).total_seconds() for window in windows]
    assert offsets == [0.25, 1.25, 1.75]


def test_bwf_origination_time(write_file):
    bext = (bytes(320) + b"2027:01:0518-30-07").ljust(602, b"\0")
    content = encode_soundfile(SAMPLES)
    path = write_file(content[:12] + b"bext" + struct.pack("<I", 602) + bext + content[12:])
    assert read_recording(path)[0].recorded_at == EXPECTED


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg"])
def test_date_tag(tmp_path, name):
    with soundfile.SoundFile(tmp_path / name, "w", 16_000, 1) as file:
        file.date = "2027-01-05 18:30:07"
        file.write(SAMPLES)
    assert read_recording(tmp_path / name)[0].recorded_at == EXPECTED


@pytest.mark.parametrize(("container", "codec"), [("ipod", "aac"), ("webm", "libopus")])
def test_container_creation_time(write_file, container, codec):
    content = encode_ffmpeg(SAMPLES, container, codec, tags={"creation_time": EXPECTED.isoformat()})
    assert read_recording(write_file(content))[0].recorded_at == EXPECTED
