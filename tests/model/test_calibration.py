import numpy as np
import pytest
from helpers import SAMPLE_RATE, simulate_clips
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import oddhum
from oddhum.model.summary import get_model_warnings
from oddhum.scoring.calibration import Calibration


@pytest.mark.parametrize("windows", [8, 30, 500])
@pytest.mark.parametrize("rate", [0.2, 0.05, 0.01])
def test_mean_false_alarm_rate_matches_requested_rate(windows, rate):
    rng = np.random.default_rng(0)
    for distribution, lowest in (stats.expon, 0.8), (stats.gumbel_r, 0.6), (stats.norm, 0.1):
        draws = distribution.rvs(size=(1000, windows), random_state=rng)
        thresholds = [Calibration(scores, rate).threshold for scores in draws]
        assert lowest * rate < distribution.sf(thresholds).mean() < 1.3 * rate


@settings(derandomize=True, deadline=None)
@given(st.integers(4, 300), st.floats(1e-6, 0.5), st.integers(0, 99))
def test_p_values_decrease_and_match_threshold(windows, rate, seed):
    calibration = Calibration(np.random.default_rng(seed).normal(size=windows), rate)
    p_values = [calibration.compute_p_value(score) for score in np.linspace(-5, 20, 60)]
    assert p_values == sorted(p_values, reverse=True)
    assert 0 < p_values[-1] < p_values[0] <= 1
    assert calibration.compute_p_value(calibration.threshold) == pytest.approx(rate)


def test_new_rate_changes_threshold_but_not_scores(model, healthy_clip):
    lenient = model.calibrate(false_alarm_rate=0.2)
    assert lenient.calibration.threshold < model.calibration.threshold
    assert lenient.score(healthy_clip, sample_rate=SAMPLE_RATE) == model.score(
        healthy_clip, sample_rate=SAMPLE_RATE
    )
    assert any("fit of their tail" in note for note in get_model_warnings(model))
    assert not any("fit of their tail" in note for note in get_model_warnings(lenient))


def test_only_unseen_healthy_clips_set_threshold(model, healthy_directory):
    unseen = simulate_clips(60, seed=5)
    calibrated = model.calibrate(healthy=unseen, false_alarm_rate=0.4, sample_rate=SAMPLE_RATE)
    assert (
        sum(row.verdict != "healthy" for row in calibrated.score(unseen, sample_rate=SAMPLE_RATE))
        == 24
    )
    with pytest.raises(oddhum.InputError, match="same sound"):
        model.calibrate(healthy=healthy_directory)


def test_faulty_clips_set_threshold(model):
    faulty = simulate_clips(10, seed=6, fault="bearing")
    calibrated = model.calibrate(faulty=faulty, sample_rate=SAMPLE_RATE)
    assert {row.verdict for row in calibrated.score(faulty, sample_rate=SAMPLE_RATE)} == {"anomaly"}
    assert calibrated.calibration.false_alarm_rate < 0.05
