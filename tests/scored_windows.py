"""Scored windows built from one letter each, for the tests of rules over time."""

import numpy as np

from oddhum.scoring.results import Row, ScoredWindow, Verdict

WINDOW_SECONDS = 10
_BAND_COUNT = 48
_VERDICTS = {
    ".": Verdict.HEALTHY,
    "_": Verdict.STOPPED,
    "u": Verdict.UNFAMILIAR,
    "s": Verdict.SILENT,
    "x": Verdict.UNUSABLE,
    "c": Verdict.UNUSABLE,
}


def create_windows(letters, file="stream.wav"):
    """Return one window per letter.

    `.` is healthy, `_` stopped, `u` unfamiliar, `s` silent, `x` undecodable and `c` clipped. The
    rest are anomalies: `A` gross, `a` marginal, `q` quieter than running, and `N` a noise whose
    spectrum differs each time.
    """
    return [_create_window(letter, index, file) for index, letter in enumerate(letters)]


def _create_window(letter, index, file):
    start, verdict = float(index * WINDOW_SECONDS), _VERDICTS.get(letter, Verdict.ANOMALY)
    times = start, start + WINDOW_SECONDS
    levels_db = None if letter in "sx" else np.zeros(8)
    if letter in "sxc_":
        return ScoredWindow(Row(file, *times, None, None, verdict, ""), segment_levels_db=levels_db)
    change_db = {".": 1, "u": 4, "a": 7}.get(letter, 20)
    residual_db = np.zeros(_BAND_COUNT)
    residual_db[index % _BAND_COUNT if letter == "N" else 0] = change_db
    p_value = 0.5 if letter == "." else 0.001
    return ScoredWindow(
        Row(file, *times, 1.0, p_value, verdict, letter, change_db),
        segment_levels_db=levels_db,
        residual_db=residual_db,
        may_be_stopped=letter == "q",
    )
