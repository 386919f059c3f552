"""The paper's three detectors, in a form that scores each new clip on its own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddhum.detectors.autoencoder.denoiser import Denoiser, fit_denoiser
from oddhum.detectors.autoencoder.network import (
    CONTEXT_FRAMES,
    Network,
    compute_error_map,
    compute_mean_error,
)
from oddhum.detectors.registry import PAPER_METHODS, Rank
from oddhum.features.filterbank import convert_power_to_db
from oddhum.features.types import WindowFeatures
from oddhum.support.errors import InputError
from oddhum.support.parallel import map_in_threads
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray
lazy from oddhum.detectors.autoencoder import optimizer
lazy from oddhum.detectors.autoencoder.schedule import create_short_schedule
lazy from oddhum.detectors.autoencoder.validation import validate_log_mel

# A fit draws at most this many values from the training set: about 800 ten-second clips.
MAX_SAMPLE_VALUE_COUNT = 1 << 24
MIN_SAMPLE_CLIP_COUNT = 64
# Digital silence is −157 dB and would dominate any fit. Levels stop this far below a band's median.
FLOOR_DEPTH_DB = 40
# Whitening adds this fraction of the mean variance to each eigenvalue, which limits its noise gain.
SHRINKAGE = 0.02


@dataclass(frozen=True, eq=False)
class SpectrogramDetector:
    """Scores a log-Mel clip by its reconstruction error after flooring, denoising and whitening.

    Attributes:
        frame_count: The length of the training clips.
        floor_db, center_db: Shape (band_count,).
        whitening: The ZCA matrix, shape (band_count, band_count).
    """

    method: str
    frame_count: int
    floor_db: FloatArray
    denoiser: Denoiser | None
    center_db: FloatArray
    whitening: FloatArray
    network: Network

    @property
    def rank(self) -> int | None:
        """The number of components that the denoiser keeps; None for the baseline."""
        return None if self.denoiser is None else self.denoiser.motifs.shape[1]

    def score(self, test: FloatArray) -> FloatArray:
        """Return a score per clip of (bands, frames, clips) dB. Higher is more anomalous."""
        clips = np.moveaxis(validate_log_mel(test, "bands", "frames", "clips"), 2, 0)
        return np.fromiter(map_in_threads(self.score_clip, clips), float)

    def score_clip(self, spectrogram: FloatArray) -> float:
        """Return one clip's mean squared error, as a fraction of the healthy variance."""
        return compute_mean_error(self.network, self._preprocess(spectrogram))

    def score_windows(self, features: Sequence[WindowFeatures]) -> FloatArray:
        """Return the logarithm of each window's score."""
        return np.log([self.score_clip(np.asarray(window.spectrogram)) for window in features])

    def compute_diagnostic_maps(self, features: WindowFeatures) -> dict[str, FloatArray]:
        """Return the (band_count, frame_count) maps that a report draws, in dB."""
        spectrogram = np.asarray(features.spectrogram)
        maps = {}
        if self.denoiser is not None:
            kept_db = self.denoise(spectrogram)
            maps = {"kept": kept_db, "removed": spectrogram - kept_db}
        return maps | {"errors": convert_power_to_db(self.errors(spectrogram), 1e-9)}

    def errors(self, spectrogram: FloatArray) -> FloatArray:
        """Return the squared reconstruction error, shape (band_count, frame_count)."""
        return compute_error_map(self.network, self._preprocess(spectrogram)).T

    def denoise(self, spectrogram: FloatArray) -> FloatArray:
        """Return the denoised (band_count, frame_count) clip in dB, or the baseline's input."""
        clip = self._validate_clip(spectrogram)
        if self.denoiser is None:
            return clip
        return self.denoiser(_apply_floor(clip, self.floor_db)).T

    def _preprocess(self, spectrogram: FloatArray) -> FloatArray:
        frames = _apply_floor(self._validate_clip(spectrogram), self.floor_db)
        if self.denoiser is not None:
            frames = self.denoiser(frames)
        return (frames - self.center_db) @ self.whitening

    def _validate_clip(self, spectrogram: FloatArray) -> FloatArray:
        clip = validate_log_mel(spectrogram, "bands", "frames")
        bands, frames = clip.shape
        if bands != len(self.floor_db):
            raise InputError(
                f"the clip has {bands} bands, but the detector was fitted on "
                f"{len(self.floor_db)}; compute both with the same settings"
            )
        if self.method == "nncp" and frames > self.frame_count:
            raise InputError(
                f"the clip has {frames} frames, but nnCP was fitted on {self.frame_count}; "
                "cut it into windows of that length"
            )
        return clip


