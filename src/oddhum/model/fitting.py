"""Fitting a model on healthy recordings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.audio.sources import Audio
from oddhum.detectors.registry import DEFAULT_METHOD, Method, Rank, create_trainer
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.kinematics import Kinematics, create_kinematics
from oddhum.features.types import ExtractedWindow
from oddhum.model.model import Model
from oddhum.scoring.calibration import validate_false_alarm_rate
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.scoring.results import DEFAULT_FALSE_ALARM_RATE
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.training.channels import reject_noise_channels
from oddhum.training.pipeline import train_components
from oddhum.training.screening import MIN_WINDOW_COUNT, find_healthy_sources, screen_windows


def fit(
    audio: Audio,
    *,
    sample_rate: int | None = None,
    method: Method = DEFAULT_METHOD,
    rank: Rank = None,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    channel: int | str = 0,
    window: float | None = None,
    shaft_rpm: float | None = None,
    bearing: str | Sequence[float] | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Learn what a machine sounds like from healthy recordings.

    Args:
        audio: Files, directories or arrays.
        sample_rate: The rate in Hz of arrays, and of tables that have no time column.
        method: "signature", or the paper's "nncp", "nmf" or "baseline".
        rank: For "nncp" and "nmf": a component count, "auto", or None for the paper's 20 and 10.
        false_alarm_rate: The fraction of healthy windows that may be flagged.
        channel: An index from 0, a comma-separated list, "all", or a name with * wildcards.
        window: The window length in seconds. By default the median clip's, up to 10.
        shaft_rpm: The shaft speed, by which reasons name frequencies.
        bearing: Ball count, ball diameter, pitch diameter and optional contact angle in degrees.

    Raises:
        InputError: A parameter is invalid, a path is missing or labeled as faulty, a channel
            holds only noise, or too few windows are valid.
    """
    kinematics = create_kinematics(shaft_rpm, bearing)
    sources = find_healthy_sources(audio, sample_rate)
    extractor = FeatureExtractor.infer_from_sources(
        sources,
        ReadOptions(str(channel), sample_rate),
        window_seconds=window,
        computes_log_mel=create_trainer(method).requires_log_mel,
    )
    reject_noise_channels(sources, extractor)
    return fit_from_windows(
        extractor.extract_sources(sources, progress),
        extractor,
        method=method,
        rank=rank,
        false_alarm_rate=false_alarm_rate,
        kinematics=kinematics,
        seed=seed,
        progress=progress,
    )


def fit_from_windows(
    extracted: Iterable[ExtractedWindow],
    extractor: FeatureExtractor,
    *,
    method: Method = DEFAULT_METHOD,
    rank: Rank = None,
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    kinematics: Kinematics | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Like `fit`, for windows that `extractor` has already extracted."""
    trainer = create_trainer(method, rank, seed, len(extractor.channel_names))
    validate_false_alarm_rate(false_alarm_rate)
    screened = screen_windows(extracted, min_count=MIN_WINDOW_COUNT)
    windows = ReferenceSet.from_measurements(screened.measurements)
    spectrograms = {each.fingerprint: each.features.spectrogram for each in screened.measurements}
    components = train_components(
        trainer,
        extractor,
        windows,
        spectrograms=spectrograms,
        false_alarm_rate=false_alarm_rate,
        progress=progress,
    )
    model = Model(
        method=method,
        seed=seed,
        extractor=replace(extractor, computes_log_mel=trainer.requires_log_mel),
        kinematics=kinematics,
        left_out=tuple(screened.left_out),
        **vars(components),
    )
    scorer = model.create_scorer()
    suspects = (
        scorer.score_window(screened.windows[index], explain=True).row
        for index in np.flatnonzero(np.isin(windows.fingerprints, model.suspect_set.fingerprints))
    )
    return replace(model, suspects=tuple(suspects))
