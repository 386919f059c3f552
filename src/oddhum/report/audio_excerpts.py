"""MP3 excerpts of windows, of bounded duration."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import soundfile

from oddhum.audio.quality import find_signal_span
from oddhum.audio.resample import resample
from oddhum.audio.windows import Window
from oddhum.support.types import FloatArray

_MIN_EXCERPT_SECONDS, _MAX_EXCERPT_SECONDS = 0.5, 10.0
_MIN_AUDIBLE_SAMPLE_RATE = 1000
_MP3_SAMPLE_RATES = (16_000, 32_000, 44_100, 48_000)
_PEAK_AMPLITUDE = 0.5  # MP3 overshoots by up to 4 dB on a broadband transient


@dataclass(frozen=True)
class AudioExcerpt:
    """The part of `file` from `start` to `end`, in seconds."""

    file: str
    start: float
    end: float
    mp3: bytes


def encode_excerpts(
    windows: Sequence[Window], *, center_seconds: float, channel_index: int = 0
) -> list[AudioExcerpt]:
    """Encode one channel of each window, all at the same gain.

    Args:
        windows: Windows of equal duration.
        center_seconds: The time within a long window on which its excerpt is centered.
        channel_index: The channel to encode.

    Returns:
        One excerpt per window; none if the first is too short or too low in frequency to hear.
    """
    first = windows[0]
    if (
        first.sample_rate < _MIN_AUDIBLE_SAMPLE_RATE
        or first.end - first.start < _MIN_EXCERPT_SECONDS
    ):
        return []
    cropped = [_crop_window(window, center_seconds) for window in windows]
    signals = [_remove_offset(window.samples[channel_index]) for window in cropped]
    gain = _PEAK_AMPLITUDE / max(1e-30, *(float(np.abs(signal).max()) for signal in signals))
    return [
        AudioExcerpt(
            window.file, window.start, window.end, _encode_mp3(gain * signal, window.sample_rate)
        )
        for window, signal in zip(cropped, signals, strict=True)
    ]


def _crop_window(window: Window, center_seconds: float) -> Window:
    sample_count = window.samples.shape[1]
    size = min(round(_MAX_EXCERPT_SECONDS * window.sample_rate), sample_count)
    offset = min(
        max(round(center_seconds * window.sample_rate) - size // 2, 0), sample_count - size
    )
    start = window.start + offset / window.sample_rate
    return replace(window, start=start, samples=window.samples[:, offset : offset + size])


def _remove_offset(samples: FloatArray) -> FloatArray:
    """Subtract the DC offset, which would click and use up the headroom."""
    centered, span = np.zeros_like(samples), find_signal_span(samples)
    centered[span] = samples[span] - (samples[span].mean() if span.stop > span.start else 0)
    return centered


def _encode_mp3(samples: FloatArray, sample_rate: int) -> bytes:
    mp3_rate = next(
        (rate for rate in _MP3_SAMPLE_RATES if rate >= sample_rate), _MP3_SAMPLE_RATES[-1]
    )
    file = io.BytesIO()
    resampled = resample(samples, sample_rate, mp3_rate)
    soundfile.write(
        file, resampled, mp3_rate, format="MP3", bitrate_mode="CONSTANT", compression_level=0.4
    )
    return file.getvalue()