def fit_spectrograms(
    train: FloatArray,
    *,
    method: str = "nncp",
    rank: Rank = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> SpectrogramDetector:
    """Fit a detector to healthy log-Mel clips.

    Args:
        train: Shape (bands, frames, clips) in dB, in any memory order.
        method: "baseline", "nmf" or "nncp".
        rank: The denoiser's number of components, or "auto" to select it by the error on held-out
            entries. The default is the paper's: 10 for NMF, and for nnCP 20 or the clip count.
        seed: The seed of the decomposition and of the network's training.

    Raises:
        InputError: `train` is not finite or does not vary, or `rank` exceeds what it supports.
    """
    if method not in PAPER_METHODS:
        raise InputError(f"no method {method!r}; choose from {', '.join(PAPER_METHODS)}")
    tensor = validate_log_mel(train, "bands", "frames", "clips")
    _validate_clip_count(tensor, method, rank)
    floor_db, clips = _sample_clips(tensor, seed)
    denoiser = None
    if method != "baseline":
        denoiser, clips = fit_denoiser(clips, method, rank, seed)
    count, frames, bands = clips.shape
    center_db = clips.mean(axis=1).mean(axis=0)
    clips -= center_db
    whitening = _fit_whitening(clips.reshape(-1, bands))
    clips = (clips.reshape(-1, bands) @ whitening).reshape(clips.shape)

    schedule = create_short_schedule(count * (frames - CONTEXT_FRAMES + 1))
    [network] = optimizer.train_networks(clips, schedule, seeds=[seed], progress=progress)
    return SpectrogramDetector(method, frames, floor_db, denoiser, center_db, whitening, network)


def _sample_clips(tensor: FloatArray, seed: int) -> tuple[FloatArray, FloatArray]:
    """Return each band's floor, and a bounded sample of floored (clips, frames, bands)."""
    bands, frames, count = tensor.shape
    limit = max(MAX_SAMPLE_VALUE_COUNT // (bands * frames), MIN_SAMPLE_CLIP_COUNT)
    if count > limit:
        indices = np.random.default_rng(seed).choice(count, limit, replace=False)
        tensor = tensor.T[np.sort(indices)].T
    stride = max(1, frames // 16)
    sampled_frames = tensor[:, stride // 2 :: stride].astype(np.float32)
    floor_db = np.median(sampled_frames, axis=(1, 2)) - FLOOR_DEPTH_DB
    return floor_db, _apply_floor(tensor, floor_db)


def _apply_floor(levels: FloatArray, floor_db: FloatArray) -> FloatArray:
    """Return a float32 copy with the axes reversed, so that each frame is a contiguous row."""
    floored: FloatArray = np.maximum(levels.T, floor_db, dtype=np.float32, order="C")
    return floored


def _fit_whitening(centered: FloatArray) -> FloatArray:
    """Return the ZCA whitening matrix of (n, band_count) frames, scaled to unit mean variance.

    Without it the highest-variance directions dominate the error. ZCA keeps each output closest
    to its own band.
    """
    variances, directions = np.linalg.eigh((centered.T @ centered).astype(float) / len(centered))
    # The small constants matter only for frames that hardly vary.
    shrunk = variances + SHRINKAGE * variances.mean() + 1e-4
    stds = np.sqrt(shrunk * ((variances / shrunk).mean() + 1e-4))
    return np.asarray(directions / stds @ directions.T, np.float32)


def _validate_clip_count(tensor: FloatArray, method: str, rank: Rank) -> None:
    clips = tensor.T
    if all(np.array_equal(clip, clips[0]) for clip in clips[1:]):
        raise InputError(
            "the healthy clips are all the same, or there is only one, so they do not show how "
            "the sound varies; record more clips"
        )
    if method == "nncp" and isinstance(rank, int | np.integer) and rank > len(clips):
        raise InputError(
            f"nnCP of rank {rank} needs at least {rank} healthy clips, but there are "
            f"{len(clips)}; record more, or use a lower rank"
        )
