"""`oddhum.decompose`: the figures and factors of NMF and nnCP on a set of clips."""

import io
import logging
from pathlib import Path
from typing import Literal

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.sources import Audio, find_sources
from oddhum.detectors.registry import Rank
from oddhum.evaluation.spectrograms import (
    DenoisingResult,
    compute_spectrograms,
    denoise_spectrograms,
)
from oddhum.support.atomic_write import NPZ_FILE, PNG_FILE, write_files_atomic
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.types import StrPath
from oddhum.workflows.decompose_plots import draw_decomposition_figures

_logger = logging.getLogger(__name__)


def decompose_recordings(
    audio: Audio,
    *,
    out: StrPath,
    method: Literal["nncp", "nmf"] | None = None,
    rank: Rank = None,
    channel: int | str = 0,
    sample_rate: int | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> list[DenoisingResult]:
    """Decompose the log-Mel spectrograms of equally long clips, and write figures and factors.

    `out` is the output directory, and `method` is both by default. The other options are those
    of `fit`. An unreadable file is logged and left out.

    Raises:
        InputError: Most files are unreadable, or an output would replace a file of another kind.
    """
    sources = find_sources(audio, sample_rate)
    methods: list[Literal["nncp", "nmf"]] = [method] if method else ["nmf", "nncp"]
    output_directory = Path(out).expanduser()
    output_directory.mkdir(parents=True, exist_ok=True)
    clips = compute_spectrograms(sources, ReadOptions(str(channel), sample_rate), progress)
    for problem in clips.problems:
        _logger.warning("Left out %s", problem)
    results = [
        denoise_spectrograms(clips.levels_db, name, rank, seed=seed)
        for name in progress(methods, "Decomposing", len(methods))
    ]
    files = [str(sources[index]) for index in clips.source_indices]
    clip_names = ["/".join(Path(file).parts[-2:]) for file in files]
    figures = draw_decomposition_figures(clips.levels_db, clip_names, results)
    write_files_atomic(
        [(output_directory / name, png, PNG_FILE) for name, png in figures.items()]
        + [(output_directory / f"{r.method}.npz", _encode_npz(r, files), NPZ_FILE) for r in results]
    )
    return results


def _encode_npz(result: DenoisingResult, files: list[str]) -> bytes:
    buffer = io.BytesIO()
    arrays = result.get_named_factors() | {"denoised": result.levels_db}
    np.savez(buffer, allow_pickle=False, files=files, ceiling_db=result.ceiling_db, **arrays)
    return buffer.getvalue()
