import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from audio_files import read_recording
from hypothesis import given, settings
from hypothesis import strategies as st
from prerequisites import get_dataset_path

from oddhum import InputError
from oddhum.audio.decoders.columns import Column, analyze_columns
from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import read_samples
from oddhum.audio.windows import read_windows

ROW_COUNT, SAMPLE_RATE = 1000, 200
SIGNALS = np.random.default_rng(0).normal([0, 0, 1], 0.05, (ROW_COUNT, 3)).round(5)
FRAME = pd.DataFrame(SIGNALS, columns=["x", "y", "z"])
INDICES = np.arange(ROW_COUNT)
TIME = INDICES / SAMPLE_RATE
DATES = pd.Timestamp("2027-01-05 23:59:58") + pd.to_timedelta(TIME, "s")
PLAIN_CSV = FRAME.to_csv(index=False)


def prepend_columns(**columns):
    return pd.concat([pd.DataFrame(columns), FRAME], axis=1)


def assert_signals(path, sample_rate=None):
    recording, samples = read_recording(path, sample_rate=sample_rate)
    np.testing.assert_allclose(samples, SIGNALS.T, atol=1e-6)
    assert recording.sample_rate == SAMPLE_RATE
    assert not recording.stream.has_full_scale
    return recording


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": "\t"},
        {"sep": ";"},
        {"sep": " "},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "decimal": ","},
        {"decimal": ","},
        {"quoting": 1},
        {"lineterminator": "\r"},
        {"lineterminator": "\r\n", "encoding": "utf-8-sig"},
        {"float_format": "%14.6E"},
        {"sep": " ", "float_format": "%+.5f"},
    ],
    ids=str,
)
def test_dialects(tmp_path, options, has_header):
    prepend_columns(time=TIME).to_csv(tmp_path / "a.csv", index=False, header=has_header, **options)
    recording = assert_signals(tmp_path / "a.csv")
    assert recording.channel_names == (("x", "y", "z") if has_header else ("0", "1", "2"))


@pytest.mark.parametrize(
    "text",
    [
        "Pump 3\nSerial,4711\nRange,16,g\n\n" + PLAIN_CSV,
        "# logger 2.1\n# " + PLAIN_CSV,
        "sep=,\n" + PLAIN_CSV,
        PLAIN_CSV.replace("z\n", "z\ng,g,g\n"),
        PLAIN_CSV.replace("x,y,z", "X [m/s²],Y [m/s²],Z [m/s²]"),
        PLAIN_CSV.replace("\n", ",\n"),
        PLAIN_CSV.replace(",", ", "),
        PLAIN_CSV.replace("\n", "\n\n"),
        PLAIN_CSV.replace("\n", "\n,,\n", 50) + ",,\n" * 30,
        PLAIN_CSV + "End of data\n",
        PLAIN_CSV + "0.01,0.0",
        FRAME[:500].to_csv(index=False) + FRAME[500:].to_csv(index=False),
        FRAME.to_csv(),
        FRAME.assign(label="normal").to_csv(index=False),
        FRAME.assign(label=0).to_csv(index=False),
    ],
    ids=lambda text: repr(text[:24] + text[-8:]),
)
def test_titles_units_and_irregular_rows(write_file, text):
    path = write_file(text, "a.csv")
    assert_signals(path, SAMPLE_RATE)
    np.testing.assert_allclose(read_recording(path, "y", 200)[1][0], SIGNALS[:, 1], atol=1e-6)


@pytest.mark.parametrize("has_index", [True, False])
def test_pandas_default_column_labels_are_not_samples(write_file, has_index):
    assert_signals(write_file(pd.DataFrame(SIGNALS).to_csv(index=has_index)), SAMPLE_RATE)


def test_single_column_with_decimal_commas(write_file):
    path = write_file(FRAME.z.to_csv(index=False, header=False, sep=";", decimal=","))
    np.testing.assert_allclose(read_recording(path, "all", 200)[1], SIGNALS.T[2:], atol=1e-6)


def test_two_integer_columns_are_not_one_decimal(write_file):
    counts = (SIGNALS[:, :2] * 1000 + 512).astype(int)
    path = write_file(pd.DataFrame(counts).to_csv(index=False, header=False))
    np.testing.assert_array_equal(read_recording(path, "all", 200)[1], counts.T)


