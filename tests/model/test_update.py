"""`update`, from Python and from the command line."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    SAMPLE_RATE,
    apply_band_gain,
    change_speed,
    compute_flagged_fraction,
    run_cli,
    score_clips,
    simulate_clips,
    write_clips,
)

import oddhum


def count_windows(model):
    return len(model.reference_set) + len(model.suspect_set)


def test_update_adds_a_condition_and_keeps_the_old(model):
    new, unseen = (change_speed(simulate_clips(n, seed=n), 1.2) for n in (10, 20))
    assert compute_flagged_fraction(model, unseen) == 1
    updated = model.update(new, sample_rate=SAMPLE_RATE, force=True)
    assert list(updated.previous_rows) == score_clips(model, new)
    assert not updated.provisional
    assert compute_flagged_fraction(updated, unseen) <= 0.1
    assert compute_flagged_fraction(updated, simulate_clips(20, seed=3)) <= 0.1
    assert compute_flagged_fraction(updated, simulate_clips(10, seed=4, fault="unbalance")) == 1


def test_windows_of_the_same_run_leave_the_model_provisional(model):
    assert model.provisional
    assert model.update(simulate_clips(12, seed=9), sample_rate=SAMPLE_RATE).provisional


def test_gross_anomaly_needs_force_and_does_not_hide_other_faults(model):
    muffled = [apply_band_gain(clip, 4000, 8000, -40) for clip in simulate_clips(12, seed=7)]
    with pytest.raises(oddhum.InputError, match=r"12 of 12 new windows.*--force"):
        model.update(muffled, sample_rate=SAMPLE_RATE)
    with pytest.raises(oddhum.InputError, match="would hide faults"):
        model.calibrate(healthy=muffled, sample_rate=SAMPLE_RATE)
    updated = model.update(muffled, sample_rate=SAMPLE_RATE, force=True)
    rows = score_clips(updated, simulate_clips(5, seed=1, fault="whine"))
    assert {row.verdict for row in rows} == {"anomaly"}


@pytest.mark.parametrize("noise_std", [0, 2e-5])
def test_dead_input_is_never_learned(model, healthy_clip, noise_std):
    dead = list(np.random.default_rng(0).normal(0, noise_std, (11, len(healthy_clip))))
    clips = dead[1:] + simulate_clips(12, seed=9)
    updated = model.update(clips, sample_rate=SAMPLE_RATE, force=True)
    assert score_clips(updated, dead[0])[0].verdict == "silent"
    assert count_windows(updated) == count_windows(model) + 12


def test_isolated_window_is_stored_and_learned_once_others_resemble_it(model):
    clips = [apply_band_gain(clip, 3000, 4500, 5) for clip in simulate_clips(20, seed=7)]
    once = model.update(clips[0], sample_rate=SAMPLE_RATE)
    assert [row.file for row in once.suspects] == ["array 0"]
    assert compute_flagged_fraction(once, clips[10:]) == 1
    again = once.update(clips[1:10], sample_rate=SAMPLE_RATE)
    assert count_windows(again) == count_windows(model) + 10
    assert compute_flagged_fraction(again, clips[10:]) <= 0.2


def test_concurrent_commands_lose_nothing_and_keep_the_previous_model(model, model_path, tmp_path):
    path = shutil.copy(model_path, tmp_path)
    directories = [write_clips(tmp_path / f"{i}", simulate_clips(4, seed=8 + i)) for i in (0, 1)]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda new: run_cli("update", path, new, "-o", path), directories))
    for result in results:
        assert result.returncode == 0
        assert "Before the update, 4 new windows: " in result.stderr
    assert count_windows(oddhum.load(path)) == count_windows(model) + 8
    assert count_windows(oddhum.load(f"{path}.previous")) == count_windows(model) + 4
