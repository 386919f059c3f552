"""The results of feature extraction."""

from dataclasses import dataclass
from datetime import datetime

from oddhum.features.views import Transient, Views
from oddhum.support.types import FloatArray


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    """The detector input of one window.

    Attributes:
        views: Each view, of shape (statistic_count, band_count), in dB.
        spectrogram: Log-Mel levels of shape (band_count, frame_count), if the trainer needs them.
    """

    views: Views
    spectrogram: FloatArray | None = None


@dataclass(frozen=True, eq=False)
class WindowMeasurements:
    """The features and signal statistics of a valid window.

    Attributes:
        transient: The loudest interval, which the features exclude.
        modulation_peaks_hz: The frequency of the highest peak in each modulation band,
            shape (channel_count, modulation_band_count).
        level_db, segment_levels_db: The RMS level of the window, and of its consecutive eighths.
        clipped_fraction: The fraction of samples that repeat the maximum or the minimum.
        lossy_encoding: The name of the source's lossy encoding, or "".
        fingerprint: A checksum of the samples, which identifies duplicates.
        correction: The sensor fault that was removed from the samples, or "".
    """

    features: WindowFeatures
    transient: Transient
    modulation_peaks_hz: FloatArray
    level_db: float
    segment_levels_db: FloatArray
    clipped_fraction: float
    lossy_encoding: str
    fingerprint: int
    correction: str = ""


@dataclass(frozen=True)
class InvalidWindow:
    """Why a window has no score. `is_silent` distinguishes a missing signal from a bad one."""

    reason: str
    is_silent: bool = False


@dataclass(frozen=True, eq=False)
class ExtractedWindow:
    """One window of a recording, from `start` to `end` in seconds.

    `overlaps` marks a recording's last window when it shares samples with the previous one.
    """

    file: str
    start: float
    end: float
    overlaps: bool
    measurements: WindowMeasurements | InvalidWindow
    recorded_at: datetime | None = None
