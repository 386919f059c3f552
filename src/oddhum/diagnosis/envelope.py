"""Envelope spectra of a bank of demodulation bands, accumulated segment by segment."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from oddhum.diagnosis.spectrum import PADDING_FACTOR, Spectrum, normalize_spectrum
from oddhum.features.kinematics import Kinematics, format_hz
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

HARMONIC_COUNT = 5
MIN_REVOLUTION_COUNT = 16
MAX_SEGMENT_SIZE = 1 << 22
# This resolves 1/64 of the shaft frequency, which is finer than the slip of any race frequency.
_SEGMENT_REVOLUTION_COUNT = 64
# A band holds this many harmonics of the highest defect frequency, or more.
_MIN_BANDWIDTH_FACTOR = 3.2
_MAX_LEVEL_COUNT = 6
_WHITENING_BIN_COUNT = 128
# Relative to the local median. A higher limit lets gear-mesh sidebands beat in the envelope.
# A lower one weakens a defect whose impacts are strictly periodic.
_MAX_WHITENED_MAGNITUDE = 2.0
_TAPER_FRACTION = 0.05
# Whitening would amplify the periodic rounding error of a noise-free signal. Dither masks it.
_DITHER_AMPLITUDE = 1e-6


@dataclass(frozen=True, eq=False)
class BandEnvelope:
    """The envelope spectrum of the band from `low_hz` to `high_hz`."""

    low_hz: float
    high_hz: float
    spectrum: Spectrum


@dataclass(frozen=True, eq=False)
class ChannelSpectra:
    """One channel's low-frequency vibration spectrum, and the envelope spectrum of each band."""

    vibration: Spectrum
    envelopes: list[BandEnvelope]


def compute_channel_spectra(
    blocks: Iterable[FloatArray], sample_rate: int, kinematics: Kinematics
) -> dict[int, ChannelSpectra]:
    """Average the spectra of half-overlapping segments. Memory does not depend on the duration.

    Args:
        blocks: Consecutive samples, each of shape (channel_count, sample_count).
        sample_rate: In Hz.
        kinematics: The shaft speed and bearing, which set the resolution and the bands.

    Returns:
        The spectra by channel index. Constant channels are omitted.

    Raises:
        InputError: The signal is too short, constant or not finite, or `sample_rate` is too low.
    """
    highest_defect_hz = max(kinematics.compute_defect_frequencies_hz().values())
    bands_hz = _create_bands_hz(sample_rate, _MIN_BANDWIDTH_FACTOR * highest_defect_hz)
    max_hz = (HARMONIC_COUNT + 0.6) * highest_defect_hz
    revolution_size = sample_rate / kinematics.shaft_hz
    if MIN_REVOLUTION_COUNT * revolution_size > MAX_SEGMENT_SIZE:
        raise InputError(
            f"{MIN_REVOLUTION_COUNT} revolutions at shaft_rpm={kinematics.shaft_rpm:g} exceed "
            f"{MAX_SEGMENT_SIZE:,} samples at {sample_rate} Hz; resample to a lower rate"
        )
    segment_size = min(
        fft.next_fast_len(round(_SEGMENT_REVOLUTION_COUNT * revolution_size), real=True),
        MAX_SEGMENT_SIZE,
    )

    rng = np.random.default_rng(0)
    power_sums: dict[int, FloatArray] = {}
    segment_counts: dict[int, int] = {}
    for segment in _iterate_segments(blocks, segment_size):
        sample_count = segment.shape[1]
        if sample_count < MIN_REVOLUTION_COUNT * revolution_size:
            raise InputError(
                f"expected at least {MIN_REVOLUTION_COUNT} shaft revolutions "
                f"({MIN_REVOLUTION_COUNT / kinematics.shaft_hz:.3g} s), "
                f"got {sample_count / sample_rate:.3g} s; record for longer"
            )
        if not np.isfinite(segment).all():
            raise InputError("the signal has NaN or infinite samples")
        resolution_hz = sample_rate / sample_count
        band_bins = [slice(*(round(hz / resolution_hz) for hz in band)) for band in bands_hz]
        for index, samples in enumerate(segment):
            if samples.min() < samples.max():
                power = _compute_power(samples, band_bins, round(max_hz / resolution_hz), rng)
                power_sums[index] = power + power_sums.get(index, 0)
                segment_counts[index] = 1 + segment_counts.get(index, 0)
    if not power_sums:
        raise InputError("the signal is empty or constant; check the sensor and --channel")

    bin_hz = resolution_hz / PADDING_FACTOR
    spectra = {}
    for index, (vibration, *envelopes) in sorted(power_sums.items()):
        spectra[index] = ChannelSpectra(
            normalize_spectrum(vibration, bin_hz, segment_counts[index]),
            [
                # An envelope has no content above the width of its band.
                BandEnvelope(
                    low_hz,
                    high_hz,
                    normalize_spectrum(
                        power[: int((high_hz - low_hz) / bin_hz)], bin_hz, segment_counts[index]
                    ),
                )
                for (low_hz, high_hz), power in zip(bands_hz, envelopes, strict=True)
            ],
        )
    return spectra


