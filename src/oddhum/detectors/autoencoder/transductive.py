"""The paper's transductive protocol, in steps whose results can be cached.

    train_set = decompose_set(train, "nncp", 20)  # once per rank
    test_set = decompose_set(test, "nncp", 20)
    scores = compute_paper_scores(train_set, test_set, seeds=range(5))

The baseline passes the raw tensors. An NMF has no clip boundaries, so it needs `frame_count`. A
clip's score depends on the other test clips, so this protocol is for experiments only.
"""

from collections.abc import Sequence

import numpy as np

from oddhum.decomposition.result import Decomposition
from oddhum.detectors.autoencoder.denoiser import compute_frame_activations, decompose_tensor
from oddhum.detectors.autoencoder.network import CONTEXT_FRAMES, Network, compute_mean_error
from oddhum.detectors.autoencoder.schedule import create_paper_schedule
from oddhum.detectors.autoencoder.validation import validate_log_mel
from oddhum.detectors.registry import Rank
from oddhum.support.errors import InputError
from oddhum.support.parallel import map_in_threads
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import FloatArray
lazy from oddhum.detectors.autoencoder import optimizer


def decompose_set(
    spectrograms: FloatArray, method: str, rank: Rank, seed: int = 0
) -> Decomposition:
    """Decompose |X| of a (bands, frames, clips) set in dB, with no floor, by "nmf" or "nncp".

    NMF's second factor is (frames · clips, K), clip after clip.
    """
    tensor = validate_log_mel(spectrograms, "bands", "frames", "clips")
    return decompose_tensor(np.abs(tensor, dtype=np.float32, order="F"), method, rank, seed)


def reconstruct_set(clips: Decomposition, *, frame_count: int | None = None) -> FloatArray:
    """Return the negated reconstruction, the network's input: (bands, frames, clips) in dB."""
    shape = len(clips.factors[0]), _get_frame_count(clips, frame_count), -1
    return -clips.reconstruct().reshape(shape, order="F")


def compute_paper_scores(
    train: FloatArray | Decomposition,
    test: FloatArray | Decomposition,
    *,
    seeds: Sequence[int],
    frame_count: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> FloatArray:
    """Train the paper's network on `train` once per seed, and score the clips of `test`.

    Each set is a (bands, frames, clips) tensor in dB, or the result of `decompose_set`.

    Returns:
        The mean squared errors in dB², shape (seed_count, clip_count).
    """
    [scores] = compute_rank_grid_scores([train], [test], seeds, frame_count, progress)
    return scores


def compute_rank_grid_scores(
    train_sets: Sequence[FloatArray | Decomposition],
    test_sets: Sequence[FloatArray | Decomposition],
    seeds: Sequence[int],
    frame_count: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[FloatArray]:
    """`compute_paper_scores` for each rank of the same clips, with all networks trained at once."""
    train_band_count, test_band_count = map(_get_band_count, (train_sets[0], test_sets[0]))
    if train_band_count != test_band_count:
        raise InputError(
            f"the training set has {train_band_count} bands and the test set {test_band_count}; "
            "compute both with the same settings"
        )
    inputs = [_get_frames_and_motifs(train, frame_count) for train in train_sets]
    frame_sets = [frames for frames, _ in inputs]
    motif_sets = [motifs for _, motifs in inputs if motifs is not None] or None
    tests = [_get_frames_and_motifs(test, frame_count) for test in test_sets]
    clip_count, length, _ = frame_sets[0].shape
    schedule = create_paper_schedule(clip_count * (length - CONTEXT_FRAMES + 1))
    grid = optimizer.train_network_grid(frame_sets, schedule, seeds, motif_sets, progress=progress)
    return [_score_clips(networks, *test) for networks, test in zip(grid, tests, strict=True)]


def _score_clips(
    networks: Sequence[Network], clips: FloatArray, motifs: FloatArray | None
) -> FloatArray:
    def score_clip(clip: FloatArray) -> list[float]:
        frames = clip if motifs is None else clip @ motifs.T
        return [compute_mean_error(network, frames) for network in networks]

    return np.array(list(map_in_threads(score_clip, clips))).T


def _get_frames_and_motifs(
    clips: FloatArray | Decomposition, frame_count: int | None
) -> tuple[FloatArray, FloatArray | None]:
    """Return (clips, T, bands) levels and None, or (clips, T, K) activations and motifs in dB."""
    if not isinstance(clips, Decomposition):
        return validate_log_mel(clips, "bands", "frames", "clips").T, None
    return compute_frame_activations(clips, _get_frame_count(clips, frame_count)), -clips.factors[0]


def _get_frame_count(clips: Decomposition, frame_count: int | None) -> int:
    length = len(clips.factors[1])
    if len(clips.factors) == 3:
        return length
    if frame_count is None or frame_count < CONTEXT_FRAMES or length % frame_count:
        raise InputError(
            f"frame_count must be the clip length of this NMF of {length} frames, not {frame_count}"
        )
    return frame_count


def _get_band_count(clips: FloatArray | Decomposition) -> int:
    return len(clips.factors[0] if isinstance(clips, Decomposition) else clips)
