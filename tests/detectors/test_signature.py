import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prerequisites import get_dataset_path
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from oddhum.detectors.signature.detector import fit_signature
from oddhum.detectors.signature.neighbors import fit_neighbor_index


def simulate_features(window_count, feature_count, seed):
    rng = np.random.default_rng(seed)
    low_rank = rng.normal(size=(window_count, 3)) @ rng.normal(size=(3, feature_count))
    return low_rank + rng.normal(size=(window_count, feature_count))


@pytest.mark.parametrize("shape", [(12, 40), (60, 10)])
def test_closed_form_equals_explicit_leave_one_out(shape):
    data = simulate_features(*shape, seed=1).astype(np.float32)
    neighbors, held_out = fit_neighbor_index(data[None], min_std_db=0.1)

    whitening, centered = neighbors.whitening[0].astype(float), data - data.mean(axis=0)
    ridge = np.linalg.inv(whitening @ whitening.T) - centered.T @ centered
    for index, window in enumerate(data):
        others = np.delete(data, index, axis=0)
        inverse = np.linalg.inv(np.cov(others.T) * (len(others) - 1) + ridge)
        squared = cdist([window], others, "mahalanobis", VI=inverse)[0] ** 2
        nearest = np.sort(squared / np.delete(neighbors.local_scale, index))[:2]
        assert held_out[index, 0] == pytest.approx(np.log(nearest.mean()), abs=1e-3)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(7, 60), st.sampled_from([0, 1e-6, 1, 1e3]), st.integers(0, 99))
def test_scores_are_finite_and_independent_of_the_batch(windows, std, seed):
    data = (simulate_features(windows + 5, 16, seed)[:, None] * std - 50).astype(np.float32)
    signature, held_out = fit_signature({"steady": data[5:]})
    together = signature.score_views({"steady": data[:5] + 1})
    assert np.isfinite([*held_out, *together]).all()
    alone = [signature.score_views({"steady": window[None] + 1})[0] for window in data[:5]]
    np.testing.assert_allclose(alone, together, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("noise", "min_auc"), [("0dB", 0.92), ("min6dB", 0.78)])
def test_steady_view_auc_on_fan_means(noise, min_auc):
    aucs = []
    for number in "00", "02":
        arrays = np.load(get_dataset_path(f"arrays/fan_means_id_{number}_{noise}.npz"))
        signature, _ = fit_signature({"steady": arrays["train"][:, None]})
        scores = signature.score_views({"steady": arrays["test"][:, None]})
        aucs.append(roc_auc_score(arrays["faulty"], scores))
    assert np.mean(aucs) >= min_auc
