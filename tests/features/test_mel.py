"""The log-Mel spectrogram against librosa's."""

import librosa
import numpy as np
import pytest
import soundfile
from helpers import SAMPLE_RATE, simulate_clips, write_clips
from prerequisites import get_dataset_path

import oddhum


def compute_librosa_log_mel(samples, rate=SAMPLE_RATE, bands=64):
    power = librosa.feature.melspectrogram(
        y=samples, sr=rate, n_fft=1024, hop_length=512, n_mels=bands, pad_mode="reflect"
    )
    return 10 * np.log10(power + 2.22e-16)


@pytest.mark.parametrize(
    "directory", ["dcase2020", "dcase2021", "dcase2023", "mimii", "pc-fan", "compressor"]
)
def test_log_mel_matches_librosa_on_real_clips(directory):
    paths = sorted(get_dataset_path(directory).rglob("*.flac"))
    assert paths
    for path in paths[::12]:
        expected = compute_librosa_log_mel(librosa.load(path, sr=SAMPLE_RATE)[0])
        np.testing.assert_allclose(oddhum.log_mel(path), expected, atol=1e-3, rtol=0)


def test_log_mel_reads_first_channel_by_default():
    mono = oddhum.log_mel(get_dataset_path("mimii/0dB/fan/id_00/normal/00000000.flac"))
    assert mono.shape == (64, 313)
    np.testing.assert_array_equal(oddhum.log_mel(get_dataset_path("mimii-8-channels.wav")), mono)


@pytest.mark.parametrize(
    ("rate", "bands", "length"), [(16_000, 64, 1024), (16_000, 128, 50_001), (48_000, 80, 70_000)]
)
def test_log_mel_matches_librosa_at_other_sizes(rate, bands, length):
    noise = np.random.default_rng(0).normal(size=length).astype(np.float32)
    actual = oddhum.log_mel(noise, sample_rate=rate, rate=rate, bands=bands)
    np.testing.assert_allclose(
        actual, compute_librosa_log_mel(noise, rate, bands), atol=1e-3, rtol=0
    )


def test_log_mel_of_zeros_equals_power_floor():
    assert oddhum.log_mel(np.zeros(SAMPLE_RATE), sample_rate=SAMPLE_RATE) == pytest.approx(
        -156.54, abs=0.01
    )


def test_log_mels_stacks_in_order_and_truncates_to_shortest(tmp_path):
    first, second, third = simulate_clips(3, seed=0, seconds=2)
    directory = write_clips(tmp_path, [first, second[:-2000], third])
    tensor = oddhum.log_mels(directory)
    assert tensor.shape == (64, 59, 3)
    assert tensor.flags.f_contiguous
    for index, path in enumerate(sorted(directory.iterdir())):
        np.testing.assert_allclose(tensor[..., index], oddhum.log_mel(path)[:, :59], atol=1e-4)


def test_log_mel_errors_name_the_file(tmp_path):
    long, short = simulate_clips(2, seed=0, seconds=2)
    with pytest.raises(oddhum.InputError, match=r"equally long, but .*001\.wav"):
        oddhum.log_mels(write_clips(tmp_path, [long, short[:9000]]))
    soundfile.write(tmp_path / "nan.wav", long * np.nan, SAMPLE_RATE, subtype="FLOAT")
    with pytest.raises(oddhum.InputError, match=r"nan\.wav: it holds NaN"):
        oddhum.log_mel(tmp_path / "nan.wav")
