"""Bearing diagnosis on real and simulated vibration."""

import csv
import io
import json
import tracemalloc

import numpy as np
import prerequisites
import pytest
import soundfile
from bearing_signals import GEOMETRIES, simulate_vibration
from matplotlib.image import imread
from scipy import signal
from typer.testing import CliRunner

import oddhum
from oddhum.cli.main import app
from oddhum.diagnosis.envelope import compute_channel_spectra
from oddhum.features.kinematics import create_kinematics

CWRU_BEARING = GEOMETRIES[0]
CWRU_OPTIONS = {"shaft_rpm": 1797, "bearing": CWRU_BEARING}
SAMPLE_RATE = 12_000


def diagnose_simulation(vibration, samples=None, **options):
    [diagnosis] = oddhum.diagnose(
        vibration.samples if samples is None else samples,
        shaft_rpm=vibration.shaft_rpm,
        bearing=vibration.bearing,
        sample_rate=vibration.sample_rate,
        **options,
    )
    return diagnosis


def create_impact_train(hz, seconds=6, resonance_hz=4000, jitter=0.0):
    """Return impacts that excite a 600 Hz wide resonance, in white noise.

    `jitter` is the relative standard deviation of their intervals.
    """
    rng = np.random.default_rng(0)
    impulses = np.zeros(seconds * SAMPLE_RATE)
    indices = np.cumsum(rng.normal(1, jitter, int(seconds * hz)) * SAMPLE_RATE / hz).astype(int)
    impulses[indices[indices < len(impulses)]] = 1
    ringing = signal.lfilter(
        *signal.iirpeak(resonance_hz, resonance_hz / 600, SAMPLE_RATE), impulses
    )
    noise = rng.normal(size=len(impulses))
    return 0.02 * (0.7 * ringing / ringing.std() + noise)


def diagnose_array(samples, **options):
    [diagnosis] = oddhum.diagnose(samples, **CWRU_OPTIONS | {"sample_rate": SAMPLE_RATE} | options)
    return diagnosis


def invoke_diagnose(*arguments):
    options = ["--shaft-rpm", "1797", "--bearing", "9,7.94,39.04"]
    return CliRunner().invoke(app, ["diagnose", *map(str, arguments), *options])


@pytest.fixture
def recordings_directory(tmp_path):
    soundfile.write(tmp_path / "a_healthy.wav", create_impact_train(29.95), SAMPLE_RATE)
    (tmp_path / "b_invalid.wav").write_text("not a recording")
    soundfile.write(tmp_path / "c_outer.wav", create_impact_train(107), SAMPLE_RATE)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "sample_rate", "expected_defect", "expected_hz"),
    [
        ("IR007_0.mat", 12_000, "inner_race", 162.2),
        ("OR007@6_0.mat", 12_000, "outer_race", 107.4),
        ("Normal_0.mat", 12_000, None, None),
        ("Normal_0.mat", 48_000, None, None),
    ],
)
@pytest.mark.parametrize("channel", ["*DE_time", "*FE_time"])
def test_cwru_defects(name, sample_rate, channel, expected_defect, expected_hz):
    path = prerequisites.get_dataset_path(f"cwru/{name}")
    [diagnosis] = oddhum.diagnose(path, sample_rate=sample_rate, channel=channel, **CWRU_OPTIONS)
    assert (diagnosis.error, diagnosis.defect) == (None, expected_defect)
    assert diagnosis.frequency_hz == (expected_hz and pytest.approx(expected_hz, rel=0.005))


@pytest.mark.parametrize("defect", ["outer_race", "inner_race", "ball", "cage"])
@pytest.mark.parametrize("seed", range(3))
def test_simulated_defect_is_named(defect, seed):
    vibration = simulate_vibration(seed, defect, bearing=CWRU_BEARING, revolution_count=150)
    diagnosis = diagnose_simulation(vibration)
    assert diagnosis.defect == defect
    assert diagnosis.frequency_hz == pytest.approx(diagnosis.expected_hz, rel=0.015)
    has_sidebands = any(line.sideband for line in diagnosis.lines)
    assert has_sidebands == (defect in ("inner_race", "ball"))


