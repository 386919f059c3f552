"""Averaged power spectra, relative to their noise floor."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage, special

from oddhum.support.types import FloatArray

# Spectra are zero-padded by this factor, so that a line between two bins loses under 0.4 dB.
PADDING_FACTOR = 2
_MIN_FLOOR_BIN_COUNT = 64 * PADDING_FACTOR
# Hann segments that overlap by half are slightly correlated (Welch, 1967).
_OVERLAP_EFFICIENCY = 0.947


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A Welch spectrum divided by its noise floor.

    Attributes:
        power_ratios: Shape (bin_count,), from 0 Hz. In noise they are gamma-distributed, with a
            mean of 1 and a shape parameter of `average_count`.
        bin_hz: The spacing of the bins.
        average_count: The equivalent number of independent segments.
    """

    power_ratios: FloatArray
    bin_hz: float
    average_count: float

    @property
    def frequencies_hz(self) -> FloatArray:
        return np.arange(len(self.power_ratios)) * self.bin_hz

    def get_ratios_at(self, hz: ArrayLike) -> FloatArray:
        """Return the power ratios of the bins nearest to `hz`, and 0 outside the spectrum."""
        indices = np.rint(np.asarray(hz) / self.bin_hz).astype(int)
        is_inside = (indices > 0) & (indices < len(self.power_ratios))
        return np.where(is_inside, self.power_ratios.take(indices, mode="clip"), 0)

    def compute_threshold(self, p_value: float) -> float:
        """Return the power ratio that a bin of noise exceeds with probability `p_value`."""
        return float(special.gammainccinv(self.average_count, p_value) / self.average_count)


def normalize_spectrum(power: FloatArray, bin_hz: float, segment_count: int) -> Spectrum:
    """Divide `power`, summed over `segment_count` half-overlapping segments, by its floor."""
    average_count = 1 + _OVERLAP_EFFICIENCY * (segment_count - 1)
    # With infinite padding below 0 Hz, the running median follows a floor that rises toward 0 Hz,
    # as under a fluctuating load. Reflection would underestimate it and create false lines.
    margin = _MIN_FLOOR_BIN_COUNT // 2
    padded = np.pad(power, (margin, 0), constant_values=np.inf)
    median = ndimage.median_filter(padded, 2 * margin + 1, mode="mirror")[margin:]
    mean = median * average_count / special.gammainccinv(average_count, 0.5)
    ratios = np.divide(power, mean, out=np.zeros_like(power), where=mean > 0)
    return Spectrum(ratios, bin_hz, average_count)
