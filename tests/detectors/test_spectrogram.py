import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from prerequisites import get_dataset_path
from scipy.optimize import nnls
from sklearn.metrics import roc_auc_score

from oddhum.detectors.autoencoder import detector as detector_module
from oddhum.detectors.autoencoder.detector import fit_spectrograms
from oddhum.detectors.registry import PAPER_METHODS
from oddhum.support.errors import InputError

BAND_COUNT, FRAME_COUNT = 16, 60


def simulate_levels_db(clips, seed):
    """Return a steady spectrum from +5 dB down, with a gain per clip and noise per frame."""
    rng = np.random.default_rng(seed)
    spectrum = np.linspace(5, -40, BAND_COUNT)[:, None, None]
    levels = spectrum + rng.normal(0, 1, clips) + rng.normal(0, 2, (BAND_COUNT, FRAME_COUNT, clips))
    levels.setflags(write=False)
    return levels


def fit_detector(train, method):
    return fit_spectrograms(train, method=method, rank=3)


@pytest.fixture(scope="module")
def detectors():
    return {
        method: fit_detector(simulate_levels_db(30, seed=0), method) for method in PAPER_METHODS
    }


@pytest.fixture(params=PAPER_METHODS)
def detector(request, detectors):
    return detectors[request.param]


@pytest.mark.parametrize(("band", "change_db"), [(9, 8), (9, -8), (0, 25)])
def test_band_change_raises_score(detector, band, change_db):
    healthy = simulate_levels_db(10, seed=1)
    faulty = healthy.copy()
    faulty[band] += change_db
    assert detector.score(faulty).min() > detector.score(healthy).max()


def test_error_map_mean_matches_score(detector):
    clip = simulate_levels_db(1, seed=1)[:, :, 0]
    errors = detector.errors(clip)
    assert errors.shape == (BAND_COUNT, FRAME_COUNT)
    assert errors.mean() == pytest.approx(detector.score_clip(clip), rel=0.1)


@pytest.fixture(scope="module")
def toycar():
    return dict(np.load(get_dataset_path("arrays/toycar_id_01.npz")))


@pytest.fixture(scope="module")
def toycar_detectors(toycar):
    return {method: fit_spectrograms(toycar["train"], method=method) for method in PAPER_METHODS}


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_error_map_locates_added_tone(toycar, toycar_detectors, method):
    detector = toycar_detectors[method]
    healthy = toycar["test"][:, :, toycar["faulty"].argmin()]
    for band in (15, 30, 50):
        clip = healthy + 8.0 * (np.arange(64) == band)[:, None]
        assert detector.errors(clip).mean(axis=1).argmax() == band


def test_score_independent_of_batch(detector):
    test = simulate_levels_db(7, seed=1)
    scores = detector.score(test)
    np.testing.assert_allclose(detector.score(np.asfortranarray(test[:, :, ::-1])), scores[::-1])
    np.testing.assert_allclose([detector.score_clip(clip.T) for clip in test.T], scores, rtol=1e-6)


def test_score_stable_for_shorter_clip(detector):
    test = simulate_levels_db(20, seed=1)
    assert np.median(detector.score(test[:, :54]) / detector.score(test)) == pytest.approx(1, 0.1)


def test_fit_independent_of_memory_order(detectors):
    refitted = fit_detector(np.asfortranarray(simulate_levels_db(30, seed=0), np.float32), "nncp")
    test = simulate_levels_db(3, seed=1)
    np.testing.assert_array_equal(refitted.score(test), detectors["nncp"].score(test))


@pytest.mark.parametrize("method", ["nmf", "nncp"])
def test_denoise_matches_scipy_projection_plus_mean_residual(detectors, method):
    detector = detectors[method]
    motifs, activations = detector.denoiser.motifs, detector.denoiser.activations
    clip = simulate_levels_db(1, seed=1)[:, :56, 0].copy()
    clip[0] += 25  # above the ceiling
    depths = detector.denoiser.ceiling_db - clip
    if method == "nmf":
        projection = np.transpose([motifs @ nnls(motifs, frame)[0] for frame in depths.T])
    else:
        basis = np.einsum("fk,tk->ftk", motifs, activations[:56])
        projection = basis @ nnls(basis.reshape(-1, 3), depths.ravel())[0]
    restored = projection + (depths - projection).mean(axis=1, keepdims=True)
    expected = detector.denoiser.ceiling_db - restored
    np.testing.assert_allclose(detector.denoise(clip), expected, atol=1e-3)


def test_nncp_removes_transient(detectors):
    clip = simulate_levels_db(1, seed=1)[:, :, 0].copy()
    clip[:, 30] += 15
    np.testing.assert_array_equal(detectors["baseline"].denoise(clip), clip)
    levels = detectors["nncp"].denoise(clip).mean(axis=0)
    assert levels[30] - np.median(levels) < 2


