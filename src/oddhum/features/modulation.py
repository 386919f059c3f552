"""The envelope modulation spectrum: periodic amplitude modulation within a frequency band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddhum.features.filterbank import convert_power_to_db
from oddhum.support.types import FloatArray, IntArray

_MIN_MODULATION_HZ = 0.7
_BAND_RATIO = 1.11  # wide enough that a speed change of a few percent stays within one band
_NOISE_FLOOR_BIN_COUNT = 61
_NOISE_PEAK_RATIO = 4.0  # the expected maximum of a band's noise bins, relative to the floor


@dataclass(frozen=True)
class ModulationBands:
    """Log-spaced modulation bands for envelopes of `frame_count` frames, `hop_seconds` apart."""

    frame_count: int
    hop_seconds: float

    @cached_property
    def bin_frequencies_hz(self) -> FloatArray:
        return np.fft.rfftfreq(self._fft_size, self.hop_seconds)

    @cached_property
    def edges(self) -> IntArray:
        """Indices into `bin_frequencies_hz`, shape (modulation_band_count + 1,)."""
        frequencies_hz = self.bin_frequencies_hz
        exponents = np.arange(np.log(frequencies_hz[-1] / _MIN_MODULATION_HZ) / np.log(_BAND_RATIO))
        starts = np.searchsorted(frequencies_hz, _MIN_MODULATION_HZ * _BAND_RATIO**exponents)
        # np.unique would import numpy.ma, which slows the start of every command.
        return np.array(sorted({*starts.clip(2).tolist(), len(frequencies_hz)}))

    def compute_prominence(self, envelopes: FloatArray) -> FloatArray:
        """Return the modulation power relative to the local noise floor.

        Args:
            envelopes: Zero-mean envelopes, shape (..., frame_count).

        Returns:
            Power ratios of shape (..., bin_count).
        """
        # NumPy does not vectorize a transform whose input it has to pad.
        resized = np.zeros((*envelopes.shape[:-1], self._fft_size), envelopes.dtype)
        resized[..., : envelopes.shape[-1]] = envelopes[..., : self._fft_size]
        power = np.abs(np.fft.rfft(resized, norm="forward")) ** 2
        power[..., 0] = power[..., 1]  # the empty DC bin would bias the floor
        power += np.finfo(np.float32).tiny
        # The mean log power is robust to peaks. For noise it is biased by Euler's constant.
        log_floor = _compute_moving_mean(np.log(power), _NOISE_FLOOR_BIN_COUNT) + np.euler_gamma
        power /= np.exp(log_floor)
        # Spectral leakage spreads a peak over three bins.
        padded = _pad_symmetric(power, 1)
        prominence: FloatArray = (padded[..., :-2] + power + padded[..., 2:]) / 3
        return prominence

    def compute_peaks_db(self, prominence: FloatArray) -> FloatArray:
        """Return peak heights, shape (..., modulation_band_count, band_count). Noise is 0 dB."""
        peaks = np.maximum.reduceat(prominence, self.edges[:-1], axis=-1)
        return convert_power_to_db(peaks.mT / _NOISE_PEAK_RATIO, 1)

    def find_peaks_hz(self, prominence: FloatArray) -> FloatArray:
        """Return the frequency of each modulation band's highest peak over all bands."""
        heights = prominence.max(axis=-2)[..., self.edges[0] :]
        starts = self.edges[:-1] - self.edges[0]
        maxima = np.maximum.reduceat(heights, starts, axis=-1).repeat(np.diff(self.edges), axis=-1)
        peaks_hz = np.where(heights == maxima, self.bin_frequencies_hz[self.edges[0] :], 0)
        return np.maximum.reduceat(peaks_hz, starts, axis=-1).astype(np.float32)

    @property
    def _fft_size(self) -> int:
        return -(-self.frame_count // 128) * 128  # a size with small prime factors


def _compute_moving_mean(values: FloatArray, width: int) -> FloatArray:
    sums = _pad_symmetric(values, width // 2 + 1)[..., :-1].cumsum(axis=-1)
    means: FloatArray = (sums[..., width:] - sums[..., :-width]) / width
    return means


def _pad_symmetric(values: FloatArray, margin: int) -> FloatArray:
    left, right = values[..., :margin], values[..., -margin:]
    return np.concatenate([left[..., ::-1], values, right[..., ::-1]], axis=-1)
