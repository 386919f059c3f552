"""`change_db`: the physical size of a change, whatever its statistical significance."""

import math

import numpy as np

from oddhum.features.views import Views
from oddhum.support.types import FloatArray

# Bands per band of the impacts view. Coarse bands ignore a tone that only shifts with the speed.
_BAND_RATIOS = frozendict(steady=1, peaks=2, impacts=1)
_NEIGHBOR_COUNT = 3
_LARGEST_COUNT = 3


def compute_coarse_levels_db(views: Views) -> FloatArray:
    """Average stacked views over statistics and into coarse bands, shape (window_count, n)."""
    window_count, _, band_count = views["impacts"].shape
    levels_db = []
    for name, ratio in _BAND_RATIOS.items():
        bands_db = views[name].mean(axis=1)
        count = min(ratio * band_count, bands_db.shape[1])
        levels_db.append(bands_db.reshape(window_count, count, -1).mean(axis=2))
    return np.hstack(levels_db)


def compute_residual_db(levels_db: FloatArray, healthy_levels_db: FloatArray) -> FloatArray:
    """Return the median difference from the nearest healthy windows."""
    differences_db = levels_db - healthy_levels_db
    squared = np.vecdot(differences_db, differences_db)
    nearest = squared.argpartition(min(_NEIGHBOR_COUNT, len(squared)) - 1)[:_NEIGHBOR_COUNT]
    return compute_median(differences_db[nearest])


def compute_change_db(residual_db: FloatArray) -> float:
    """Return the root sum of squares of a residual's level shift and its change of shape."""
    shift_db = float(compute_median(residual_db))
    largest_db = np.sort(np.abs(residual_db - shift_db))[-_LARGEST_COUNT:].tolist()
    return math.hypot(shift_db, sum(largest_db) / len(largest_db))


def compute_median(values: FloatArray) -> FloatArray:
    """Return `np.median(values, axis=0)` of a few finite values, with a tenth of its overhead."""
    ordered = np.sort(values, axis=0)
    median: FloatArray = (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2
    return median
