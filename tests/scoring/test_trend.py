from dataclasses import replace

import numpy as np
import pytest
from scored_windows import WINDOW_SECONDS, create_windows

from oddhum.scoring.calibration import Calibration
from oddhum.scoring.trend import TrendDetector


def detect_trends(calibration, shifts, rng):
    """Return (index, trend) pairs. Each shift is in standard deviations of the score and in dB."""
    detector, [template] = TrendDetector(calibration, WINDOW_SECONDS), create_windows(".")
    trends = []
    for index, shift in enumerate(shifts):
        p_value = calibration.compute_p_value(rng.normal(shift))
        row = replace(template.row, start=index, p_value=p_value)
        if trend := detector.step(replace(template, row=row, residual_db=np.full(8, shift))):
            trends.append((index, trend))
    return trends


def create_calibration(rng, count=70):
    return Calibration(rng.standard_normal(count), 0.01)


def test_lasting_change_is_reported_once_with_its_size_and_start():
    rng, timely_count = np.random.default_rng(0), 0
    for _ in range(30):
        [(index, trend)] = detect_trends(create_calibration(rng), [0] * 50 + [1.8] * 150, rng)
        assert trend.change_db == pytest.approx(1.8)
        assert abs(trend.first_row.start - 50) < 25
        timely_count += index < 80
    assert timely_count >= 27


def test_growing_change_is_reported_again_with_the_same_start():
    rng = np.random.default_rng(0)
    trends = [
        trend for _, trend in detect_trends(create_calibration(rng), np.repeat([2, 3, 5], 80), rng)
    ]
    assert [trend.change_db for trend in trends] == [2, 5]
    assert trends[0].first_row == trends[1].first_row


@pytest.mark.parametrize("calibration_count", [10, 30, 300])
def test_healthy_windows_give_no_trend(calibration_count):
    rng = np.random.default_rng(calibration_count)
    for _ in range(20):
        assert not detect_trends(create_calibration(rng, calibration_count), [0] * 1500, rng)


@pytest.mark.parametrize("letters", ["AAA" + "." * 30, "qq..qq__"])
def test_bursts_and_ramps_give_no_trend(letters):
    detector = TrendDetector(create_calibration(np.random.default_rng(0)), WINDOW_SECONDS)
    assert not any(map(detector.step, create_windows(letters * 30)))
