import numpy as np
import pytest
from experiments import invoke_cli

import oddhum
from oddhum.evaluation.spectrograms import denoise_spectrograms
from oddhum.workflows.decompose_plots import select_representative_clips


def test_saved_factors_reconstruct_the_denoised_tensor(fan_directory, tmp_path, caplog):
    (tmp_path / "bad.wav").write_text("text")
    inputs = [fan_directory / "abnormal", tmp_path / "bad.wav"]
    invoke_cli("decompose", *inputs, "--rank", "auto", "--out", tmp_path)
    assert "bad.wav" in caplog.text
    figures = {path.stem for path in tmp_path.glob("*.png")}
    assert figures == {"spectrograms", "elbow", "nmf", "nncp"}
    for method, subscripts in {"nncp": "k,fk,tk,nk->ftn", "nmf": "k,fk,ntk->ftn"}.items():
        with np.load(tmp_path / f"{method}.npz") as saved:
            names = ("weights", "motifs", "activations", "loadings")
            product = np.einsum(subscripts, *(saved[name] for name in names if name in saved))
            denoised_db = saved["ceiling_db"] - product
            np.testing.assert_allclose(saved["denoised"], denoised_db, rtol=1e-4, atol=1e-4)
            raw_db = oddhum.log_mels(saved["files"].tolist())
        assert np.linalg.norm(raw_db - denoised_db) < 0.15 * np.linalg.norm(raw_db)


def test_default_rank_is_lowered_to_clip_count(fan_directory, tmp_path, caplog):
    files = sorted(fan_directory.glob("normal/*"))[:3]
    [result] = oddhum.decompose(files, out=tmp_path, method="nncp")
    assert result.decomposition.rank == 3
    assert "from 20 to 3" in caplog.text


def test_own_outputs_are_replaced_and_other_files_are_not(fan_directory, tmp_path):
    for rank in 2, 3:
        oddhum.decompose(fan_directory / "abnormal", out=tmp_path, method="nmf", rank=rank)
    (tmp_path / "elbow.png").write_text("notes")
    with pytest.raises(oddhum.InputError, match="not a PNG image"):
        oddhum.decompose(fan_directory / "abnormal", out=tmp_path, method="nmf", rank=4)
    with np.load(tmp_path / "nmf.npz") as saved:
        assert saved["weights"].shape == (3,)


@pytest.mark.parametrize("method", ["nmf", "nncp"])
def test_denoising_preserves_positive_levels_and_limits_digital_silence(method):
    levels_db = np.random.default_rng(0).normal(-30, 1, (16, 40, 6)).astype(np.float32)
    levels_db[3] += 45
    levels_db[:, :2, 0] = -157
    denoised_db = denoise_spectrograms(levels_db, method, 2).levels_db
    assert np.median(denoised_db[3]) == pytest.approx(15, abs=1)
    assert denoised_db.min() > -80


def test_clip_with_largest_residual_is_plotted():
    levels_db = np.random.default_rng(0).normal(size=(8, 20, 12))
    levels_db[:, 3, 7] += 15
    assert select_representative_clips(levels_db, np.zeros_like(levels_db))[-1] == 7
    assert select_representative_clips(levels_db[..., :1], levels_db[..., :1]) == [0]
