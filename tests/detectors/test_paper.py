import numpy as np
import pytest
from prerequisites import get_dataset_path
from sklearn.metrics import roc_auc_score

from oddhum.detectors.autoencoder.transductive import (
    compute_paper_scores,
    decompose_set,
    reconstruct_set,
)
from oddhum.support.errors import InputError

FRAME_COUNT = 30


def create_levels_db(clips, seed=0):
    """Simulated levels in dB, (12, FRAME_COUNT, clips), whose absolute value has rank 2."""
    rng = np.random.default_rng(seed)
    factors = [rng.uniform(0, 4, (size, 2)) for size in (12, FRAME_COUNT, clips)]
    return -np.einsum("fk,tk,nk->ftn", *factors)


@pytest.mark.parametrize("method", ["nmf", "nncp"])
def test_reconstruction_is_negative_absolute_value_without_floor(method):
    levels = create_levels_db(8)
    levels[:, :, 0] *= 8  # far below any floor
    levels[0] *= -1  # a loud band, which |X| folds over
    reconstruction = reconstruct_set(decompose_set(levels, method, 2), frame_count=FRAME_COUNT)
    assert reconstruction.shape == levels.shape
    assert np.linalg.norm(reconstruction + np.abs(levels)) < 0.02 * np.linalg.norm(levels)


@pytest.mark.parametrize("method", ["nmf", "nncp"])
def test_factored_scores_match_dense_scores(method):
    sets = (
        decompose_set(create_levels_db(8), method, 2),
        decompose_set(create_levels_db(5, seed=1), method, 2),
    )
    tensors = [reconstruct_set(clips, frame_count=FRAME_COUNT) for clips in sets]
    scores = compute_paper_scores(*sets, seeds=[0], frame_count=FRAME_COUNT)
    np.testing.assert_allclose(scores, compute_paper_scores(*tensors, seeds=[0]), rtol=1e-2)
    assert scores.shape == (1, 5)


def test_last_tenth_of_training_set_is_unused():
    def compute_scores(changed_clip):
        train = create_levels_db(10)
        train[:, :, changed_clip] -= 20
        return compute_paper_scores(train, create_levels_db(3, seed=1), seeds=[0])

    np.testing.assert_array_equal(compute_scores(9), compute_scores([]))
    assert not np.array_equal(compute_scores(8), compute_scores([]))


@pytest.mark.parametrize("frame_count", [None, 0, 7])
def test_nmf_frame_count_error(frame_count):
    clips = decompose_set(create_levels_db(8), "nmf", 2)
    with pytest.raises(InputError, match="frame_count must be"):
        compute_paper_scores(clips, clips, seeds=[0], frame_count=frame_count)


def test_invalid_input_error():
    with pytest.raises(InputError, match="nmf or nncp"):
        decompose_set(create_levels_db(8), "baseline", 2)
    with pytest.raises(InputError, match="NaN"):
        decompose_set(create_levels_db(8) * np.nan, "nncp", 2)
    with pytest.raises(InputError, match="12 bands and the test set 11"):
        compute_paper_scores(create_levels_db(8), create_levels_db(8)[1:], seeds=[0])


def test_nncp_auc_exceeds_baseline_on_toy_car():
    toycar = np.load(get_dataset_path("arrays/toycar_id_01.npz"))
    raw = toycar["train"], toycar["test"]
    factored = [decompose_set(clips, "nncp", 20) for clips in raw]
    baseline, nncp = (
        roc_auc_score(toycar["faulty"], compute_paper_scores(*sets, seeds=[0])[0])
        for sets in (raw, factored)
    )
    assert nncp > baseline + 0.03 > 0.75
