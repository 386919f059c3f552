"""Recurrence: whether two windows show the same change, and whether a transient is a knock."""

from collections import deque
from dataclasses import replace

import numpy as np

from oddhum.features.types import WindowMeasurements
from oddhum.scoring.effect_size import compute_median
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.scoring.results import ScoredWindow, Verdict
from oddhum.support.types import FloatArray

_MIN_EXCESS_DB, _EXCESS_BAND_COUNT = 4.0, 2
_MIN_KNOCK_COUNT, _KNOCK_SPAN = 3, 4
_MAX_RELATIVE_DISTANCE = 0.5


def compute_transient_residual_db(
    measurements: WindowMeasurements, healthy: ReferenceSet
) -> FloatArray:
    """Return how far the transient exceeds its own window and healthy ones, shape (band_count,)."""
    neighbors = healthy.find_nearest_indices(measurements.features.views)
    typical_db = compute_median(healthy.transient_peaks_db[neighbors])
    ordinary_db = np.maximum(measurements.features.views["impacts"][0], typical_db)
    residual_db: FloatArray = np.maximum(measurements.transient.peaks_db - ordinary_db, 0)
    return residual_db


def compute_transient_excess_db(measurements: WindowMeasurements, healthy: ReferenceSet) -> float:
    """Return the size of the transient's residual, or 0 if it is negligible."""
    residual_db = compute_transient_residual_db(measurements, healthy)
    excess_db = float(np.sort(residual_db)[-_EXCESS_BAND_COUNT:].mean())
    return excess_db if excess_db >= _MIN_EXCESS_DB else 0.0


def is_same_change(first_db: FloatArray | None, second_db: FloatArray | None) -> bool:
    """Return whether two residuals agree in sign and size where either of them is large.

    None stands for a window without a residual, such as a clipped one, and matches only None.
    """
    if first_db is None or second_db is None:
        return first_db is second_db
    magnitudes_db = np.maximum(np.abs(first_db), np.abs(second_db))
    is_large = magnitudes_db >= magnitudes_db.max() / 2
    distance = np.linalg.norm((first_db - second_db)[is_large])
    return bool(distance <= _MAX_RELATIVE_DISTANCE * np.linalg.norm(magnitudes_db[is_large]))


class RecordingSequence:
    """Turns a window into an `anomaly` when its transient recurs in the preceding windows.

    Transients with different spectra are unrelated noises, however many there are.
    """

    def __init__(self) -> None:
        self._previous: deque[ScoredWindow] = deque(maxlen=_KNOCK_SPAN - 1)

    def step(self, scored: ScoredWindow) -> ScoredWindow:
        """Return `scored`, revised if it holds a knock. Windows without a score are skipped."""
        if scored.row.score is None:
            return scored
        # An overlapping window may hold the same transient as its predecessor.
        earlier = list(self._previous)[:-1] if scored.overlaps else self._previous
        is_knock = (
            scored.transient_db
            and 1
            + sum(
                is_same_change(scored.transient_residual_db, other.transient_residual_db)
                for other in earlier
                if other.transient_db
            )
            >= _MIN_KNOCK_COUNT
        )
        if not scored.overlaps:
            self._previous.append(scored)
        if not is_knock:
            return scored
        reason = scored.row.reason.replace("one-off sound", "a knock repeats in each window, here")
        return replace(scored, row=replace(scored.row, verdict=Verdict.ANOMALY, reason=reason))
