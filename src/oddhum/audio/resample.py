"""Sample rate conversion, and the bandwidth that it preserves."""

lazy import soxr

from oddhum.support.types import FloatArray

# Resamplers and converters roll off above this fraction of the sample rate.
_PASSBAND_FRACTION = 0.455


def resample(samples: FloatArray, sample_rate: int, target_rate: int) -> FloatArray:
    """Convert (samples[, channels]) from `sample_rate` to `target_rate`, both in Hz."""
    if sample_rate == target_rate:
        return samples
    resampled: FloatArray = soxr.resample(samples, sample_rate, target_rate)
    return resampled


def get_max_frequency_hz(sample_rate: int) -> float:
    """The highest frequency that is analyzed. 44.1 and 48 kHz recordings are interchangeable."""
    return 20_000.0 if sample_rate == 48_000 else 0.45 * sample_rate


def covers_bandwidth(sample_rate: int, max_frequency_hz: float) -> bool:
    """Whether a recording at `sample_rate` is unattenuated up to `max_frequency_hz`."""
    return max_frequency_hz <= _PASSBAND_FRACTION * sample_rate
