import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import oddhum
from oddhum.estimators import NMF, NNCP


@parametrize_with_checks([NNCP(2, max_iterations=5), NMF(2, max_iterations=5)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def clips():
    """Rank 3, and the label is whether the weakest component is strong."""
    rng = np.random.default_rng(0)
    loadings, bands, frames = (rng.random((size, 3)) ** 2 for size in (60, 8, 10))
    labels = np.arange(60) % 2
    loadings[:, 2] = 0.2 * labels
    return np.einsum("nk,fk,tk->nft", loadings, bands, frames), labels


def test_grid_search_selects_separating_rank(clips):
    pipeline = make_pipeline(NNCP(max_iterations=20), StandardScaler(), LogisticRegression())
    search = GridSearchCV(pipeline, {"nncp__rank": [1, 3]}, cv=3).fit(*clips)
    assert search.best_params_ == {"nncp__rank": 3}
    assert search.best_score_ == 1


@pytest.mark.parametrize(("estimator_class", "shape"), [(NNCP, (60, 8, 10)), (NMF, (60, 80))])
def test_score_is_negative_reconstruction_error(clips, estimator_class, shape):
    train, test = np.split(clips[0].reshape(shape), [50])
    underfitted, fitted = estimator_class(1).fit(train), estimator_class(3).fit(train)
    assert fitted.components_.shape == (3, *shape[1:])
    np.testing.assert_allclose(fitted.inverse_transform(fitted.transform(test)), test, atol=0.01)
    residual = underfitted.inverse_transform(underfitted.transform(test)) - test
    assert underfitted.score(test) == pytest.approx(
        -np.linalg.norm(residual) / np.linalg.norm(test)
    )


def test_estimator_matches_library_function(clips):
    expected = oddhum.nncp(np.moveaxis(clips[0], 0, -1), 2, seed=7)
    fitted = NNCP(2, random_state=7).set_output(transform="pandas").fit(clips[0])
    np.testing.assert_array_equal(fitted.decomposition_.weights, expected.weights)
    assert list(fitted.transform(clips[0]).columns) == ["nncp0", "nncp1"]


def test_clip_length_mismatch_error(clips):
    with pytest.raises(ValueError, match="shape"):
        NNCP(1).fit(clips[0]).transform(clips[0][:, :, :5])