@pytest.mark.parametrize(
    "columns",
    [
        {"Time (ms)": INDICES * 5},
        {"t_us": INDICES * 5000 + 17},
        {"timestamp": 1.8e9 + TIME},
        {"timestamp": 1_800_000_000_000 + INDICES * 5},
        {"timestamp": 1_800_000_000 + INDICES // 200},
        {"Time": DATES},
        {"Time": DATES.strftime("%d/%m/%Y %H:%M:%S")},
        {"Date": DATES.strftime("%d.%m.%Y"), "Time": DATES.strftime("%H:%M:%S.%f")},
        {"sample": INDICES, "time": TIME},
        {"time": TIME + np.random.default_rng(0).uniform(0, 0.002, ROW_COUNT)},
        {"time": TIME + 60 * (INDICES > 400)},
        {"h": DATES.hour, "m": DATES.minute, "s": DATES.second, "us": DATES.microsecond},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_sample_rate_from_time_columns(write_file, columns):
    path = write_file(prepend_columns(**columns).to_csv(index=False))
    assert_signals(path)
    assert_signals(path, sample_rate=1000)  # the option serves only tables that state no rate


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"a": INDICES},
        {"a": INDICES % 256},
        {"a": INDICES * 5 + 12_345},
        {"a": 7, "b": INDICES},
        {"a": INDICES * 0 + 9, "b": 39, "c": 12},
        {"a": INDICES // 32 * 0.16 + INDICES % 32 * 1e-4},
    ],
    ids=["none", "counter", "wrapping", "milliseconds", "device", "clock", "batches"],
)
def test_unnamed_counters_give_no_signal_and_no_rate(write_file, columns):
    frame = prepend_columns(**{name: value + 0 * INDICES for name, value in columns.items()})
    path = write_file(frame.to_csv(index=False, header=False))
    assert_signals(path, SAMPLE_RATE)
    with pytest.raises(InputError, match="--sample-rate"):
        read_recording(path)


def test_totals_row_is_not_a_sample(write_file):
    assert_signals(write_file(prepend_columns(time=DATES).to_csv(index=False) + "Total,1,2,999\n"))


def test_invalid_first_row_is_not_a_header(write_file):
    path = write_file(FRAME.astype(object).mask(FRAME.x[0] == FRAME, "?").to_csv(index=False))
    np.testing.assert_allclose(read_recording(path, "y", 200)[1][0], SIGNALS[:, 1], atol=1e-6)
    with pytest.raises(InputError, match=r"line 2 has '\?'"):
        read_recording(path, "x", 200)


def test_long_run_of_invalid_rows_is_not_a_footer(write_file):
    with pytest.raises(InputError, match="line 1,002"):
        read_recording(write_file(PLAIN_CSV + "ERR,ERR,ERR\n" * 100), "x", 200)


def test_empty_column_keeps_its_index(write_file):
    path = write_file(FRAME.assign(y=np.nan).to_csv(index=False))
    assert np.isnan(read_recording(path, "1", SAMPLE_RATE)[1]).all()


def test_reordered_columns_are_read_by_training_name(write_file):
    path = write_file(FRAME[["z", "y", "x"]].to_csv(index=False))
    samples, _ = read_samples(path, ReadOptions("0,1", SAMPLE_RATE, training_names=("x", "y")))
    np.testing.assert_allclose(samples, SIGNALS.T[:2], atol=1e-6)


def test_dead_channel_keeps_its_index(write_file):
    path = write_file(FRAME.assign(x=0).to_csv(index=False, header=False))
    assert not read_recording(path, "0", SAMPLE_RATE)[1].any()


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([50, 104, 200, 833, 3200, 12_000, 25_600, 44_100, 51_200]),
    st.integers(5, 7),
    st.floats(0, 1000),
)
def test_sample_rate_from_rounded_times(sample_rate, decimal_count, start):
    seconds = (start + np.arange(5000) / sample_rate).round(decimal_count)
    columns = [Column("time", seconds), Column("x", np.resize(SIGNALS[:, 0], 5000))]
    assert analyze_columns(columns).sample_rate == sample_rate


