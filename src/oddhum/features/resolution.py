"""The frame sizes and frequency bands of the views, for any sample rate and window length."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddhum.audio.resample import get_max_frequency_hz
from oddhum.features.filterbank import Filterbank, build_triangular_filters
from oddhum.features.modulation import ModulationBands
from oddhum.support.types import FloatArray

_KNEE_HZ = 7_200
_MIN_HOPS_PER_WINDOW = 15
_MIN_FFT_SIZE = 8
_MAX_TONE_BAND_COUNT = 512


@dataclass(frozen=True)
class Resolution:
    """Frames last about 4, 64 and 256 ms, and shrink with the bands for a window of few samples."""

    sample_rate: int
    window_seconds: float

    @cached_property
    def steady_filterbank(self) -> Filterbank:
        """Its bands are narrowest at low frequencies, where a machine's tones are."""
        positions = np.linspace(0, 1, self._band_count + 2)
        edges_hz = self._convert_position_to_hz(0.35 * positions + 0.65 * positions**2)
        # The two lowest bins hold the offset that a transient leaves in the rest of the window.
        edges_hz += self.sample_rate / self._fft_size * (1 - positions)
        return Filterbank(self.sample_rate, self._fft_size, edges_hz)

    @cached_property
    def impact_filterbank(self) -> Filterbank:
        """Its frames are short enough to resolve a click."""
        edges_hz = self._compute_uniform_edges_hz(max(self._band_count // 8, 2))
        return Filterbank(self.sample_rate, max(self._fft_size // 16, _MIN_FFT_SIZE), edges_hz)

    @cached_property
    def modulation_bands(self) -> ModulationBands:
        hop_seconds = self.impact_filterbank.hop_seconds
        return ModulationBands(round(self.window_seconds / hop_seconds), hop_seconds)

    @property
    def tone_fft_size(self) -> int:
        return 4 * self._fft_size

    @cached_property
    def tone_bins(self) -> slice:
        """The FFT bins of the tones view, which divide evenly into its bands."""
        bin_count = int(get_max_frequency_hz(self.sample_rate) / self._tone_bin_hz) - 1
        group_size = 4 * -(-bin_count // _MAX_TONE_BAND_COUNT)  # bins per band, times four regions
        return slice(2, 2 + bin_count // group_size * group_size)

    @cached_property
    def coarse_weights(self) -> FloatArray:
        """Averages the steady bands into those of the peaks and flutter views."""
        weights = build_triangular_filters(self.steady_filterbank.centers_hz, self._coarse_edges_hz)
        normalized: FloatArray = (weights / weights.sum(axis=0)).T.copy()
        return normalized

    @cached_property
    def edges_hz(self) -> dict[str, FloatArray]:
        """The boundaries of each view's bands, shape (band_count + 1,)."""
        corners_hz = {
            "steady": self.steady_filterbank.edges_hz,
            "peaks": self._coarse_edges_hz,
            "flutter": self._coarse_edges_hz,
            "impacts": self.impact_filterbank.edges_hz,
        }
        edges_hz = {name: (hz[:-1] + hz[1:]) / 2 for name, hz in corners_hz.items()}
        bins = self.tone_bins
        bins_per_band = -(-(bins.stop - bins.start) // _MAX_TONE_BAND_COUNT)
        return edges_hz | {
            "rhythm": edges_hz["impacts"][::2],
            "envelope": edges_hz["impacts"][[0, -1]],
            "tones": np.arange(bins.start - 0.5, bins.stop, bins_per_band) * self._tone_bin_hz,
        }

    @cached_property
    def _fft_size(self) -> int:
        fft_size = 512 if self.sample_rate < 12_000 else 1024 * round(self.sample_rate / 16_000)
        sample_count = self.window_seconds * self.sample_rate + 1e-6
        while _MIN_HOPS_PER_WINDOW * fft_size / 2 > sample_count:
            fft_size = _floor_pow2(fft_size - 1)
        return fft_size

    @property
    def _band_count(self) -> int:
        """A wider bandwidth gets more bands, not coarser ones."""
        return min(128 * round(self._axis_length), _floor_pow2(self._fft_size // 4))

    @property
    def _tone_bin_hz(self) -> float:
        return self.sample_rate / self.tone_fft_size

    @property
    def _coarse_edges_hz(self) -> FloatArray:
        return self._compute_uniform_edges_hz(self._band_count // 2)

    @property
    def _axis_length(self) -> float:
        return 1 + float(np.log(max(get_max_frequency_hz(self.sample_rate) / _KNEE_HZ, 1)))

    def _convert_position_to_hz(self, positions: FloatArray) -> FloatArray:
        """Map 0 to 1 onto an axis that is linear up to the knee and logarithmic above it.

        The Mel scale puts most bands below 2 kHz, where factory noise masks the machine.
        """
        units = positions * self._axis_length
        knee_hz = min(_KNEE_HZ, get_max_frequency_hz(self.sample_rate))
        return knee_hz * np.where(units < 1, units, np.exp(units - 1))

    def _compute_uniform_edges_hz(self, band_count: int) -> FloatArray:
        return self._convert_position_to_hz(np.linspace(0, 1, band_count + 2))


def _floor_pow2(value: int) -> int:
    return 1 << (value.bit_length() - 1)
