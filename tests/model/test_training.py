"""Suspects, rare modes, runs and drift, on simulated sound."""

import numpy as np
import pytest
from helpers import (
    CLIP_SECONDS,
    SAMPLE_RATE,
    apply_band_gain,
    compute_flagged_fraction,
    score_clips,
    simulate_clips,
    write_clips,
)
from scipy.cluster.hierarchy import fcluster, linkage

import oddhum
from oddhum.model.summary import get_model_warnings, summarize_model
from oddhum.training.runs import find_runs


def fit_clips(clips, **options):
    return oddhum.fit(clips, sample_rate=SAMPLE_RATE, **options)


@pytest.mark.parametrize("machine", ["steady", "cyclic"])
@pytest.mark.parametrize("clip_count", [8, 11, 30])
def test_one_odd_clip_costs_at_most_five_points_of_recall(machine, clip_count):
    other_machine, fault = ("cyclic", "whine") if machine == "steady" else ("steady", "rattle")
    spare, *healthy = simulate_clips(clip_count + 1, seed=0, machine=machine)
    same_fault, *faulty = simulate_clips(21, seed=1, machine=machine, fault=fault)
    recall = compute_flagged_fraction(fit_clips(healthy), faulty)
    assert recall >= 0.95
    [foreign] = simulate_clips(1, seed=2, machine=other_machine)
    for odd_clip in 2 * spare, spare / 2, 8 * spare, foreign, same_fault:
        assert compute_flagged_fraction(fit_clips([*healthy, odd_clip]), faulty) >= recall - 0.05


def test_few_similar_faults_are_named_as_suspects():
    model = fit_clips(simulate_clips(77, seed=0) + simulate_clips(3, seed=1, fault="whine"))
    files = {row.file for row in model.suspects}
    assert files >= {"array 77", "array 78", "array 79"}
    assert len(files) <= 6


def test_rare_mode_of_five_in_a_thousand_is_learned():
    rng = np.random.default_rng(0)
    common, rare = list(rng.normal(0, 0.05, (995, 4000))), rng.normal(0, 0.05, (25, 4000))
    rare = [apply_band_gain(clip, 1000, 3000, 12) for clip in rare]
    assert compute_flagged_fraction(fit_clips(common), rare[5:]) == 1
    model = fit_clips(common + rare[:5])
    assert compute_flagged_fraction(model, rare[5:]) <= 0.1
    assert {row.file for row in model.suspects} >= {f"array {index}" for index in range(995, 1000)}


def test_rare_mode_survives_subsampling(monkeypatch):
    monkeypatch.setattr("oddhum.training.pipeline.MAX_WINDOW_COUNT", 200)
    rng = np.random.default_rng(0)
    common, rare = list(rng.normal(0, 0.05, (600, 4000))), rng.normal(0, 0.05, (25, 4000))
    rare = [apply_band_gain(clip, 1000, 3000, 12) for clip in rare]
    model = fit_clips(common + rare[:5])
    assert len(model.reference_set) + len(model.suspect_set) == 200
    assert compute_flagged_fraction(model, rare[5:]) <= 0.1


@pytest.mark.parametrize("seed", range(5))
def test_runs_equal_scipy_single_linkage(seed):
    rng = np.random.default_rng(seed)
    centers = rng.normal(0, 3, (6, 20))
    points = (centers[rng.integers(6, size=50)] + rng.normal(size=(50, 20))).astype(np.float32)
    tree = linkage(points, "single")
    labels = fcluster(tree, 2 * np.median(tree[:, 2]), "distance")
    clusters = [np.flatnonzero(labels == label).tolist() for label in set(labels)]
    runs = [run.tolist() for run in find_runs({"steady": points[:, None]})]
    assert sorted(runs) == sorted(cluster for cluster in clusters if len(cluster) >= 3)


def simulate_run(seed, clip_count=10):
    """Return noise through a filter whose ripple differs from run to run, as a room's does."""
    rng = np.random.default_rng(seed)
    gains = 10 ** (rng.normal(0, 3, 250).repeat(128) / 20)
    spectra = np.fft.rfft(rng.normal(0, 0.03, (clip_count, CLIP_SECONDS * SAMPLE_RATE)))
    return list(np.fft.irfft(spectra * np.append(gains, 1)))


def test_drift_of_several_runs_is_healthy_and_a_fault_is_not():
    model = fit_clips([*simulate_run(seed) for seed in range(6)])
    assert (model.run_count, model.provisional) == (6, False)
    unseen = [*simulate_run(seed, 3) for seed in range(6, 16)]
    assert compute_flagged_fraction(model, unseen) <= 0.1
    rows = score_clips(model, [apply_band_gain(clip, 2000, 4000, 12) for clip in unseen])
    assert {row.verdict for row in rows} == {"anomaly"}


def test_one_run_is_provisional_and_another_run_is_only_unfamiliar():
    model = fit_clips(simulate_run(0, 30))
    assert any("provisional" in warning for warning in get_model_warnings(model))
    assert {row.verdict for row in score_clips(model, simulate_run(1))} == {"unfamiliar"}


def test_thresholds_do_not_depend_on_names_directories_or_order(tmp_path):
    runs = [simulate_run(seed, 6) for seed in range(5)]
    for day, run in enumerate(runs, 1):
        write_clips(tmp_path / "by_day" / f"2026-03-0{day}", run)
    shuffled = np.random.default_rng(0).permutation([*run for run in runs])
    write_clips(tmp_path / "shuffled", shuffled)
    by_day, flat = (summarize_model(oddhum.fit(tmp_path / name)) for name in ("by_day", "shuffled"))
    assert by_day == flat
    assert flat["drift_db"] > 0


@pytest.mark.parametrize("noise_std", [0, 1e-5, 1e-3])
def test_channel_of_converter_noise_is_refused(noise_std):
    rng = np.random.default_rng(0)
    clips = [np.c_[rng.normal(0, noise_std, len(clip)), clip] for clip in simulate_clips(9, seed=0)]
    with pytest.raises(oddhum.InputError, match="only converter noise.*use --channel 1"):  # noqa: RUF043
        fit_clips(clips)
    assert len(fit_clips(clips, channel=1).reference_set) >= 8


def test_quiet_channel_with_a_signal_is_accepted():
    clips = [np.c_[clip / 20, clip] for clip in simulate_clips(9, seed=0)]
    assert len(fit_clips(clips).reference_set) >= 8
