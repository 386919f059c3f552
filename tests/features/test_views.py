"""The views against a direct double-precision computation with SciPy."""

import numpy as np
import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips
from scipy import ndimage, signal

from oddhum.audio.simulation import add_transient
from oddhum.features.filterbank import build_triangular_filters
from oddhum.features.modulation import ModulationBands
from oddhum.features.views import ViewAnalyzer

# The sample rate in Hz and the window length in seconds, from the smallest supported up.
SHAPES = [(50, 2.56), (200, 10), (1_000, 1), (12_000, 0.5), (25_600, 0.1), (16_000, 4), (48_000, 3)]


def generate_noise(sample_rate, seconds, seed=0, burst_fraction=None):
    """Return white noise, 20 dB louder for 5% of its length from `burst_fraction` on."""
    noise = np.random.default_rng(seed).normal(size=round(sample_rate * seconds)).astype("f4")
    if burst_fraction is not None:
        noise[round(burst_fraction * len(noise)) :][: len(noise) // 20] *= 10
    return noise


def compute_spectra(samples, fft_size):
    """Return the unnormalized power spectra of Hann frames, shape (frame_count, bin_count)."""
    _, _, spectra = signal.stft(
        samples.astype(float), nperseg=fft_size, boundary=None, padded=False
    )
    return np.abs(spectra.T * fft_size / 2) ** 2


def compute_band_power(samples, filterbank):
    frequencies_hz = np.fft.rfftfreq(filterbank.fft_size, 1 / filterbank.sample_rate)
    filters = build_triangular_filters(frequencies_hz, filterbank.edges_hz)
    return compute_spectra(samples, filterbank.fft_size) @ filters


def compute_prominence(envelopes, fft_size):
    power = np.abs(np.fft.rfft(envelopes.astype(float), fft_size)) ** 2
    power[:, 0] = power[:, 1]
    floor = np.exp(ndimage.uniform_filter1d(np.log(power), 61, mode="reflect") + np.euler_gamma)
    return ndimage.uniform_filter1d(power / floor, 3, mode="reflect")


def find_transient_hops(analyzer, transient, filterbank):
    """Return the excluded interval in hops of `filterbank`. Its last short frame ends later."""
    seconds = transient.start, transient.end - analyzer.impact_filterbank.hop_seconds
    return [round(each / filterbank.hop_seconds) for each in seconds]


@pytest.mark.parametrize(
    ("sample_rate", "seconds"), [*SHAPES, (11_025, 5), (22_050, 5), (96_000, 5), (384_000, 5)]
)
def test_band_power_matches_scipy_and_no_band_is_empty(sample_rate, seconds):
    analyzer = ViewAnalyzer(sample_rate, seconds)
    noise = generate_noise(8 * analyzer.steady_filterbank.fft_size, 1)
    for filterbank in analyzer.steady_filterbank, analyzer.impact_filterbank:
        expected = compute_band_power(noise, filterbank)
        assert expected.min() > 0
        np.testing.assert_allclose(filterbank.compute_power(noise), expected, rtol=2e-2)


def test_modulation_prominence_matches_scipy():
    envelopes = np.random.default_rng(0).normal(size=(3, 1280)).astype(np.float32)
    actual = ModulationBands(1280, 0.002).compute_prominence(envelopes)
    np.testing.assert_allclose(actual, compute_prominence(envelopes, 1280), rtol=1e-3)


@pytest.mark.parametrize("burst_fraction", [0, 0.4, 0.95])
@pytest.mark.parametrize(("sample_rate", "seconds"), SHAPES)
class TestViewsMatchScipy:
    @pytest.fixture(autouse=True)
    def analyze_noise(self, sample_rate, seconds, burst_fraction):
        self.analyzer = ViewAnalyzer(sample_rate, seconds)
        self.samples = generate_noise(sample_rate, seconds, burst_fraction=burst_fraction)
        self.analysis = self.analyzer.analyze(self.samples)

    def compute_included_power(self, filterbank, overlap_count):
        """Return the band power of all frames, and which of them are outside the transient."""
        power = compute_band_power(self.samples, filterbank)
        start, end = find_transient_hops(self.analyzer, self.analysis.transient, filterbank)
        frames = np.arange(len(power))
        return power, (frames < start) | (frames >= end - overlap_count)

    def assert_view_equals(self, name, expected_db):
        np.testing.assert_allclose(self.analysis.views[name], expected_db, rtol=0, atol=0.05)

    def test_steady(self):
        power, is_included = self.compute_included_power(self.analyzer.steady_filterbank, 1)
        self.assert_view_equals("steady", [10 * np.log10(power[is_included]).mean(axis=0)])

    def test_impacts(self):
        power, is_included = self.compute_included_power(self.analyzer.impact_filterbank, 0)
        ordered_db = np.sort(10 * np.log10(power[is_included]), axis=0)
        self.assert_view_equals("impacts", [ordered_db[-n:].mean(axis=0) for n in (4, 20, 100)])

    def test_tones(self):
        analyzer = self.analyzer
        spectra = compute_spectra(self.samples, analyzer.tone_fft_size)[:, analyzer.tone_bins]
        start, end = find_transient_hops(
            analyzer, self.analysis.transient, analyzer.steady_filterbank
        )
        centers = 4 * np.arange(1, len(spectra) + 1)
        is_included = (centers < start - 1) | (centers > end + 1)
        spectrum_db = 10 * np.log10(spectra[is_included] if is_included.any() else spectra).mean(0)
        bands_db = np.split(spectrum_db, len(analyzer.edges_hz["tones"]) - 1)
        self.assert_view_equals("tones", [np.mean(bands_db, axis=1)])

    def test_envelope(self):
        power, is_included = self.compute_included_power(self.analyzer.impact_filterbank, 0)
        geometric_means = np.exp(np.log(power[is_included]).mean(axis=0))
        envelope = np.sqrt(power / geometric_means).sum(axis=1)
        envelope = np.where(is_included, envelope - envelope[is_included].mean(), 0)
        bands = self.analyzer.modulation_bands
        [prominence] = compute_prominence(envelope[None], 2 * (len(bands.bin_frequencies_hz) - 1))
        peaks = [[band.max()] for band in np.split(prominence, bands.edges)[1:-1]]
        self.assert_view_equals("envelope", 10 * np.log10(1 + np.array(peaks) / 4))


@pytest.mark.parametrize(("sample_rate", "seconds"), SHAPES)
def test_tones_view_peaks_at_sinusoid_frequency(sample_rate, seconds):
    analyzer, frequency_hz = ViewAnalyzer(sample_rate, seconds), 0.213 * sample_rate
    noise = generate_noise(sample_rate, seconds)
    sinusoid = 10 * np.sin(2 * np.pi * frequency_hz * np.arange(len(noise)) / sample_rate)
    band = analyzer.analyze(noise + sinusoid.astype("f4")).views["tones"].argmax()
    low_hz, high_hz = analyzer.edges_hz["tones"][[band, band + 1]]
    assert abs((low_hz + high_hz) / 2 - frequency_hz) <= high_hz - low_hz


def test_gain_shifts_only_level_views():
    [clip] = simulate_clips(1, seed=0, machine="cyclic")
    analyzer = ViewAnalyzer(SAMPLE_RATE, CLIP_SECONDS)
    quiet, loud = analyzer.analyze(clip).views, analyzer.analyze(10 * clip).views
    for name, view in quiet.items():
        shift_db = 0 if name in ("flutter", "rhythm", "envelope") else 20
        np.testing.assert_allclose(loud[name] - view, shift_db, atol=0.01)
        assert len(analyzer.edges_hz[name]) == view.shape[1] + 1


@pytest.mark.parametrize("at_seconds", [0.0, 0.4, 2.0, 3.7])
def test_transient_is_excluded_at_any_position(at_seconds):
    [clip] = simulate_clips(1, seed=0)
    analyzer = ViewAnalyzer(SAMPLE_RATE, CLIP_SECONDS)
    with_transient = add_transient(
        clip, np.random.default_rng(0), sample_rate=SAMPLE_RATE, at_seconds=at_seconds
    )
    before, after = analyzer.analyze(clip), analyzer.analyze(with_transient)
    assert at_seconds <= after.transient.peak_seconds <= at_seconds + 0.31
    assert np.abs(after.views["impacts"] - before.views["impacts"]).max() < 2
