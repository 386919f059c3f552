"""The schema of model format 1, and its migration. The keys are the stored names.

Every stored window, the detector and the score threshold carry over unchanged.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from oddhum.audio.options import ReadOptions
from oddhum.detectors.signature.detector import ScoreScaler, SignatureDetector
from oddhum.detectors.signature.neighbors import NeighborIndex
from oddhum.features.extractor import SEGMENT_COUNT, FeatureExtractor
from oddhum.model_file.autoencoder_records import SPECTROGRAM_DETECTOR
from oddhum.model_file.codec import (
    BOOL,
    FLOAT,
    INT,
    STRING,
    Array,
    DictOf,
    OneOf,
    Record,
)
from oddhum.model_file.contents import ModelContents
from oddhum.scoring.calibration import MIN_FALSE_ALARM_RATE, Calibration
from oddhum.scoring.reference_set import ReferenceSet
from oddhum.support.types import FloatArray, IntArray


def _create_extractor(channel: int, **fields: Any) -> FeatureExtractor:
    name = str(channel)
    return FeatureExtractor(read_options=ReadOptions(name), channel_names=(name,), **fields)


def _create_windows(runs: IntArray, **fields: Any) -> tuple[ReferenceSet, int]:
    """Return the windows and their run count. Levels within a window were not stored."""
    segment_levels_db = fields["levels_db"][:, None].repeat(SEGMENT_COUNT, axis=1)
    return ReferenceSet(segment_levels_db=segment_levels_db, **fields), len(np.unique(runs))


def _create_calibration(healthy_scores: FloatArray, rate: float, drift: float) -> Calibration:
    """`calibrate --faulty` left no drift and a computed rate. Its single threshold is kept."""
    calibration = Calibration(healthy_scores, rate)
    is_from_faults = drift == 0 and (rate == MIN_FALSE_ALARM_RATE or rate != round(rate, 8))
    return replace(calibration, anomaly_change_db=0.0) if is_from_faults else calibration


def _create_model(
    healthy: tuple[ReferenceSet, int], suspects: tuple[ReferenceSet, int], **fields: Any
) -> ModelContents:
    reference_set, run_count = healthy
    return ModelContents(
        reference_set=reference_set,
        suspect_set=suspects[0],
        stopped_set=reference_set[np.arange(0)],
        run_count=1 if fields["provisional"] else run_count,
        **fields,
    )


_EXTRACTOR = Record(
    "Ear",
    _create_extractor,
    {
        "rate": ("sample_rate", INT),
        "window_seconds": ("window_seconds", FLOAT),
        "channel": ("channel", INT),
        "spectrograms": ("computes_log_mel", BOOL),
    },
)
_WINDOWS = Record(
    "Profile",
    _create_windows,
    {
        "views": ("views", DictOf(Array(3))),
        "event_peaks_db": ("transient_peaks_db", Array(2)),
        "levels_db": ("levels_db", Array(1)),
        "clipped": ("clipped_fractions", Array(1)),
        "lossy": ("is_lossy", Array(1, "b")),
        "fingerprints": ("fingerprints", Array(1, "i")),
        "runs": ("runs", Array(1, "i")),
    },
)
_CALIBRATION = Record(
    "Calibration",
    _create_calibration,
    {
        "healthy_scores": ("healthy_scores", Array(1)),
        "false_alarm_rate": ("rate", FLOAT),
        "drift": ("drift", FLOAT),
    },
)
_SCORE_SCALER = Record(
    "Scale", ScoreScaler, {"centre": ("center", Array(1)), "spread": ("std", Array(1))}
)
_NEIGHBOR_INDEX = Record(
    "Neighbours",
    NeighborIndex,
    {
        "centre": ("center", Array(3)),
        "whitening": ("whitening", Array(3)),
        "points": ("points", Array(3)),
        "squares": ("squared_norms", Array(3)),
        "reach": ("local_scale", Array(3)),
        "nearest": ("neighbor_count", INT),
    },
)
_SIGNATURE_DETECTOR = Record(
    "Signature",
    partial(SignatureDetector, group_size=1),
    {
        "neighbours": ("indices", DictOf(_NEIGHBOR_INDEX)),
        "region_scales": ("region_scalers", DictOf(_SCORE_SCALER)),
        "view_scale": ("view_scaler", _SCORE_SCALER),
    },
)
_DETECTOR = OneOf((_SIGNATURE_DETECTOR, SPECTROGRAM_DETECTOR))
MODEL = Record(
    "Model",
    _create_model,
    {
        "method": ("method", STRING),
        "seed": ("seed", INT),
        "ear": ("extractor", _EXTRACTOR),
        "detector": ("detector", _DETECTOR),
        "profile": ("healthy", _WINDOWS),
        "suspected": ("suspects", _WINDOWS),
        "calibration": ("calibration", _CALIBRATION),
        "provisional": ("provisional", BOOL),
    },
)
