"""Signal checks that precede feature extraction: level, clipping and sensor faults."""

from dataclasses import dataclass

import numpy as np

from oddhum.audio.sensor_faults import (
    MIN_CONSTANT_SAMPLE_COUNT,
    find_dropouts,
    find_repeated_buffer,
    remove_settling_offset,
)
from oddhum.audio.windows import Window
from oddhum.support.types import FloatArray

_MIN_SIGNAL_FRACTION = 0.8


@dataclass(frozen=True, eq=False)
class CleanSignal:
    """A window's zero-mean samples without padding, which began `lead_seconds` into it.

    `correction` names a sensor fault that was removed from them.
    """

    samples: FloatArray
    lead_seconds: float
    correction: str = ""


@dataclass(frozen=True)
class SensorFault:
    """`is_silent` distinguishes a missing signal from a corrupt one."""

    reason: str
    is_silent: bool = False


def check_sensor(window: Window, window_seconds: float) -> CleanSignal | SensorFault:
    """Return the signal to analyze, or the sensor's fault. The samples must be finite."""
    spans = [find_signal_span(channel) for channel in window.samples]
    start, stop = max(span.start for span in spans), min(span.stop for span in spans)
    signal_seconds = max(stop - start, 0) / window.sample_rate
    if signal_seconds < _MIN_SIGNAL_FRACTION * window_seconds:
        missing_seconds = window.end - window.start - signal_seconds
        reason = f"no signal at all for {missing_seconds:.1f} s: is the microphone connected?"
        return SensorFault(reason, is_silent=True)
    samples = window.samples[:, start:stop]
    lead_seconds = start / window.sample_rate
    for channel in samples:
        if fault := _find_stream_fault(channel, window.sample_rate, window.start + lead_seconds):
            return fault
    samples, correction = _subtract_mean(samples), ""
    if settling_size := max(map(remove_settling_offset, samples)):
        seconds = settling_size / window.sample_rate
        correction = f"sensor: an offset that settles in {seconds:.2g} s was removed"
        samples = _subtract_mean(samples)
    return CleanSignal(samples, lead_seconds, correction)


def find_signal_span(samples: FloatArray) -> slice:
    """Return the span of one channel without constant padding, such as leading zeros."""
    start = _count_leading_constants(samples)
    return slice(start, max(start, len(samples) - _count_leading_constants(samples[::-1])))


def compute_clipped_fraction(samples: FloatArray, excluded: slice) -> float:
    """Return the fraction of one channel's samples that repeat its maximum or minimum."""
    repeat_count = 0
    for extreme in samples.max(), samples.min():
        is_extreme = samples == extreme
        is_extreme[excluded] = False
        repeat_count += max(int(np.count_nonzero(is_extreme)) - 1, 0)
    return repeat_count / len(samples)


def _count_leading_constants(samples: FloatArray) -> int:
    if (samples[:MIN_CONSTANT_SAMPLE_COUNT] != samples[0]).any():
        return 0
    return int((samples != samples[0]).argmax()) or len(samples)


def _find_stream_fault(samples: FloatArray, sample_rate: int, start: float) -> SensorFault | None:
    if dropouts := find_dropouts(samples, sample_rate):
        milliseconds = 1000 * sum(run.stop - run.start for run in dropouts) / sample_rate
        return SensorFault(
            f"digital dropout: {milliseconds:,.0f} ms of zeros from "
            f"{start + dropouts[0].start / sample_rate:.2f} s; check the cable and the recorder"
        )
    if size := find_repeated_buffer(samples):
        return SensorFault(
            f"the stream repeats one buffer of {size:,} samples; restart the recorder"
        )
    return None


def _subtract_mean(samples: FloatArray) -> FloatArray:
    centered: FloatArray = samples - samples.mean(axis=1, keepdims=True)
    return centered