def test_simulated_healthy_machines_have_no_defect():
    diagnoses = [diagnose_simulation(simulate_vibration(seed)) for seed in range(40)]
    assert {(diagnosis.defect, diagnosis.error) for diagnosis in diagnoses} == {(None, None)}


@pytest.mark.parametrize("shaft_hz", [29.95, 30])
def test_noise_free_gear_mesh_has_no_defect(shaft_hz):
    angle = 2 * np.pi * shaft_hz * np.arange(5 * SAMPLE_RATE) / SAMPLE_RATE
    samples = np.sin(angle) + np.sin(43 * angle) * (1 + 0.4 * np.sin(angle))
    diagnosis = diagnose_array(samples)
    assert (diagnosis.defect, diagnosis.error) == (None, None)


@pytest.mark.parametrize("resonance_hz", [1500, 3000, 5000])
def test_demodulation_band_contains_resonance(resonance_hz):
    diagnosis = diagnose_array(create_impact_train(107, resonance_hz=resonance_hz, jitter=0.01))
    assert diagnosis.band_low_hz < resonance_hz < diagnosis.band_high_hz
    assert diagnosis.band_high_hz - diagnosis.band_low_hz <= SAMPLE_RATE / 4


@pytest.mark.parametrize(
    ("slip", "expected"),
    [(-0.018, "outer_race"), (0.018, "outer_race"), (-0.05, None), (0.05, None)],
)
def test_slip_tolerance(slip, expected):
    assert diagnose_array(create_impact_train(107.36 * (1 + slip))).defect == expected


def test_harmonics_of_slower_source_are_not_a_defect():
    diagnosis = diagnose_array(create_impact_train(107.36 / 5))
    assert diagnosis.defect is None
    assert "slower source" in diagnosis.reason


def test_blade_pass_near_bpfo_is_not_a_defect():
    bearing = GEOMETRIES[1]  # BPFO is 3.05 times the shaft frequency
    assert diagnose_array(create_impact_train(3 * 29.95), bearing=bearing).defect is None
    assert diagnose_array(create_impact_train(3.05 * 29.95), bearing=bearing).defect == "outer_race"


def test_shaft_speed_is_measured():
    samples = create_impact_train(107.36)
    samples += 0.02 * np.sin(2 * np.pi * 29.95 * np.arange(len(samples)) / SAMPLE_RATE)
    diagnosis = diagnose_array(samples, shaft_rpm=1770)
    assert diagnosis.defect == "outer_race"
    assert diagnosis.shaft_rpm == pytest.approx(1797, rel=0.002)


@pytest.mark.parametrize(("gain", "offset"), [(1e-20, 0), (1e20, 0), (1, 9.81)])
def test_units_and_offset_have_no_effect(gain, offset):
    samples = create_impact_train(107)
    assert diagnose_array(gain * samples + offset).reason == diagnose_array(samples).reason


def test_channel_with_defect_is_selected():
    samples = create_impact_train(107)
    channels = np.stack([0 * samples, create_impact_train(29.95), samples], axis=1)
    diagnosis = diagnose_array(channels, channel="all")
    assert (diagnosis.defect, diagnosis.channel) == ("outer_race", "2")


def test_block_size_has_no_effect():
    samples = create_impact_train(107)[None].astype(np.float32)
    kinematics = create_kinematics(**CWRU_OPTIONS)
    whole, split = (
        compute_channel_spectra(blocks, SAMPLE_RATE, kinematics)[0].envelopes[0].spectrum
        for blocks in ([samples], np.array_split(samples, 37, axis=1))
    )
    np.testing.assert_allclose(whole.power_ratios, split.power_ratios, rtol=1e-4)


