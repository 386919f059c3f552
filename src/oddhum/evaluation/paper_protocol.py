"""The paper's protocol as jobs: spectrograms per machine, then factors and networks per rank."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import entry_points

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.datasets.discovery import Machine, Split
from oddhum.decomposition.result import Decomposition
from oddhum.detectors.autoencoder.denoiser import resolve_denoiser_rank
from oddhum.detectors.autoencoder.transductive import compute_rank_grid_scores, decompose_set
from oddhum.evaluation.results import ClipScores
from oddhum.evaluation.spectrograms import (
    Spectrograms,
    compute_error_curve,
    compute_spectrograms,
    load_spectrograms,
)
from oddhum.jobs.runner import Job
from oddhum.support.types import FloatArray


def create_features_job(machine: Machine, options: ReadOptions) -> Job:
    """Return a job whose result is the `Spectrograms` of all clips of `machine`."""
    if machine.path.is_file():
        return Job(load_spectrograms, {"path": machine.path}, (machine.path,))
    files = machine.files
    return Job(compute_spectrograms, {"sources": files, "options": options}, files)


def create_rank_job(features: Job, split: Split, method: str, criterion: str) -> Job:
    """Return a job that selects a rank on the training set, by `criterion` "auto" or "elbow"."""
    function = find_elbow_rank if criterion == "elbow" else find_auto_rank
    return Job(function, {"spectrograms": features, "indices": split.train, "method": method})


@cache
def has_accelerator_plugin() -> bool:
    """Return whether JAX has a GPU or TPU plugin, without claiming the device in this process."""
    return bool(entry_points(group="jax_plugins"))


def create_scores_job(
    features: Job, split: Split, method: str, ranks: Sequence[int], seed_count: int
) -> Job:
    """Return a job that trains `ranks` and seeds together. The baseline has no ranks."""
    arguments = {"spectrograms": features, "split": split, "seed_count": seed_count}
    for rank in ranks:
        common = {"spectrograms": features, "method": method, "rank": rank}
        arguments[f"train_{rank}"] = Job(decompose_clips, common | {"indices": split.train})
        arguments[f"test_{rank}"] = Job(decompose_clips, common | {"indices": split.test})
    return Job(train_and_score, arguments | {"ranks": tuple(ranks)})


def find_elbow_rank(spectrograms: Spectrograms, indices: tuple[int, ...], method: str) -> int:
    return compute_error_curve(spectrograms.select_clips(indices), method).rank


def find_auto_rank(spectrograms: Spectrograms, indices: tuple[int, ...], method: str) -> int:
    return resolve_denoiser_rank(np.abs(spectrograms.select_clips(indices)), method, "auto", 0)


def decompose_clips(
    spectrograms: Spectrograms, indices: tuple[int, ...], method: str, rank: int
) -> Decomposition:
    return decompose_set(spectrograms.select_clips(indices), method, rank)


def train_and_score(
    spectrograms: Spectrograms,
    split: Split,
    ranks: tuple[int, ...],
    seed_count: int,
    **decompositions: Decomposition,
) -> tuple[ClipScores, ...]:
    """Return the test clips' scores by rank and then by seed."""

    def list_sets(name: str, indices: tuple[int, ...]) -> Sequence[FloatArray | Decomposition]:
        if not ranks:
            return [spectrograms.select_clips(indices)]
        return [decompositions[f"{name}_{rank}"] for rank in ranks]

    train_sets, test_sets = list_sets("train", split.train), list_sets("test", split.test)
    values = np.full((len(train_sets), seed_count, len(split.test)), np.nan)
    values[..., np.isin(split.test, spectrograms.source_indices)] = compute_rank_grid_scores(
        train_sets, test_sets, range(seed_count), spectrograms.levels_db.shape[1]
    )
    return tuple(
        ClipScores(row, None, rank, spectrograms.problems)
        for rank, rows in zip(ranks or [None], values, strict=True)
        for row in rows
    )
