"""The schema of model format 2. The keys are the stored names and must never change."""

from oddhum.audio.options import ReadOptions
from oddhum.detectors.signature.detector import ScoreScaler, SignatureDetector
from oddhum.detectors.signature.neighbors import NeighborIndex
from oddhum.features.extractor import FeatureExtractor
from oddhum.features.kinematics import BearingGeometry, Kinematics
from oddhum.model_file.autoencoder_records import SPECTROGRAM_DETECTOR
from oddhum.model_file.codec import (
    BOOL,
    FLOAT,
    INT,
    STRING,
    Array,
    DictOf,
    Nullable,
    OneOf,
    Record,
    TupleOf,
)
from oddhum.model_file.contents import ModelContents
from oddhum.scoring.calibration import Calibration
from oddhum.scoring.reference_set import ReferenceSet

_READ_OPTIONS = Record(
    "ReadOptions",
    ReadOptions,
    {"channel": ("channel", STRING), "sample_rate": ("sample_rate", Nullable(INT))},
)
_EXTRACTOR = Record(
    "FeatureExtractor",
    FeatureExtractor,
    {
        "sample_rate": ("sample_rate", INT),
        "window_seconds": ("window_seconds", FLOAT),
        "read_options": ("read_options", _READ_OPTIONS),
        "channel_names": ("channel_names", TupleOf(STRING)),
        "computes_log_mel": ("computes_log_mel", BOOL),
    },
)
_WINDOWS = Record(
    "ReferenceSet",
    ReferenceSet,
    {
        "views": ("views", DictOf(Array(3))),
        "transient_peaks_db": ("transient_peaks_db", Array(2)),
        "levels_db": ("levels_db", Array(1)),
        "segment_levels_db": ("segment_levels_db", Array(2)),
        "clipped_fractions": ("clipped_fractions", Array(1)),
        "is_lossy": ("is_lossy", Array(1, "b")),
        "fingerprints": ("fingerprints", Array(1, "i")),
    },
)
_CALIBRATION = Record(
    "Calibration",
    Calibration,
    {
        "healthy_scores": ("healthy_scores", Array(1)),
        "false_alarm_rate": ("false_alarm_rate", FLOAT),
        "prior_tail_scale": ("prior_tail_scale", Nullable(FLOAT)),
        "healthy_changes_db": ("healthy_changes_db", Nullable(Array(1))),
        "drift_db": ("drift_db", FLOAT),
        "drift_score": ("drift_score", FLOAT),
        "anomaly_change_db": ("anomaly_change_db", FLOAT),
    },
)
_SCORE_SCALER = Record(
    "ScoreScaler", ScoreScaler, {"center": ("center", Array(1)), "std": ("std", Array(1))}
)
_NEIGHBOR_INDEX = Record(
    "NeighborIndex",
    NeighborIndex,
    {
        "center": ("center", Array(3)),
        "whitening": ("whitening", Array(3)),
        "points": ("points", Array(3)),
        "squared_norms": ("squared_norms", Array(3)),
        "local_scale": ("local_scale", Array(3)),
        "neighbor_count": ("neighbor_count", INT),
    },
)
_SIGNATURE_DETECTOR = Record(
    "SignatureDetector",
    SignatureDetector,
    {
        "indices": ("indices", DictOf(_NEIGHBOR_INDEX)),
        "region_scalers": ("region_scalers", DictOf(_SCORE_SCALER)),
        "view_scaler": ("view_scaler", _SCORE_SCALER),
        "group_size": ("group_size", INT),
    },
)
_DETECTOR = OneOf((_SIGNATURE_DETECTOR, SPECTROGRAM_DETECTOR))
_BEARING = Record(
    "BearingGeometry",
    BearingGeometry,
    {
        "ball_count": ("ball_count", INT),
        "ball_diameter": ("ball_diameter", FLOAT),
        "pitch_diameter": ("pitch_diameter", FLOAT),
        "contact_angle_degrees": ("contact_angle_degrees", FLOAT),
    },
)
_KINEMATICS = Record(
    "Kinematics",
    Kinematics,
    {"shaft_rpm": ("shaft_rpm", FLOAT), "bearing": ("bearing", Nullable(_BEARING))},
)
MODEL = Record(
    "Model",
    ModelContents,
    {
        "method": ("method", STRING),
        "seed": ("seed", INT),
        "extractor": ("extractor", _EXTRACTOR),
        "detector": ("detector", _DETECTOR),
        "calibration": ("calibration", _CALIBRATION),
        "reference_set": ("reference_set", _WINDOWS),
        "suspect_set": ("suspect_set", _WINDOWS),
        "stopped_set": ("stopped_set", _WINDOWS),
        "run_count": ("run_count", INT),
        "provisional": ("provisional", BOOL),
        "fault_examples": ("fault_examples", DictOf(_WINDOWS)),
        "kinematics": ("kinematics", Nullable(_KINEMATICS)),
    },
)