def test_noise_exceeds_threshold_at_stated_rate():
    noise = np.random.default_rng(0).normal(size=(1, 20 * SAMPLE_RATE)).astype(np.float32)
    spectra = compute_channel_spectra([noise], SAMPLE_RATE, create_kinematics(**CWRU_OPTIONS))[0]
    spectrum = spectra.envelopes[0].spectrum
    rate = np.mean(spectrum.power_ratios > spectrum.compute_threshold(0.05))
    assert rate == pytest.approx(0.05, abs=0.025)


def test_memory_does_not_grow_with_duration():
    block = create_impact_train(107)[None].astype(np.float32)
    block_count = 50
    tracemalloc.start()
    blocks = (block.copy() for _ in range(block_count))
    compute_channel_spectra(blocks, SAMPLE_RATE, create_kinematics(**CWRU_OPTIONS))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < block_count * block.nbytes / 2


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.ones(SAMPLE_RATE), {}, "constant"),
        (np.full(SAMPLE_RATE, np.nan), {}, "NaN"),
        (np.arange(1200.0), {}, "at least 16 shaft revolutions"),
        (np.arange(9000.0), {"sample_rate": 1000}, "sample rate of at least 1038 Hz"),
        (np.arange(9000.0), {"shaft_rpm": 0.01}, "resample"),
    ],
)
def test_invalid_signal_sets_error(samples, options, message):
    diagnosis = diagnose_array(samples, **options)
    assert diagnosis.defect is None
    assert message in diagnosis.error


def test_json_has_one_object_per_file_despite_invalid_file(recordings_directory):
    result = invoke_diagnose(recordings_directory, "--format", "json")
    records = json.loads(result.stdout)
    assert result.exit_code == 1
    assert [record["defect"] for record in records] == [None, None, "outer_race"]
    assert [bool(record["error"]) for record in records] == [False, True, False]
    assert records[2]["lines"][1]["frequency_hz"] == pytest.approx(2 * 107, abs=0.5)


def test_csv_and_table_output(recordings_directory):
    output = invoke_diagnose(recordings_directory, "--format", "csv").stdout
    assert [row["defect"] for row in csv.DictReader(io.StringIO(output))] == ["", "", "outer_race"]
    lines = invoke_diagnose(recordings_directory).stdout.splitlines()
    assert "unusable" in lines[2]
    assert "outer race (BPFO, 107 Hz): 5 harmonics" in lines[3]


@pytest.mark.parametrize(("name", "expected_status"), [("a_healthy.wav", 0), ("b_invalid.wav", 3)])
def test_exit_status(recordings_directory, name, expected_status):
    assert invoke_diagnose(recordings_directory / name).exit_code == expected_status


def test_plot_has_one_panel_per_file(recordings_directory):
    png_path, svg_path = recordings_directory / "plot.png", recordings_directory / "plot.svg"
    invoke_diagnose(recordings_directory / "c_outer.wav", "--plot", png_path)
    assert imread(png_path).std() > 0
    invoke_diagnose(recordings_directory, "--plot", svg_path)
    assert svg_path.read_text().count('id="axes_') == 3
    assert "BPFO 107 Hz" in svg_path.read_text()


@pytest.mark.parametrize("name", ["plot.png", "plot.svg", "plot.pdf"])
def test_plot_replaces_previous_plot(tmp_path, name):
    contents = set()
    for hz in 107, 162:
        diagnose_array(create_impact_train(hz, seconds=1), plot=tmp_path / name)
        contents.add((tmp_path / name).read_bytes())
    assert len(contents) == 2


@pytest.mark.parametrize("name", ["c_outer.wav", "link.png", "recording.png"])
def test_plot_never_replaces_recording(recordings_directory, name):
    recording = recordings_directory / "c_outer.wav"
    content = recording.read_bytes()
    (recordings_directory / "link.png").symlink_to(recording)
    (recordings_directory / "recording.png").write_bytes(content)
    assert invoke_diagnose(recording, "--plot", recordings_directory / name).exit_code == 2
    assert (recordings_directory / name).read_bytes() == content