def test_rank_property(detectors):
    assert [detectors[method].rank for method in PAPER_METHODS] == [None, 3, 3]


@pytest.mark.parametrize(
    ("method", "clip_count", "expected"), [("nmf", 7, 10), ("nncp", 30, 20), ("nncp", 7, 7)]
)
def test_default_rank_is_lowered_to_clip_count(method, clip_count, expected, caplog):
    assert fit_spectrograms(simulate_levels_db(clip_count, seed=0), method=method).rank == expected
    assert ("from 20 to 7" in caplog.text) == (expected == 7)


def test_auto_rank_is_limited_to_clip_count():
    rng = np.random.default_rng(0)
    train = -np.einsum(
        "fk,tk,nk->ftn", *(rng.uniform(0, 3, (n, 8)) for n in (BAND_COUNT, FRAME_COUNT, 4))
    )
    assert fit_spectrograms(train, method="nncp", rank="auto").rank == 4


@pytest.mark.parametrize("method", PAPER_METHODS)
def test_extreme_levels_give_finite_scores(method):
    train = simulate_levels_db(30, seed=0).copy()
    train[:, :, 0] = train[:, :2] = train[-1] = -156.5
    extremes = np.ones((BAND_COUNT, FRAME_COUNT, 3)) * [-156.5, 0, 9000]
    for healthy in (train, 50 * train, 1e-20 * train):
        assert np.isfinite(fit_detector(healthy, method).score(extremes)).all()


def test_digital_silence_is_floored(detector):
    clip = simulate_levels_db(1, seed=1)[:, :, 0].copy()
    clip[:, :3] = -156.5
    assert detector.score_clip(clip) == detector.score_clip(np.maximum(clip, -100))


def test_large_training_set_is_sampled_without_copy(detectors, monkeypatch):
    train = np.asfortranarray(simulate_levels_db(8000, seed=0), np.float32)
    monkeypatch.setattr(detector_module, "MAX_SAMPLE_VALUE_COUNT", 100 * BAND_COUNT * FRAME_COUNT)
    tracemalloc.start()
    detector = fit_detector(train, "nncp")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < train.nbytes / 2
    assert len(pickle.dumps(detector)) == len(pickle.dumps(detectors["nncp"]))


def create_levels_with(value):
    levels = simulate_levels_db(30, seed=0).copy()
    levels[3, 4, 5] = value
    return levels


@pytest.mark.parametrize(
    ("train", "options", "message"),
    [
        (simulate_levels_db(30, 0), {"method": "pca"}, "choose from baseline"),
        (simulate_levels_db(30, 0), {"rank": 0}, "rank"),
        (simulate_levels_db(19, 0), {"rank": 20}, "at least 20 healthy clips"),
        (np.ma.masked_less(simulate_levels_db(30, 0), -40), {}, "masked entries"),
        (simulate_levels_db(1, 0), {"method": "baseline"}, "only one"),
        (simulate_levels_db(1, 0).repeat(30, axis=2), {}, "all the same"),
        (simulate_levels_db(30, 0)[:, :4], {}, "longer clips"),
        (simulate_levels_db(30, 0)[:, :, 0], {}, "bands, frames, clips"),
        (simulate_levels_db(0, 0), {}, "bands, frames, clips"),
        (simulate_levels_db(30, 0).astype(complex), {}, "complex"),
        (create_levels_with(np.nan), {}, "NaN"),
        (create_levels_with(-np.inf), {}, "infinity"),
        (create_levels_with(1e30), {}, "levels in dB"),
    ],
)
def test_invalid_training_set_error(train, options, message):
    with pytest.raises(InputError, match=message):
        fit_spectrograms(train, **options)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (create_levels_with(np.nan), "NaN"),
        (simulate_levels_db(2, 0)[1:], "15 bands"),
        (simulate_levels_db(2, 0).repeat(2, axis=1), "120 frames"),
    ],
)
def test_invalid_test_set_error(detectors, test, message):
    with pytest.raises(InputError, match=message):
        detectors["nncp"].score(test)


def test_scoring_imports_only_numpy(detectors):
    script = (
        "import pickle, sys; detectors, test = pickle.load(sys.stdin.buffer)\n"
        "for detector in detectors.values(): detector.score(test)\n"
        "print({'jax', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    payload = pickle.dumps((detectors, simulate_levels_db(2, seed=1)))
    assert (
        subprocess.check_output([sys.executable, "-c", script], input=payload).strip() == b"set()"
    )


def test_nncp_auc_exceeds_baseline_on_toy_car(toycar, toycar_detectors):
    baseline_auc, nncp_auc = (
        roc_auc_score(toycar["faulty"], toycar_detectors[method].score(toycar["test"]))
        for method in ("baseline", "nncp")
    )
    assert nncp_auc >= max(0.86, baseline_auc + 0.07)
