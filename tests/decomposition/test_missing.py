import numpy as np
import pytest
from planted import (
    assert_factors_close,
    compute_reference_error,
    create_planted_array,
    decompose_array,
)
from scipy.optimize import nnls

from oddhum import elbow, nncp
from oddhum.estimators import NNCP


def create_mask(shape, missing_fraction=0.3):
    return np.random.default_rng(2).random(shape) > missing_fraction


@pytest.mark.parametrize("shape", [(20, 25, 30), (80, 100), (9, 10, 11, 12)])
@pytest.mark.parametrize("missing_fraction", [0.3, 0.7])
def test_missing_entries_are_completed(shape, missing_fraction):
    data, _ = create_planted_array(shape, 3, dtype=np.float32)
    mask = create_mask(shape, missing_fraction)
    result = decompose_array(np.where(mask, data, np.nan), 3, mask=mask)
    assert result.weights.dtype == np.float32
    assert compute_reference_error(data, result, ~mask) < 0.02


def test_missing_block_is_completed():
    data, _ = create_planted_array((20, 25, 30), 3)
    mask = np.ones((20, 1, 30), bool)
    mask[:10, :, :15] = False
    assert compute_reference_error(data, nncp(data * mask, 3, mask=mask), ~mask) < 0.02


@pytest.mark.parametrize("shape", [(12, 14, 16), (20, 30)])
def test_mask_forms_are_equivalent_and_hidden_values_are_ignored(shape):
    data, _ = create_planted_array(shape, 3, noise=0.3)
    mask, corrupted = create_mask(shape), data.copy()
    corrupted[~mask] = -1e9
    data.flags.writeable = corrupted.flags.writeable = False
    expected = decompose_array(data, 3, mask=mask)
    assert expected.error == pytest.approx(compute_reference_error(data, expected, mask))
    is_even_row = np.indices(shape)[0] % 2 == 0
    for array, options in [
        (np.ma.array(corrupted, mask=~mask), {}),
        (np.asfortranarray(corrupted), {"mask": mask.astype(float)}),
        (np.ma.array(corrupted, mask=~mask & is_even_row), {"mask": mask | is_even_row}),
    ]:
        assert_factors_close(decompose_array(array, 3, **options), expected, 1e-4)
    assert elbow(corrupted, mask=mask, ranks=[3]).errors == (expected.error,)


def test_mask_without_missing_entries_has_no_effect():
    data, _ = create_planted_array((12, 14, 16), 3, noise=0.3)
    assert nncp(np.ma.array(data), 3, mask=True).errors == nncp(data, 3).errors


def test_masked_projection_matches_scipy():
    data, _ = create_planted_array((12, 14, 6), 3, noise=0.5)
    fitted, mask = nncp(data, 3), create_mask(data.shape)
    mask[..., -1] = False
    projected = fitted.project(np.ma.array(np.where(mask, data, np.nan), mask=~mask))
    basis = np.einsum("ik,jk->ijk", *fitted.factors[:2])
    expected = [nnls(basis[mask[..., n]], data[..., n][mask[..., n]])[0] for n in range(5)]
    np.testing.assert_allclose(projected.loadings, [*expected, np.zeros(3)], atol=1e-9)
    assert projected.error == pytest.approx(compute_reference_error(data, projected, mask))


def test_estimator_ignores_masked_entries():
    data, _ = create_planted_array((16, 12, 14), 3, dtype=np.float32)
    mask = create_mask(data.shape)
    estimator = NNCP(3)
    loadings = estimator.fit_transform(np.ma.array(np.where(mask, data, np.nan), mask=~mask))
    np.testing.assert_allclose(estimator.inverse_transform(loadings), data, atol=0.01)
