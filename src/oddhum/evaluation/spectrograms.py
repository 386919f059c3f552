"""The log-Mel tensor of a set of clips, and its low-rank denoising."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.sources import Source
from oddhum.datasets.discovery import read_archive
from oddhum.decomposition.rank import Elbow, elbow
from oddhum.decomposition.result import Decomposition
from oddhum.detectors.autoencoder.denoiser import arrange_tensor
from oddhum.detectors.autoencoder.detector import FLOOR_DEPTH_DB
from oddhum.detectors.autoencoder.transductive import decompose_set, reconstruct_set
from oddhum.detectors.registry import Method, Rank
from oddhum.features.mel import log_mels
from oddhum.support.errors import InputError
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray


@dataclass(frozen=True, eq=False)
class Spectrograms:
    """The spectrograms of the readable sources.

    Attributes:
        levels_db: Shape (band_count, frame_count, clip_count).
        source_indices: The index of each clip among the sources.
        problems: A message for each other source.
    """

    levels_db: FloatArray
    source_indices: tuple[int, ...]
    problems: tuple[str, ...] = ()

    def select_clips(self, source_indices: Sequence[int]) -> FloatArray:
        """Return `levels_db` of the readable sources among `source_indices`, in Fortran order."""
        is_selected = np.isin(self.source_indices, source_indices)
        if not is_selected.any():
            raise InputError(f"none of its clips can be read: {self.problems[0]}")
        tensor: FloatArray = self.levels_db.T[is_selected].T
        return tensor


@dataclass(frozen=True, eq=False)
class DenoisingResult:
    """A decomposition of `ceiling_db` minus the levels, and the `levels_db` it reconstructs."""

    method: Method
    ceiling_db: float
    decomposition: Decomposition
    levels_db: FloatArray
    error_curve: Elbow

    def get_named_factors(self) -> dict[str, FloatArray]:
        """Return `weights` (K,), `motifs` (band_count, K) and the method's other factors.

        nnCP has `activations` (frame_count, K) and `loadings` (clip_count, K). NMF has only
        `activations` (clip_count, frame_count, K).
        """
        names = ("motifs", "activations", "loadings")
        factors = dict(zip(names, self.decomposition.factors, strict=False))
        if self.method == "nmf":
            _, frame_count, clip_count = self.levels_db.shape
            factors["activations"] = factors["activations"].reshape(clip_count, frame_count, -1)
        return {"weights": self.decomposition.weights, **factors}


def compute_spectrograms(
    sources: Sequence[Source], options: ReadOptions, progress: ProgressCallback = ignore_progress
) -> Spectrograms:
    """Compute the tensor, without the unreadable sources.

    Raises:
        InputError: At least half of the sources are unreadable, or their lengths differ.
    """
    compute_tensor = partial(log_mels, channel=options.channel, sample_rate=options.sample_rate)
    try:
        return Spectrograms(compute_tensor(sources, progress=progress), tuple(range(len(sources))))
    except InputError:
        problems = {}
        for index, source in enumerate(sources):
            try:
                compute_tensor(source)
            except InputError as error:
                problems[index] = str(error)
        if not 0 < len(problems) < len(sources) / 2:
            raise
    indices = tuple(index for index in range(len(sources)) if index not in problems)
    levels_db = compute_tensor([sources[index] for index in indices], progress=progress)
    return Spectrograms(levels_db, indices, tuple(problems.values()))


def load_spectrograms(path: Path) -> Spectrograms:
    """Concatenate the training and test clips of a .npz archive."""
    clips = np.concatenate([tensor.T for tensor in read_archive(path, "train", "test")])
    return Spectrograms(clips.astype(np.float32).T, tuple(range(len(clips))))


def compute_error_curve(levels_db: FloatArray, method: str) -> Elbow:
    """Return the relative error of decomposing |levels_db| at each rank, and its elbow."""
    return elbow(arrange_tensor(np.abs(levels_db, order="F"), method))


def denoise_spectrograms(
    levels_db: FloatArray, method: Method, rank: Rank, *, seed: int = 0
) -> DenoisingResult:
    """Denoise as the paper does, but with a ceiling and a floor.

    The paper's absolute value would fold levels above 0 dB, and let digital silence dominate.
    """
    ceiling_db = max(float(levels_db.max()), 0.0)
    floor_db = np.median(levels_db, axis=(1, 2), keepdims=True) - FLOOR_DEPTH_DB
    relative_db = np.maximum(levels_db, floor_db, order="F") - ceiling_db
    curve = compute_error_curve(relative_db, method)
    decomposition = decompose_set(relative_db, method, rank, seed)
    denoised_db = reconstruct_set(decomposition, frame_count=levels_db.shape[1]) + ceiling_db
    return DenoisingResult(method, ceiling_db, decomposition, denoised_db, curve)