@pytest.mark.parametrize(
    ("line", "message"),
    [("0.1,ERR,0.3", "line 602 has 'ERR' in column 2"), ("0.1,0.2", "line 602 has 2 cells")],
)
def test_invalid_row_error_follows_the_valid_windows(write_file, line, message):
    lines = PLAIN_CSV.splitlines()
    lines[601] = line
    path = write_file("\n".join(lines))
    *windows, failure = read_windows([path], seconds=1, options=ReadOptions("y", SAMPLE_RATE))
    assert (len(windows), failure.start) == (3, 3)
    assert message in failure.reason


def test_empty_cell_is_nan_in_its_own_channel(write_file):
    frame = FRAME.copy()
    frame.loc[[0, 500], "x"] = np.nan
    samples = read_recording(write_file(frame.to_csv(index=False)), "all", SAMPLE_RATE)[1]
    np.testing.assert_allclose(samples, frame.T, atol=1e-6)


def test_long_table_is_streamed(write_file):
    rows = FRAME.to_csv(index=False, header=False)
    path = write_file(rows * 1000 + "1,oops,1\n" + rows)
    tracemalloc.start()
    windows = read_windows([path], seconds=5, options=ReadOptions("1", SAMPLE_RATE))
    for _ in range(1000):
        np.testing.assert_array_equal(next(windows).samples[0], np.float32(SIGNALS[:, 1]))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < path.stat().st_size / 2
    assert "line 1,000,001" in next(windows).reason


@pytest.mark.parametrize(
    "array",
    [
        np.column_stack([TIME, SIGNALS]),
        np.column_stack([TIME, SIGNALS]).T.copy(),
        prepend_columns(time=DATES).to_records(index=False),
    ],
    ids=["rows", "columns", "structured"],
)
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_signals(tmp_path / "a.npy")


@pytest.mark.parametrize("array", [np.array([{}]), np.zeros((100, 100)), np.zeros((4, 4, 4))])
def test_npy_without_samples_error(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=r"no numeric array|Python objects"):
        read_recording(tmp_path / "a.npy", sample_rate=SAMPLE_RATE)


@pytest.mark.parametrize(
    "variables",
    [
        {"data": SIGNALS, "Fs": 200.0, "note": "pump", "geometry": [9, 7.94, 39.04]},
        {"t": TIME, "x": SIGNALS[:, 0], "y": SIGNALS[:, 1:2], "z": SIGNALS[:, 2], "rpm": 1797},
        {"bearing": {"sr": 200, "gs": SIGNALS.T}},
    ],
    ids=["matrix", "vectors", "struct"],
)
def test_mat(tmp_path, variables):
    scipy.io.savemat(tmp_path / "a.mat", variables, do_compression=True)
    assert_signals(tmp_path / "a.mat")


def test_mat_channels_of_different_lengths_error(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"x": SIGNALS[:, 0], "y": SIGNALS[:500, 1], "fs": 200})
    assert read_recording(tmp_path / "a.mat", "y")[1].shape == (1, 500)
    with pytest.raises(InputError, match="x has 1,000, y has 500"):
        read_recording(tmp_path / "a.mat")


def test_mat_7_3():
    """The HDF5 library wrote this file, through h5py, in MATLAB's layout.

    It holds a compressed matrix, a struct with a contiguous vector, a scalar, text and a cell.
    """
    recording, samples = read_recording(Path(__file__).parent / "data" / "simulated_v73.mat")
    index = np.arange(600)
    expected = [np.sin(0.7 * index), np.cos(1.1 * index), np.sin(1.9 * index)]
    np.testing.assert_allclose(samples, expected, atol=1e-6)
    assert recording.sample_rate == 500
    assert recording.channel_names == ("acceleration_0", "acceleration_1", "motor.current")


@pytest.mark.parametrize(("directory", "delimiter"), [("Bearing1_1", ","), ("semicolons", ";")])
def test_femto_matches_numpy(directory, delimiter):
    path = get_dataset_path(f"femto/{directory}/acc_00001.csv")
    recording, samples = read_recording(path, "0")
    assert (recording.sample_rate, recording.channel_count) == (25_600, 2)
    np.testing.assert_array_equal(samples[0], np.loadtxt(path, "f4", delimiter=delimiter)[:, 4])


def test_cwru_matches_scipy():
    path = get_dataset_path("cwru/IR007_0.mat")
    expected = scipy.io.loadmat(path)["X105_FE_time"].T
    np.testing.assert_array_equal(read_recording(path, "*_FE_*", 12_000)[1], np.float32(expected))
