import os

import numpy as np
import pandas as pd
import pytest
from audio_files import encode_soundfile, read_recording

from oddhum import InputError
from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import is_header_final
from oddhum.audio.sources import find_sources
from oddhum.audio.windows import read_windows

PCM = np.random.default_rng(0).integers(-9000, 9000, (1000, 2), dtype=np.int16)
WAV = encode_soundfile(PCM)
TABLE = pd.DataFrame(PCM, columns=["x", "y"]).to_csv(index=False)
ANNOTATIONS = {
    "labels.csv": "0\n1\n0\n",
    "truth.csv": "0000.csv;1\n0001.csv;0\n",
    "out.csv": "file,start,end,score\narray 0,0,1,0.3\narray 1,0,1,0.2\n",
    "results/anomaly_score_fan_id_00.csv": "a,0.3\nb,0.1\n",
    "notes.txt": "pump 3 was serviced on 5 January\n" * 50,
}


def test_directory_scan_skips_other_files(tmp_path, write_file):
    expected = [write_file(WAV, name) for name in ("A.WAV", "no suffix", "é [1].dat", "泵/b.wav")]
    for name in "._A.WAV", ".Trash/c.wav", "d.wav.part":
        write_file(WAV, name)
    for name in ".DS_Store", "Thumbs.db", "notes.txt", "photo.heic":
        write_file(b"\0\0\0\x18ftypheic", name)
    assert find_sources(tmp_path) == expected


def test_natural_order(tmp_path, write_file):
    names = ["rec2.wav", "rec10.wav", "day9/1.wav", "day10/1.wav"]
    assert [write_file(WAV, name) for name in names] == find_sources(tmp_path)


@pytest.mark.parametrize(("content", "suffix"), [(WAV, "wav"), (TABLE, "csv"), (TABLE, "txt")])
def test_annotation_tables_are_not_recordings(tmp_path, write_file, content, suffix):
    expected = [write_file(content, f"{index:04}.{suffix}") for index in range(3)]
    for name, text in ANNOTATIONS.items():
        write_file(text, name)
    assert find_sources(tmp_path) == expected


def test_tables_beside_audio_are_skipped_unless_named(tmp_path, write_file):
    expected = [write_file(WAV, f"train/{index}.wav") for index in range(3)]
    sidecar = write_file(TABLE, "train/0.csv")
    write_file(TABLE, "temperatures.csv")
    assert find_sources(tmp_path) == expected
    assert find_sources(sidecar) == [sidecar]


def test_stray_audio_file_hides_no_tables(tmp_path, write_file):
    expected = [write_file(TABLE, f"{index}.csv") for index in range(5)]
    assert find_sources(tmp_path) == expected
    expected.append(write_file(WAV, "memo.wav"))
    assert find_sources(tmp_path) == expected


def test_symbolic_links_are_followed_without_loops(tmp_path, write_file):
    write_file(WAV, "here/a.wav")
    write_file(WAV, "elsewhere/a.wav")
    (tmp_path / "here/loop").symlink_to(tmp_path / "here")
    (tmp_path / "here/self").symlink_to(tmp_path / "here/self")
    (tmp_path / "here/link").symlink_to(tmp_path / "elsewhere")
    expected = [tmp_path / "here/a.wav", tmp_path / "here/link/a.wav"]
    assert find_sources(tmp_path / "here") == expected


def test_unreadable_subdirectory_becomes_a_failure(tmp_path, write_file, monkeypatch):
    write_file(WAV, "a.wav")
    locked = write_file(WAV, "locked/b.wav").parent

    def deny_access(function):
        """File modes do not restrict the root user, who runs the tests in a container."""

        def call(path, *arguments, **options):
            if str(path) == str(locked):
                raise PermissionError(13, "Permission denied")
            return function(path, *arguments, **options)

        return call

    monkeypatch.setattr(os, "scandir", deny_access(os.scandir))
    monkeypatch.setattr(os, "open", deny_access(os.open))
    _, failure = read_windows(find_sources(tmp_path), seconds=1, options=ReadOptions())
    assert (failure.file, failure.reason) == (str(locked), "cannot be read: Permission denied")


@pytest.mark.timeout(20)
def test_fifo_is_rejected_without_blocking(tmp_path):
    for name in "a.wav", "control":
        os.mkfifo(tmp_path / name)
    [failure] = read_windows(find_sources(tmp_path), seconds=1, options=ReadOptions())
    assert "not a regular file" in failure.reason
    assert not is_header_final(tmp_path / "a.wav")


def test_home_directory_is_expanded(tmp_path, write_file, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert [write_file(WAV, "pump/a.wav")] == find_sources("~/pump")


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, iter])
def test_collections_of_paths(write_file, convert):
    paths = [write_file(WAV, name) for name in ("a.wav", "b.wav")]
    assert find_sources(convert([str(path) for path in paths])) == paths


class ArrayLike:
    def __array__(self, dtype=None, copy=None):
        return PCM.T / 32_768


@pytest.mark.parametrize(
    "audio",
    [
        PCM,
        PCM.T,
        PCM.tolist(),
        PCM[:, 0].tolist(),
        PCM.astype(np.int64),
        (PCM[:, 0] / 32_768).tolist(),
        pd.Series(PCM[:, 0]),
        pd.DataFrame(PCM / 32_768),
        ArrayLike(),
        [ArrayLike()],
    ],
    ids=lambda audio: type(audio).__name__,
)
def test_array_likes_are_one_recording(audio):
    [source] = find_sources(audio, 16_000)
    np.testing.assert_array_equal(read_recording(source, "0")[1][0], PCM[:, 0] / 32_768)


@pytest.mark.parametrize("audio", [list(PCM.T), PCM.T.tolist(), pd.Series(list(PCM.T))])
def test_list_items_are_separate_clips(audio):
    clips = [read_recording(source)[1][0] for source in find_sources(audio, 16_000)]
    np.testing.assert_array_equal(clips, PCM.T / 32_768)


@pytest.mark.parametrize(
    "index",
    [np.arange(1000) / 200, pd.date_range("2027-01-05", periods=1000, freq="5ms", tz="CET")],
)
def test_data_frame_supplies_names_and_sample_rate(index):
    frame = pd.DataFrame(PCM / 7, index, columns=["x", "y"]).assign(note="ok")
    recording, samples = read_recording(find_sources(frame)[0], "y")
    assert (recording.sample_rate, recording.channel_count) == (200, 2)
    np.testing.assert_array_equal(samples[0], np.float32(PCM[:, 1] / 7))


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros((20, 1000)), r"list\(array\)"),
        (np.zeros((2, 2, 1000)), r"list\(array\)"),
        (np.zeros(1000, complex), "not complex128"),
        ([0, 100_000], "16-bit PCM"),
        (None, "not NoneType"),
        ([], "an empty list"),
        ("missing.wav", "no such file or directory"),
    ],
)
def test_invalid_input_error(audio, message):
    with pytest.raises(InputError, match=message):
        find_sources(audio, 16_000)


def test_missing_sample_rate_error():
    with pytest.raises(InputError, match="sample_rate"):
        find_sources(PCM)


def test_empty_directory_error(tmp_path):
    with pytest.raises(InputError, match="no recordings found"):
        find_sources(tmp_path)
