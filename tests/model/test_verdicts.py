"""Verdicts and reasons for planted faults, transients and operating modes, on simulated sound."""

import re

import numpy as np
import pytest
from helpers import (
    CLIP_SECONDS,
    SAMPLE_RATE,
    apply_band_gain,
    change_speed,
    compute_flagged_fraction,
    score_clips,
    simulate_clips,
)

import oddhum
from oddhum.audio.simulation import add_transient
from oddhum.model.summary import get_model_warnings


def modulate(clip):
    return clip * (1 + 0.5 * np.sin(np.arange(len(clip)) / SAMPLE_RATE * 46 * np.pi))


def add_tone(clip):
    return clip + 0.01 * np.sin(np.arange(len(clip)) / SAMPLE_RATE * 2 * np.pi * 5000)


@pytest.mark.parametrize(
    ("plant", "reason"),
    [
        (lambda c: apply_band_gain(c, 2100, 2600, 7), r"^steady level \+[678] dB at 2.[01]–2.[67]"),
        (lambda c: apply_band_gain(c, 500, 800, -9), r"level -\d+ dB at [45]\d0–[78]\d0 Hz"),
        (lambda c: c * 2, r"^all bands \+6 dB: the machine is louder, or the gain has changed$"),
        (lambda c: c / 2, r"^all bands -6 dB: the machine is quieter, or the gain has changed$"),
        (modulate, "rhythm at 23 Hz"),
        (add_tone, r"tone \+\d+ dB at (499|500)\d Hz"),
    ],
)
def test_reason_describes_planted_change(model, healthy_clip, plant, reason):
    [row] = score_clips(model, plant(healthy_clip))
    assert row.verdict.is_flagged
    assert re.search(reason, row.reason), row.reason


@pytest.mark.parametrize("plant", [modulate, add_tone, lambda c: apply_band_gain(c, 2e3, 3e3, 9)])
def test_gain_is_not_suggested_when_anything_else_changed(model, healthy_clip, plant):
    [row] = score_clips(model, 4 * plant(healthy_clip))
    assert row.verdict == "anomaly"
    assert "gain" not in row.reason


@pytest.mark.parametrize(
    ("gain_db", "verdict"), [(4, "unfamiliar"), (12, "anomaly"), (20, "anomaly")]
)
def test_change_db_measures_size_and_selects_verdict(model, healthy_clip, gain_db, verdict):
    [row] = score_clips(model, apply_band_gain(healthy_clip, 3000, 4500, gain_db))
    assert row.p_value < 0.01
    assert (row.verdict, row.change_db) == (verdict, pytest.approx(gain_db, abs=1.5))


def test_impact_train_is_reported_at_its_fundamental(model):
    rows = score_clips(model, simulate_clips(10, seed=3, fault="bearing"))
    assert sum("new rhythm at 23 Hz" in row.reason for row in rows) >= 9


def test_cyclic_machine_reports_weak_impacts():
    model = oddhum.fit(simulate_clips(30, seed=0, machine="cyclic"), sample_rate=SAMPLE_RATE)
    for row in score_clips(model, simulate_clips(5, seed=1, machine="cyclic", fault="sticking")):
        assert re.search(r"impacts -\d+ dB at 2.\d–[34].\d kHz", row.reason), row.reason


def test_single_transient_is_reported_without_being_flagged(model):
    rng, times = np.random.default_rng(0), np.linspace(0, CLIP_SECONDS - 0.3, 30)
    pairs = zip(simulate_clips(30, seed=4), times, strict=True)
    clips = [add_transient(clip, rng, sample_rate=SAMPLE_RATE, at_seconds=at) for clip, at in pairs]
    rows = score_clips(model, clips)
    assert sum(row.verdict.is_flagged for row in rows) <= 3
    reported = [float(re.search(r"one-off sound at ([\d.]+) s", row.reason)[1]) for row in rows]
    np.testing.assert_allclose(reported, times + 0.15, atol=0.21)


def test_two_operating_modes_are_healthy_and_a_speed_between_is_unfamiliar():
    healthy = simulate_clips(60, seed=0) + change_speed(simulate_clips(30, seed=1), 1.3)
    model = oddhum.fit(healthy, sample_rate=SAMPLE_RATE, false_alarm_rate=0.05)
    assert compute_flagged_fraction(model, simulate_clips(20, seed=2)) <= 0.1
    assert compute_flagged_fraction(model, change_speed(simulate_clips(20, seed=3), 1.3)) <= 0.2
    rows = score_clips(model, change_speed(simulate_clips(10, seed=4), 1.15))
    assert {row.verdict for row in rows} == {"unfamiliar"}


def test_ten_clips_catch_a_fault_and_warn_of_the_supported_rate():
    model = oddhum.fit(simulate_clips(10, seed=0), sample_rate=SAMPLE_RATE, false_alarm_rate=0.05)
    assert compute_flagged_fraction(model, simulate_clips(20, seed=1)) <= 0.1
    assert compute_flagged_fraction(model, simulate_clips(10, seed=1, fault="unbalance")) == 1
    assert "false-alarm rate of 9.1% or more" in get_model_warnings(model)[0]


@pytest.mark.parametrize(
    ("sample_rate", "low_hz", "high_hz"), [(48_000, 15e3, 18e3), (2_000, 300, 420), (200, 30, 45)]
)
def test_fault_is_found_anywhere_in_the_bandwidth(sample_rate, low_hz, high_hz):
    *healthy, new = np.random.default_rng(0).normal(0, 0.05, (21, 5 * sample_rate))
    model = oddhum.fit(healthy, sample_rate=sample_rate)
    faulty = apply_band_gain(new, low_hz, high_hz, 14, sample_rate)
    rows = model.score([new, faulty], sample_rate=sample_rate)
    assert [row.verdict for row in rows] == ["healthy", "anomaly"]
    low, high, prefix = re.search(r"\+1\d dB at ([\d.]+)–([\d.]+) (k?)Hz", rows[1].reason).groups()
    reported_hz = np.array([float(low), float(high)]) * (1000 if prefix else 1)
    np.testing.assert_allclose(reported_hz, [low_hz, high_hz], rtol=0.2)
