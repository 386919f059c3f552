"""Spectra at the resolution that the history stores and the charts show."""

import zlib
from dataclasses import dataclass

import numpy as np

from oddhum.model.model import Model
from oddhum.support.types import FloatArray

_MAX_BAND_COUNT = 96
_HEALTHY_QUANTILES = 0.01, 0.5, 0.99
_STORED_TYPE = "<f2"


@dataclass(frozen=True, eq=False)
class SpectrumLayout:
    """A model's steady bands in groups, with the channels side by side.

    Attributes:
        group_starts: The index of the first band of each group.
        frequencies_hz: (groups,) center frequencies.
        healthy_db: (3, groups) the lower limit, median and upper limit of healthy levels.
    """

    group_starts: list[int]
    channel_count: int
    frequencies_hz: FloatArray
    healthy_db: FloatArray

    @classmethod
    def create_for_model(cls, model: Model) -> SpectrumLayout:
        centers_hz = model.extractor.analyzer.steady_filterbank.centers_hz
        reference_db = model.reference_set.views["steady"][:, 0]
        band_count, channel_count = len(centers_hz), reference_db.shape[1] // len(centers_hz)
        groups = np.array_split(np.arange(band_count), min(band_count, _MAX_BAND_COUNT))
        starts = [
            channel * band_count + int(group[0])
            for channel in range(channel_count)
            for group in groups
        ]
        frequencies_hz = np.tile([centers_hz[group].mean() for group in groups], channel_count)
        grouped_db = np.maximum.reduceat(reference_db, starts, axis=1)
        healthy_db = np.quantile(grouped_db, _HEALTHY_QUANTILES, axis=0)
        return cls(starts, channel_count, frequencies_hz, healthy_db)

    @property
    def checksum(self) -> int:
        """Equal for layouts whose spectra can be compared."""
        return zlib.crc32(self.frequencies_hz.astype("<f4").tobytes())

    def group_bands(self, spectrum_db: FloatArray) -> FloatArray:
        """Return each group's maximum, which preserves a narrow tone."""
        return np.maximum.reduceat(spectrum_db.ravel(), self.group_starts)


def encode_spectrum(levels_db: FloatArray) -> bytes:
    return levels_db.astype(_STORED_TYPE).tobytes()


def decode_spectrum(content: bytes) -> FloatArray:
    return np.frombuffer(content, _STORED_TYPE).astype(np.float32)
