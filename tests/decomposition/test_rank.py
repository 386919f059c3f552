import numpy as np
import pytest
from planted import create_planted_array, decompose_array
from prerequisites import get_dataset_path

from oddhum import elbow, nncp
from oddhum.detectors.autoencoder.denoiser import resolve_denoiser_rank


@pytest.mark.parametrize("shape", [(20, 25, 30), (30, 40)])
def test_elbow_is_at_planted_rank(shape):
    data, _ = create_planted_array(shape, 4, noise=0.2)
    curve = elbow(data, ranks=[8, 1, 2, 3, 4, 5, 6, 12])
    assert (curve.rank, curve.ranks) == (4, (1, 2, 3, 4, 5, 6, 8, 12))
    assert curve.errors[1] == decompose_array(data, 2).error


@pytest.mark.parametrize("shape", [(20, 25, 30), (60, 100)])
@pytest.mark.parametrize(("rank", "noise"), [(1, 0.1), (3, 0), (4, 0.2), (7, 0.05), (11, 0.1)])
def test_auto_rank_is_planted_rank(shape, rank, noise):
    data, _ = create_planted_array(shape, rank)
    # Noise with a nonzero mean would add a component.
    data *= 1 + noise * np.random.default_rng(0).uniform(-1, 1, shape)
    assert decompose_array(data, "auto").rank == rank


def test_nmf_denoiser_rank_is_planted_rank_under_white_noise():
    matrix, _ = create_planted_array((32, 600), 4)
    tensor = (matrix + np.random.default_rng(0).normal(0, 0.003, matrix.shape)).clip(0)
    assert resolve_denoiser_rank(tensor.reshape(32, 30, 20), "nmf", "auto", 0) == 4


def test_nmf_denoiser_rank_includes_narrow_components_of_toy_car():
    levels_db = np.load(get_dataset_path("arrays/toycar_id_01.npz"))["train"]
    assert 8 <= resolve_denoiser_rank(np.abs(levels_db), "nmf", "auto", 0) <= 20


def test_auto_rank_with_mask_and_sampling():
    data, _ = create_planted_array((5, 4000, 6), 2, dtype=np.float32)
    mask = np.random.default_rng(0).random(data.shape) > 0.2
    assert nncp(np.asfortranarray(np.where(mask, data, np.nan)), "auto", mask=mask).rank == 2


@pytest.mark.parametrize("data", [np.zeros((5, 6, 7)), np.ones((5, 6, 7)), np.ones((1, 1))])
def test_auto_rank_of_constant_array_is_one(data):
    assert decompose_array(data, "auto").rank == 1
