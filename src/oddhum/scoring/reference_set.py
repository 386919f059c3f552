"""The stored measurements of healthy windows. Audio cannot be recovered from them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from oddhum.features.types import WindowMeasurements
from oddhum.features.views import Views, select_windows, stack_views
from oddhum.support.types import BoolArray, FloatArray, IntArray

_NEIGHBOR_COUNT = 5
_MAX_STD_SAMPLE_COUNT = 60
_MIN_STD_DB = 0.2


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """The `WindowMeasurements` of several windows. Every array has one entry per window."""

    views: Views
    transient_peaks_db: FloatArray
    levels_db: FloatArray
    segment_levels_db: FloatArray
    clipped_fractions: FloatArray
    is_lossy: BoolArray
    fingerprints: IntArray

    @classmethod
    def from_measurements(cls, windows: Sequence[WindowMeasurements]) -> Self:
        return cls(
            views=stack_views([window.features.views for window in windows]),
            transient_peaks_db=np.array([window.transient.peaks_db for window in windows]),
            levels_db=np.array([window.level_db for window in windows]),
            segment_levels_db=np.array([window.segment_levels_db for window in windows]),
            clipped_fractions=np.array([window.clipped_fraction for window in windows], float),
            is_lossy=np.array([bool(window.lossy_encoding) for window in windows]),
            fingerprints=np.array([window.fingerprint for window in windows], np.int64),
        )

    def __len__(self) -> int:
        return len(self.fingerprints)

    def __getitem__(self, selection: IntArray | BoolArray) -> ReferenceSet:
        columns = (getattr(self, column.name)[selection] for column in fields(self)[1:])
        return ReferenceSet(select_windows(self.views, selection), *columns)

    def __add__(self, other: ReferenceSet) -> ReferenceSet:
        """Concatenate. Only the views that both sets have are kept."""
        if not len(other):
            return self
        views = {
            name: np.concatenate([view, other.views[name]])
            for name, view in self.views.items()
            if name in other.views
        }
        columns = (
            np.concatenate([getattr(self, column.name), getattr(other, column.name)])
            for column in fields(self)[1:]
        )
        return ReferenceSet(views, *columns)

    def find_nearest_indices(self, views: Views) -> IntArray:
        """Return the indices of the windows with the nearest level-normalized spectra."""
        differences = self._normalized_spectra_db - _subtract_mean_level(views["steady"][0])
        indices: IntArray = np.vecdot(differences, differences).argsort()[:_NEIGHBOR_COUNT]
        return indices

    @cached_property
    def neighbor_std_db(self) -> Views:
        """The RMS difference of each view value between a window and its nearest neighbors."""
        sample = np.unique(np.linspace(0, len(self) - 1, _MAX_STD_SAMPLE_COUNT).astype(int))
        nearest = [self.find_nearest_indices(select_windows(self.views, i))[1:] for i in sample]
        return {
            name: np.sqrt(np.mean((view[sample] - view[nearest].mean(axis=1)) ** 2, axis=0))
            + _MIN_STD_DB
            for name, view in self.views.items()
        }

    @cached_property
    def _normalized_spectra_db(self) -> FloatArray:
        return _subtract_mean_level(self.views["steady"][:, 0])


def _subtract_mean_level(spectra_db: FloatArray) -> FloatArray:
    normalized_db: FloatArray = spectra_db - spectra_db.mean(axis=-1, keepdims=True)
    return normalized_db
