"""Short-time power spectra and band powers: the kernel of every feature."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from oddhum.support.types import FloatArray

# A chunk of frames fits in the L2 cache, yet is long enough to amortize the interpreter.
_CHUNK_SAMPLE_COUNT = 3 << 17
_MIN_CHUNK_FRAME_COUNT = 4  # the FFT is vectorized across frames
_BANDS_PER_BLOCK = 16


def iterate_power_spectra(samples: FloatArray, fft_size: int) -> Iterator[FloatArray]:
    """Yield the power spectra of half-overlapping periodic Hann frames, in consecutive chunks.

    `samples` has shape (..., sample_count). Each chunk is float32, of shape
    (..., frame_count, fft_size // 2 + 1).
    """
    _raise_mmap_threshold()
    samples, hop = np.ascontiguousarray(samples), fft_size // 2
    shape = *samples.shape[:-1], samples.shape[-1] // hop - 1, fft_size
    strides = *samples.strides[:-1], hop * samples.itemsize, samples.itemsize
    frames = np.ndarray(shape, samples.dtype, samples.data, strides=strides)
    chunk_size = max(_CHUNK_SAMPLE_COUNT // fft_size, _MIN_CHUNK_FRAME_COUNT)
    for start in range(0, shape[-2], chunk_size):
        chunk = frames[..., start : start + chunk_size, :]
        tapered = np.einsum("...n,n->...n", chunk, _get_taper(fft_size))  # faster than `*`
        # With any other `norm`, NumPy transforms float32 in double precision, 8× slower.
        power = np.abs(np.fft.rfft(tapered, norm="forward"))
        yield np.square(power, out=power)


def build_triangular_filters(frequencies_hz: FloatArray, edges_hz: FloatArray) -> FloatArray:
    """Return unit-area weights of shape (len(frequencies_hz), len(edges_hz) - 2).

    Band `i` spans the edges `i` to `i + 2`.
    """
    hz, low, peak, high = frequencies_hz[:, None], edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]
    heights = np.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clip(0)
    weights: FloatArray = heights * 2 / (high - low)
    return weights.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Filterbank:
    """Triangular bands of a short-time power spectrum."""

    sample_rate: int
    fft_size: int
    edges_hz: FloatArray

    @property
    def count(self) -> int:
        return len(self.edges_hz) - 2

    @property
    def hop_seconds(self) -> float:
        return self.fft_size / 2 / self.sample_rate

    @property
    def centers_hz(self) -> FloatArray:
        return self.edges_hz[1:-1]

    def compute_power(self, samples: FloatArray) -> FloatArray:
        """Map (..., sample_count) to float32 (..., frame_count, band_count).

        Frame `t` starts at sample `t * fft_size / 2`.
        """
        frame_count = 2 * samples.shape[-1] // self.fft_size - 1
        power = np.empty((*samples.shape[:-1], frame_count, self.count), np.float32)
        start = 0
        for spectra in iterate_power_spectra(samples, self.fft_size):
            stop = start + spectra.shape[-2]
            for bins, bands, weights in self._blocks:
                np.matmul(spectra[..., bins], weights, out=power[..., start:stop, bands])
            start = stop
        return power

    @cached_property
    def _blocks(self) -> list[tuple[slice, slice, FloatArray]]:
        """The blocks on the diagonal of the filter matrix, which is zero elsewhere."""
        frequencies_hz = np.fft.rfftfreq(self.fft_size, 1 / self.sample_rate)
        filters = build_triangular_filters(frequencies_hz, self.edges_hz)
        blocks = []
        for first in range(0, self.count, _BANDS_PER_BLOCK):
            bands = slice(first, first + _BANDS_PER_BLOCK)
            used = np.flatnonzero(filters[:, bands].any(axis=1))
            bins = slice(used.min(initial=len(filters)), used.max(initial=0) + 1)
            blocks.append((bins, bands, filters[bins, bands].copy()))
        return blocks


def convert_power_to_db(power: FloatArray, floor: float | FloatArray) -> FloatArray:
    """Return 10·log10(power + floor) as a new array."""
    levels_db: FloatArray = power + np.asarray(floor, np.float32)
    np.log(levels_db, out=levels_db)
    levels_db *= np.float32(10 / np.log(10))
    return levels_db


@cache
def _get_taper(fft_size: int) -> FloatArray:
    """Return the Hann window, times the size that `norm="forward"` divides by."""
    return (np.hanning(fft_size + 1)[:-1] * fft_size).astype(np.float32)


@cache
def _raise_mmap_threshold() -> None:
    """Make glibc reuse freed blocks instead of faulting them in again for every window.

    Its dynamic M_MMAP_THRESHOLD (mallopt(3)) rises to the largest block that has been freed.
    """
    np.empty(16 << 20, np.uint8)
