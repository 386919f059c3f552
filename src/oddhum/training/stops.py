"""Separation of the training windows into running, stopped and ramps, without labels."""

import numpy as np

from oddhum.scoring.operating_state import find_ramps
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.types import BoolArray, FloatArray

_MODE_RADIUS_DB = 2.0
_MIN_STOPPED_COUNT, _MIN_RUNNING_COUNT, _MIN_RUNNING_FRACTION = 3, 8, 0.04
_MIN_GAP_DB, _CERTAIN_GAP_DB = 8.0, 25.0
_MODE_TOLERANCE_DB = 6.0
_RARE_FRACTION, _MIN_LINE_DB = 0.25, 1.5
_MAX_SPECTRAL_SPREAD_DB = 4.0
_SPEED_RATIOS = np.geomspace(0.35, 1.1, 160)
_SMOOTHING_BAND_COUNT = 11
_MIN_EXCESS_DB, _MIN_COMPARED_BAND_COUNT = 4.0, 20
_MIN_CORRELATION = 0.47


def find_stops(windows: ReferenceSet, centers_hz: FloatArray) -> tuple[BoolArray, BoolArray]:
    """Return which windows are stopped, and which are ramps. Neither kind is fitted.

    A stop is a mode of the level distribution that is far below a running mode and lacks its
    spectral lines at any speed. A doubtful mode is not a stop: learning a stop as a healthy
    sound is harmless, whereas the opposite mistake would leave a slow speed unmonitored.

    Args:
        centers_hz: The band frequencies of one channel of the steady view.
    """
    segments_db = windows.segment_levels_db
    levels_db = np.median(segments_db, axis=1)
    spectra_db = windows.views["steady"].reshape(len(windows), -1, len(centers_hz)).mean(axis=1)
    modes = _find_modes(levels_db)
    running_modes = [mode for mode in modes if _can_be_running(mode, spectra_db)]

    def compute_mode_level_db(mode: BoolArray) -> float:
        return float(np.median(levels_db[mode]))

    candidates = []
    for rank, running in enumerate(running_modes, 1):
        running_db = compute_mode_level_db(running)
        quieter = [mode for mode in modes if compute_mode_level_db(mode) < running_db - _MIN_GAP_DB]
        if not quieter:
            continue
        room = (
            running_modes[rank] if rank < len(running_modes) else max(quieter, key=np.count_nonzero)
        )
        if (gap_db := running_db - compute_mode_level_db(room)) < _MIN_GAP_DB:
            continue
        room_db = np.median(spectra_db[room], axis=0)
        machines_db = [np.median(spectra_db[mode], axis=0) for mode in running_modes[:rank]]
        # A machine that rarely runs adds lines to the room's spectrum; a rare loud noise does not.
        added_lines_db = _subtract_envelope(machines_db[-1]) - _subtract_envelope(room_db).clip(0)
        is_rare = np.mean(levels_db > running_db - gap_db / 2) < _RARE_FRACTION
        may_be_noise = is_rare and added_lines_db.max() < _MIN_LINE_DB
        if gap_db >= _CERTAIN_GAP_DB or not (
            may_be_noise or any(_may_be_machine(each, room_db, centers_hz) for each in machines_db)
        ):
            candidates.append((gap_db, running_db))
    if not candidates:
        # Too few to form a mode, but too quiet to be the machine.
        slowest_db = (
            compute_mode_level_db(running_modes[-1]) if running_modes else np.median(levels_db)
        )
        return levels_db < slowest_db - _CERTAIN_GAP_DB, np.zeros(len(windows), bool)

    gap_db, running_db = max(candidates)
    is_running = levels_db >= running_db - min(gap_db / 2, _MODE_TOLERANCE_DB)
    is_ramp = find_ramps(segments_db, segments_db[is_running])
    # The end of a ramp would put the machine's spectrum into the room's.
    room_limit_db = running_db - gap_db + min(gap_db / 2, _MODE_TOLERANCE_DB)
    is_stopped = segments_db[:, [0, -1]].max(axis=1).clip(levels_db) < room_limit_db
    return is_stopped, ~is_stopped & (is_ramp | ~is_running)


def _find_modes(levels_db: FloatArray) -> list[BoolArray]:
    """Return the members of each local maximum of the level density, loudest first."""
    grid_db = np.arange(levels_db.max() + 1, levels_db.min() - 1, -0.25)
    counts, _ = np.histogram(-levels_db, -grid_db)
    radius = round(_MODE_RADIUS_DB / 0.25)
    density = np.convolve(counts, np.hanning(4 * radius + 1))[2 * radius - 1 : 1 - 2 * radius]
    is_peak = (density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:])
    modes = [np.abs(levels_db - peak_db) <= _MODE_RADIUS_DB for peak_db in grid_db[:-1][is_peak]]
    return [mode for mode in modes if mode.sum() >= _MIN_STOPPED_COUNT]


def _can_be_running(mode: BoolArray, spectra_db: FloatArray) -> bool:
    """Loud interference and ramps form modes too, but rare ones whose spectra are all different."""
    if mode.sum() < max(_MIN_RUNNING_COUNT, _MIN_RUNNING_FRACTION * len(mode)):
        return False
    deviations_db = spectra_db[mode] - np.median(spectra_db[mode], axis=0)
    return bool(np.median(deviations_db.std(axis=1)) <= _MAX_SPECTRAL_SPREAD_DB)


def _may_be_machine(running_db: FloatArray, quiet_db: FloatArray, centers_hz: FloatArray) -> bool:
    """Return whether a quiet mode has lines of its own, or the running mode's at some speed."""
    # In the other bands the room dominates both spectra, so they would always correlate.
    is_machine_band = running_db - quiet_db > _MIN_EXCESS_DB
    if is_machine_band.sum() < _MIN_COMPARED_BAND_COUNT:
        return True
    quiet_lines_db = _subtract_envelope(quiet_db)
    # A line of the room would also be in the running spectrum, so this one is the machine's.
    if np.minimum(quiet_lines_db, quiet_db - running_db).max() > _MIN_EXCESS_DB:
        return True
    for ratio in _SPEED_RATIOS:
        is_compared = is_machine_band & (centers_hz / ratio < centers_hz[-1])
        if is_compared.sum() >= _MIN_COMPARED_BAND_COUNT:
            lines_db = _subtract_envelope(np.interp(centers_hz / ratio, centers_hz, running_db))
            first, second = lines_db[is_compared], quiet_lines_db[is_compared]
            if first @ second > _MIN_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
                return True
    return False


def _subtract_envelope(spectrum_db: FloatArray) -> FloatArray:
    padded_db = np.pad(spectrum_db, _SMOOTHING_BAND_COUNT // 2, "edge")
    kernel = np.full(_SMOOTHING_BAND_COUNT, 1 / _SMOOTHING_BAND_COUNT)
    lines_db: FloatArray = spectrum_db - np.convolve(padded_db, kernel, "valid")
    return lines_db