def _create_bands_hz(sample_rate: int, min_bandwidth_hz: float) -> list[tuple[float, float]]:
    """Return a dyadic bank of half-overlapping bands, from the full range to the narrowest."""
    nyquist_hz = sample_rate / 2
    if nyquist_hz < min_bandwidth_hz:
        raise InputError(
            f"expected a sample rate of at least {format_hz(2 * min_bandwidth_hz)} for this shaft "
            f"speed and bearing, got {sample_rate} Hz"
        )
    return [
        (index * width_hz / 2, (index + 2) * width_hz / 2)
        for level in range(_MAX_LEVEL_COUNT)
        if (width_hz := nyquist_hz / 2**level) >= min_bandwidth_hz
        for index in range(2 ** (level + 1) - 1)
    ]


def _iterate_segments(blocks: Iterable[FloatArray], size: int) -> Iterator[FloatArray]:
    """Yield half-overlapping segments of `size` samples, or all samples if there are fewer."""
    pending: list[FloatArray] = []
    pending_size, is_short = 0, True
    for block in blocks:
        pending.append(block)
        pending_size += block.shape[1]
        if pending_size >= size:
            samples = np.concatenate(pending, axis=1)
            while samples.shape[1] >= size:
                yield samples[:, :size]
                samples = samples[:, size // 2 :]
            pending, pending_size, is_short = [samples], samples.shape[1], False
    if is_short and pending:
        yield np.concatenate(pending, axis=1)


def _compute_power(
    samples: FloatArray, band_bins: list[slice], bin_count: int, rng: np.random.Generator
) -> FloatArray:
    """Return the power spectra of the signal and of each band's envelope, up to `bin_count`.

    The shape is (1 + band_count, PADDING_FACTOR * bin_count).
    """
    samples = samples / np.abs(samples).max()
    samples += _DITHER_AMPLITUDE * rng.standard_normal(len(samples), np.float32) - samples.mean()
    power = np.empty((1 + len(band_bins), PADDING_FACTOR * bin_count))
    power[0] = _compute_periodogram(samples, power.shape[1])
    whitened = _whiten_spectrum(fft.rfft(samples * _create_taper(len(samples), _TAPER_FRACTION)))
    for index, bins in enumerate(band_bins, 1):
        # The inverse FFT of a band's bins is its analytic signal, shifted down and decimated.
        size = fft.next_fast_len(2 * max(bins.stop - bins.start, bin_count), real=True)
        envelope = np.abs(fft.ifft(whitened[bins], size, norm="ortho")) ** 2
        # The logarithm limits the weight of isolated impacts, which would dominate the spectrum.
        envelope = np.log1p(envelope / (envelope.mean() or 1))
        power[index] = _compute_periodogram(envelope - envelope.mean(), power.shape[1])
    return power


def _whiten_spectrum(spectrum: FloatArray) -> FloatArray:
    """Flatten a complex spectrum and limit its tones, without changing any phase.

    Shaft and gear-mesh tones occupy few bins, and would otherwise beat in the envelope. Impacts
    remain, because their timing is in the phase of many bins.
    """
    magnitude = np.abs(spectrum)
    group_count = max(len(magnitude) // _WHITENING_BIN_COUNT, 1)
    groups = magnitude[: group_count * _WHITENING_BIN_COUNT].reshape(group_count, -1)
    centers = (np.arange(group_count) + 0.5) * groups.shape[1]
    floor = np.interp(np.arange(len(magnitude)), centers, np.median(groups, axis=1))
    divisor = np.maximum(floor.astype(magnitude.dtype), magnitude / _MAX_WHITENED_MAGNITUDE)
    whitened: FloatArray = np.divide(
        spectrum, divisor, out=np.zeros_like(spectrum), where=divisor > 0
    )
    return whitened


def _compute_periodogram(samples: FloatArray, bin_count: int) -> FloatArray:
    spectrum = fft.rfft(samples * _create_taper(len(samples), 0.5), PADDING_FACTOR * len(samples))
    power: FloatArray = np.abs(spectrum[:bin_count]) ** 2
    return np.pad(power, (0, bin_count - len(power)))


@lru_cache(maxsize=16)
def _create_taper(size: int, edge_fraction: float) -> FloatArray:
    """Return a Tukey window with cosine edges of `edge_fraction` each; 0.5 gives a Hann window."""
    edge_distance = 0.5 - np.abs(np.linspace(-0.5, 0.5, size, dtype=np.float32))
    taper: FloatArray = np.sin(np.pi / 2 * np.minimum(edge_distance / edge_fraction, 1)) ** 2
    return taper
