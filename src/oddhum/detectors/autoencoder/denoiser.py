"""NMF and nnCP denoisers that project one clip on factors of the healthy clips."""

import logging
from dataclasses import dataclass

import numpy as np

from oddhum.detectors.registry import DEFAULT_RANKS, METHODS, Rank
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray
lazy from oddhum.decomposition.nmf import nmf
lazy from oddhum.decomposition.nncp import nncp
lazy from oddhum.decomposition.nnls import solve_nnls
lazy from oddhum.decomposition.rank import select_rank
lazy from oddhum.decomposition.result import Decomposition
lazy from oddhum.decomposition.unfolding import unfold_array

_logger = logging.getLogger(__name__)


def arrange_tensor(tensor: FloatArray, method: str) -> FloatArray:
    """Return a (bands, frames, clips) tensor for nnCP, or (bands, frames · clips) for NMF."""
    if method not in DEFAULT_RANKS:
        raise InputError(f"there is no denoising method {method!r}; choose nmf or nncp")
    return tensor if method == "nncp" else tensor.reshape(len(tensor), -1, order="F")


def resolve_denoiser_rank(tensor: FloatArray, method: str, rank: Rank, seed: int) -> int:
    """Return an explicit `rank` unchanged, or else one that the non-negative `tensor` supports.

    nnCP supports one component per clip, and NMF one per band. Lowering the default is logged.
    """
    data = arrange_tensor(tensor, method)
    max_rank, unit = (data.shape[2], "clip") if method == "nncp" else (len(data), "band")
    if rank == "auto":
        # A narrow tone varies in one band only, and a detector needs it.
        return select_rank(unfold_array(data), seed, max_rank, keeps_row_variance=method == "nmf")
    if rank is None and DEFAULT_RANKS[method] > max_rank:
        message = "Lowered the default rank of %s from %d to %d, one component per %s."
        _logger.warning(
            message, METHODS[method].display_name, DEFAULT_RANKS[method], max_rank, unit
        )
    return min(DEFAULT_RANKS[method], max_rank) if rank is None else rank


def decompose_tensor(tensor: FloatArray, method: str, rank: Rank, seed: int) -> Decomposition:
    """Decompose a non-negative (bands, frames, clips) tensor by "nncp" or "nmf"."""
    rank = resolve_denoiser_rank(tensor, method, rank, seed)
    if method == "nmf" and isinstance(rank, int) and rank > len(tensor):
        raise InputError(f"NMF of {len(tensor)} bands takes a rank of at most that, not {rank}")
    return (nncp if method == "nncp" else nmf)(arrange_tensor(tensor, method), rank, seed=seed)


@dataclass(frozen=True, eq=False)
class Denoiser:
    """Healthy factors of the depth below `ceiling_db`.

    `motifs` is (bands, K). `activations` is (frames, K) for nnCP. It is None for NMF, which
    solves for the activations of each frame.
    """

    ceiling_db: float
    motifs: FloatArray
    activations: FloatArray | None

    def __call__(self, frames: FloatArray) -> FloatArray:
        """Return the reconstruction of one clip, shape (frame_count, band_count), in dB."""
        # A clip louder than the ceiling has negative depths. Clamping would hide a fault.
        depths = self.ceiling_db - frames
        motifs = self.motifs.astype(np.float64)
        gram, products = motifs.T @ motifs, depths @ motifs
        if self.activations is None:
            coefficients = solve_nnls(gram, products)
        else:
            activations = self.activations[: len(frames)].astype(np.float64)
            gram *= activations.T @ activations
            coefficients = activations * solve_nnls(
                gram, (products * activations).sum(0, keepdims=True)
            )
        return _reconstruct_levels(frames, coefficients, self.motifs)


def fit_denoiser(
    clips: FloatArray, method: str, rank: Rank, seed: int
) -> tuple[Denoiser, FloatArray]:
    """Fit (clip_count, frame_count, band_count) levels; return the denoiser and its output."""
    ceiling_db = float(clips.max())
    fitted = decompose_tensor((ceiling_db - clips).T, method, rank, seed)
    activations = fitted.factors[1] if method == "nncp" else None
    denoiser = Denoiser(ceiling_db, fitted.factors[0], activations)
    return denoiser, _reconstruct_levels(
        clips, compute_frame_activations(fitted, clips.shape[1]), denoiser.motifs
    )


def compute_frame_activations(fitted: Decomposition, frame_count: int) -> FloatArray:
    """Return the coefficient of each motif, shape (clip_count, frame_count, K)."""
    if len(fitted.factors) == 3:
        return fitted.loadings[:, None] * fitted.factors[1]
    return fitted.loadings.reshape(-1, frame_count, fitted.rank)


def _reconstruct_levels(
    frames: FloatArray, coefficients: FloatArray, motifs: FloatArray
) -> FloatArray:
    """Return the levels in dB of the motifs' `coefficients`, with the mean residual added.

    Healthy factors cannot express a fault, so the projection alone would erase it. The mean
    residual brings back its steady part, and the ceiling with it.
    """
    rows = coefficients.astype(np.float32, copy=False).reshape(-1, motifs.shape[1])
    reconstruction = (rows @ -motifs.T).reshape(frames.shape)
    reconstruction += frames.mean(axis=-2, keepdims=True) - reconstruction.mean(
        axis=-2, keepdims=True
    )
    return reconstruction
