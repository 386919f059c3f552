"""Whether the machine is running in a window, from that window alone."""

import numpy as np

from oddhum.features.types import WindowMeasurements
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.scoring.results import Verdict
from oddhum.support.types import BoolArray, FloatArray

STOP_ADVICE = "if the machine stopped normally, teach it this recording with `oddhum update`"

_SILENT_DB = 15.0
_MARGIN_DB = 3.0
_MIN_MONOTONICITY = 0.7
_MACHINE_GAINS = np.geomspace(0.01, 1, 11)
_ROOM_SAMPLE_COUNT = 32
_MAX_DISTANCE_RATIO = 0.5


def check_operating_state(
    measurements: WindowMeasurements, reference_set: ReferenceSet, stopped_set: ReferenceSet
) -> tuple[Verdict, str] | None:
    """Return the verdict and reason of a window in which the machine is not running, or None.

    Args:
        reference_set: Healthy windows of the running machine.
        stopped_set: Windows of the room while the machine is stopped. It may be empty.
    """
    if len(stopped_set) and (state := _check_stop(measurements, reference_set, stopped_set)):
        return state
    deficit_db = float(reference_set.levels_db.min()) - measurements.level_db
    if deficit_db <= _SILENT_DB:
        return None
    reason = (
        f"{deficit_db:.0f} dB quieter than healthy: is the machine off, or the microphone dead?"
    )
    return Verdict.SILENT, reason if len(stopped_set) else f"{reason} {STOP_ADVICE.capitalize()}"


def may_be_stopped(
    measurements: WindowMeasurements, reference_set: ReferenceSet, stopped_set: ReferenceSet
) -> bool:
    """Return whether the machine is known to stop, and some bands are too quiet for it to run."""
    return bool(len(stopped_set)) and _compute_deficit_db(measurements, reference_set) > _MARGIN_DB


def find_ramps(segment_levels_db: FloatArray, running_levels_db: FloatArray) -> BoolArray:
    """Return which windows rise from, or fall to, a level below that of the running machine.

    Args:
        segment_levels_db: The windows to test, shape (window_count, segment_count).
        running_levels_db: The segment levels of healthy running windows.
    """
    edges_db = segment_levels_db[:, [0, -1]]
    step_db = np.ptp(edges_db, axis=1)
    running_step_db = np.quantile(np.abs(running_levels_db[:, 0] - running_levels_db[:, -1]), 0.75)
    # The maximum would count a start-up noise or a bang as a departure from monotonicity.
    range_db = np.quantile(segment_levels_db, 0.75, axis=1) - segment_levels_db.min(axis=1)
    is_ramp: BoolArray = (
        (edges_db.min(axis=1) < np.quantile(running_levels_db, 0.02) - _MARGIN_DB)
        & (step_db > running_step_db + _MARGIN_DB)
        & (step_db >= _MIN_MONOTONICITY * range_db)
    )
    return is_ramp


def compute_sustained_levels_db(segment_levels_db: FloatArray) -> FloatArray:
    """Return the lower quartile over the last axis, which a passing noise does not raise."""
    return np.sort(segment_levels_db)[..., segment_levels_db.shape[-1] // 4]


def _check_stop(
    measurements: WindowMeasurements, running: ReferenceSet, stopped: ReferenceSet
) -> tuple[Verdict, str] | None:
    segments_db = measurements.segment_levels_db
    # Converter noise can be as loud as a quiet room overall, but not in the room's loudest bands.
    deficit_db = _compute_deficit_db(measurements, stopped)
    if deficit_db > _SILENT_DB:
        return Verdict.SILENT, (
            f"{deficit_db:.0f} dB quieter than the room when the machine is stopped: "
            "is the microphone dead?"
        )
    if find_ramps(segments_db[None], running.segment_levels_db)[0]:
        return Verdict.STOPPED, "starting" if segments_db[0] < segments_db[-1] else "stopping"

    running_db = np.quantile(compute_sustained_levels_db(running.segment_levels_db), 0.02)
    room_db = np.median(compute_sustained_levels_db(stopped.segment_levels_db))
    if compute_sustained_levels_db(segments_db) >= (running_db + room_db) / 2:
        return None
    return None if _contains_machine(measurements, running, stopped) else (Verdict.STOPPED, "")


def _compute_deficit_db(measurements: WindowMeasurements, windows: ReferenceSet) -> float:
    """Return by how much 5% of the bands are quieter than in any of `windows`."""
    floor_db = windows.views["steady"][:, 0].min(axis=0)
    return float(np.quantile(floor_db - measurements.features.views["steady"][0], 0.95))


def _contains_machine(
    measurements: WindowMeasurements, running: ReferenceSet, stopped: ReferenceSet
) -> bool:
    """Return whether an attenuated machine in the room fits far better than the room alone.

    A fault, or a lower gain, can make a running machine as quiet as a stop.
    """
    views = measurements.features.views
    machine_db, similar_room_db = (
        windows.views["steady"][windows.find_nearest_indices(views), 0].mean(axis=0)
        for windows in (running, stopped)
    )
    room_db = np.median(
        stopped.views["steady"][:: len(stopped) // _ROOM_SAMPLE_COUNT + 1, 0], axis=0
    )
    powers = 10 ** (room_db / 10) + _MACHINE_GAINS[:, None] * 10 ** (machine_db / 10)
    errors_db = np.vstack([room_db, similar_room_db, 10 * np.log10(powers)]) - views["steady"][0]
    distances_db = np.median(
        np.abs(errors_db - np.median(errors_db, axis=1, keepdims=True)), axis=1
    )
    room_distance_db, similar_room_distance_db, *mixture_distances_db = distances_db.tolist()
    limit_db = min(_MAX_DISTANCE_RATIO * room_distance_db, similar_room_distance_db)
    return bool(min(mixture_distances_db) < limit_db)
